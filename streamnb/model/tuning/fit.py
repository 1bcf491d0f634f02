"""Fits the blend: each fold of the pool is scored by the statistics less that fold."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamnb.arrays.jit import Floats, Hashes, Ints
from streamnb.model.learning.pool import Draw
from streamnb.model.numbering import NOWHERE
from streamnb.model.rows import Rows
from streamnb.model.scoring.weights import Blend, Fit
from streamnb.model.statistics import Statistics
from streamnb.model.tuning.folds import deal, importance, shuffled, with_fields_hidden
from streamnb.model.tuning.layout import WeightLayout
from streamnb.model.tuning.newton import Examples, allow_for_noise, minimise
from streamnb.model.views.densities import units_of
from streamnb.model.views.estimates import Estimates, Query, Scores
from streamnb.model.views.profiles import ProfileCache
from streamnb.model.views.view import Parameters, TrainingSet, View, ViewWeights

CANDIDATES = 32
"""With more classes than this, a row is fitted against its likeliest."""

LEAST_ROWS = 12
"""With fewer, the starting weights stand."""

SIGNED_FROM = 200
"""With fewer rows, a negative weight would often let a right label lower its own class."""

MAX_ROWS = 2500
"""How many of the pool's rows are scored."""

MAX_CELLS = 5_000_000
"""How many scores are held: one for each slot of each candidate of each row."""

SCRATCH_CACHE_BYTES = 2**23


class _Fold(NamedTuple):
    """Some of the pool's rows, and a model that has not learned them."""

    rows: Ints
    estimates: Estimates
    parameters: tuple[Parameters, ...]


def fit(statistics: Statistics, views: tuple[View, ...], draw: Draw, field_hashes: Hashes, max_bytes: int) -> Fit:
    """`statistics` is a copy, and needs to know only the pool's tokens. `max_bytes` is for the views' parameters."""
    layout = WeightLayout.of(statistics, views)
    classes = statistics.classes.weights.copy()
    folds = deal(draw, classes)
    affordable = MAX_CELLS // max(min(classes.size, CANDIDATES) * layout.start.size, classes.size)
    weights = importance(draw, folds, classes, min(affordable, MAX_ROWS))
    if np.count_nonzero(weights) < LEAST_ROWS:
        return layout.unfitted(classes.size)

    pool = TrainingSet(draw.rows, shuffled(draw), layout.is_long_text, classes.size, max_bytes)
    trainers = [view.fit(pool) for view in views]
    all_weights = importance(draw, folds, classes, draw.rows.size)
    whole = _HeldOut(layout, draw.rows, weights)
    partial = None
    if np.count_nonzero(statistics.field_weights()) > 1:
        partial = _HeldOut(layout, with_fields_hidden(draw, field_hashes), weights)
    units = units_of(statistics.moments)
    cache = ProfileCache(SCRATCH_CACHE_BYTES)
    for number in np.unique(folds[weights > 0]):
        is_held = folds == number
        with statistics.without(draw.rows.take(is_held.nonzero()[0])):
            parameters = tuple(train(all_weights * ~is_held, statistics) for train in trainers)
            fold = _Fold(np.flatnonzero(is_held & (weights > 0)), Estimates(statistics, cache, units), parameters)
            whole.score(fold)
            if partial:
                partial.score(fold)
    blend = whole.solve(classes)
    parameters = tuple(train(all_weights, statistics) for train in trainers)
    return Fit(views, parameters, blend, partial.solve(classes) if partial else blend, draw.rows.size)


class _HeldOut:
    """Gathers every slot's own score of the pool's rows, fold by fold, and then finds the weights that suit them."""

    def __init__(self, layout: WeightLayout, rows: Rows, weights: Floats) -> None:
        self._layout = layout
        self._rows = rows
        self._weights = weights
        self._parts: list[Examples] = []

    def score(self, fold: _Fold) -> None:
        statistics = fold.estimates.statistics
        # A class with no row here would only ever be a wrong answer, and its bias would sink.
        has_rows = np.bincount(self._rows.labels, self._weights, fold.estimates.classes) > 0
        prior = np.where(has_rows, np.log1p(statistics.class_weights()), -np.inf)
        slots = self._layout.start.size
        for span, query in fold.estimates.queries(self._rows.take(fold.rows), max(slots // 2, 1)):
            scores = Scores.of(query, slots)
            for view, weights in self._unit_weights(fold):
                view.score(query, weights, scores)
            self._parts.append(self._examples(scores, prior, query, self._weights[fold.rows[span]]))

    def solve(self, class_weights: Floats) -> Blend:
        examples = _joined(self._parts)
        rows = examples.weights.size
        slots = self._layout.start.size
        start = np.append(self._layout.start, np.zeros(class_weights.size))
        floor = np.full(start.size, -np.inf)
        if rows < SIGNED_FROM:
            floor[:slots] = 0
        point = minimise(examples, start, 3 + 300 / rows, floor)
        noise = 0.0
        if rows >= SIGNED_FROM:
            point, noise = allow_for_noise(examples, point, class_weights / class_weights.sum())
        return self._layout.blend(point[:slots], point[slots:].copy(), noise)

    def _unit_weights(self, fold: _Fold) -> Iterator[tuple[View, ViewWeights]]:
        """Each view that has anything to say, with the weight 1 in each of its slots."""
        for index, (view, parameters) in enumerate(zip(self._layout.views, fold.parameters, strict=True)):
            slots = self._layout.slots_of(index)
            if (slots != NOWHERE).any() and view.is_usable(fold.estimates):
                yield view, ViewWeights(np.ones(slots.size), slots, parameters)

    def _examples(self, scores: Scores, prior: Floats, query: Query, weights: Floats) -> Examples:
        """Keeps the right class of each row, and then its likeliest others."""
        features = scores.values.swapaxes(1, 2)
        everyone = np.arange(query.rows.size)
        guesses = prior + features @ self._layout.start
        guesses[everyone, query.rows.labels] = np.inf
        classes = np.argsort(-guesses, axis=1)[:, :CANDIDATES].astype(np.int32)
        kept = features[everyone[:, None], classes]
        offsets = prior[classes]
        if prior.size > CANDIDATES:
            # The last candidate stands for all that were left out too.
            tail = np.sort(guesses, axis=1)[:, : prior.size - CANDIDATES + 1]
            with np.errstate(invalid="ignore"):
                offsets[:, -1] += np.nan_to_num(np.log(np.exp(tail - tail[:, -1:]).sum(axis=1)))
        return Examples((kept - kept[:, :1]).astype(np.float32), offsets, classes, weights)


def _joined(parts: list[Examples]) -> Examples:
    """Concatenates the parts, and empties the list as it goes, so that they are never held twice."""
    size = sum(part.weights.size for part in parts)
    whole = [np.empty((size, *column.shape[1:]), column.dtype) for column in map(np.asarray, parts[0])]
    while parts:
        part = parts.pop()
        size -= part.weights.size
        for column, values in zip(whole, part, strict=True):
            column[size : size + part.weights.size] = values
    return Examples(*whole)
