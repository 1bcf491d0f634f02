"""Fits the blend: each fold of the pool is scored by the statistics less that fold."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from streamnb.arrays.jit import Floats, Hashes, Ints
from streamnb.model.learning.pool import Draw
from streamnb.model.rows import Rows
from streamnb.model.scoring.scorer import Scorer
from streamnb.model.scoring.weights import NUMBER, Blend, Fit
from streamnb.model.statistics.statistics import Statistics
from streamnb.model.tuning.folds import deal, importance, shuffled, with_fields_hidden
from streamnb.model.tuning.layout import WeightLayout
from streamnb.model.tuning.newton import Examples, allow_for_noise, minimise
from streamnb.model.views.densities import units_of
from streamnb.model.views.linear import Margins, Regression
from streamnb.model.views.numbers import NumberWeights
from streamnb.model.views.profiles import WORD_VIEWS, ProfileCache
from streamnb.samples.channels import CHANNEL_COUNT

CANDIDATES = 32
"""With more classes than this, a row is fitted against its likeliest."""

LEAST_ROWS = 12
"""With fewer, the starting weights stand."""

SIGNED_FROM = 200
"""With fewer rows, a negative weight would often let a right label lower its own class."""

MAX_ROWS = 2500
MAX_CELLS = 5_000_000
"""Bounds on the rows that are scored, and on the views of all their candidates."""

SCRATCH_CACHE_BYTES = 2**23


class _Fold(NamedTuple):
    scorer: Scorer  # of the statistics less this fold
    margins: Margins
    rows: Ints  # those to score


_blas = cache(ThreadpoolController)


def fit(statistics: Statistics, draw: Draw, field_hashes: Hashes, margin_bytes: int) -> Fit:
    """`statistics` is a copy, and needs to know only the pool's tokens."""
    layout = WeightLayout.of(statistics)
    classes = statistics.classes.copy()
    folds = deal(draw, classes)
    limit = MAX_CELLS // max(min(classes.size, CANDIDATES) * layout.start.size, classes.size)
    weights = importance(draw, folds, classes, min(limit, MAX_ROWS))
    if np.count_nonzero(weights) < LEAST_ROWS:
        return layout.unfitted(classes.size)

    regression = Regression(draw.rows, layout.texts, shuffled(draw), classes.size, margin_bytes)
    all_weights = importance(draw, folds, classes, draw.rows.size)
    askings = [draw.rows]
    if np.count_nonzero(statistics.field_weights()) > 1:
        askings.append(with_fields_hidden(draw, field_hashes))
    # A class with no row here would only ever be a wrong answer, and its bias would sink.
    absent = np.where(np.bincount(draw.rows.labels, weights, classes.size) > 0, 0, -np.inf)
    parts: list[list[Examples]] = [[] for _ in askings]
    units = units_of(statistics.moments)
    profiles = ProfileCache(SCRATCH_CACHE_BYTES)
    for number in np.unique(folds[weights > 0]):
        with statistics.without(draw.rows.take((folds == number).nonzero()[0])):
            margins = regression.train(all_weights * (folds != number), statistics)
            scored = ((folds == number) & (weights > 0)).nonzero()[0]
            fold = _Fold(Scorer(statistics, profiles, units), margins, scored)
            for examples, asked in zip(parts, askings, strict=True):
                examples += _examples(fold, layout, asked, weights, absent)
    with _blas().limit(limits=1):  # On matrices this small, threads only wait for each other.
        whole, *others = (_solve(examples, layout, classes) for examples in parts)
    return Fit(whole, others[0] if others else whole, regression.train(all_weights, statistics), draw.rows.size).copy()


def _solve(parts: list[Examples], layout: WeightLayout, classes: Floats) -> Blend:
    examples = _joined(parts)
    start = np.append(layout.start, np.zeros(classes.size))
    rows = examples.weights.size
    floor = np.full(start.size, -np.inf)
    floor[: layout.start.size if rows < SIGNED_FROM else 0] = 0
    point = minimise(examples, start, 3 + 300 / rows, floor)
    noise = 0.0
    if rows >= SIGNED_FROM:
        point, noise = allow_for_noise(examples, point, classes / classes.sum())
    return layout.blend(point[: layout.start.size], point[layout.start.size :].copy(), noise)


def _joined(parts: list[Examples]) -> Examples:
    """Empties `parts` as it goes, so that the views are never held twice."""
    size = sum(part.weights.size for part in parts)
    whole = [np.empty((size, *column.shape[1:]), column.dtype) for column in map(np.asarray, parts[0])]
    while parts:
        part = parts.pop()
        size -= part.weights.size
        for column, values in zip(whole, part, strict=True):
            column[size : size + part.weights.size] = values
    return Examples(*whole)


def _examples(fold: _Fold, layout: WeightLayout, asked: Rows, weights: Floats, absent: Floats) -> Iterator[Examples]:
    rest = fold.scorer.statistics
    prior = np.log1p(rest.scale * rest.classes) + absent
    for span, chunk in fold.scorer.chunks(asked.take(fold.rows), max(layout.start.size // 2, 1)):
        yield _narrowed(_views(fold, layout, chunk), prior, layout, chunk, weights[fold.rows][span])


def _views(fold: _Fold, layout: WeightLayout, rows: Rows) -> Floats:
    """Every view's own score, [rows, classes, views], from the code that answers requests."""
    scorer = fold.scorer
    size = layout.start.size
    columns = layout.views[:, :CHANNEL_COUNT].reshape(-1, WORD_VIEWS)
    number_views = np.maximum(layout.views[:, NUMBER, 0], 0)
    numbers = NumberWeights(np.ones(number_views.size), number_views, 1.0, size - 1)
    tally = scorer.empty_tally(rows.size, size)
    for view, weights in enumerate(np.eye(WORD_VIEWS)):
        lens = scorer.lens(np.tile(weights, (len(columns), 1)), fold.margins, numbers, columns[:, view].copy())
        scorer.add_tokens(rows, lens, tally)
    scorer.add_numbers(rows, numbers, tally)
    return tally.scores[:, :, : scorer.statistics.classes.size].swapaxes(1, 2)


def _narrowed(views: Floats, prior: Floats, layout: WeightLayout, rows: Rows, weights: Floats) -> Examples:
    """Keeps the right class of each row, and then its likeliest others."""
    scores = prior + views @ layout.start
    everyone = np.arange(rows.size)
    scores[everyone, rows.labels] = np.inf
    classes = np.argsort(-scores, axis=1)[:, :CANDIDATES].astype(np.int32)
    kept = views[everyone[:, None], classes]
    offsets = prior[classes]
    if prior.size > CANDIDATES:
        # The last candidate stands for all that were left out too.
        tail = np.sort(scores, axis=1)[:, : prior.size - CANDIDATES + 1]
        with np.errstate(invalid="ignore"):
            offsets[:, -1] += np.nan_to_num(np.log(np.exp(tail - tail[:, -1:]).sum(axis=1)))
    return Examples((kept - kept[:, :1]).astype(np.float32), offsets, classes, weights)
