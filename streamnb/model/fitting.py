"""Fits the blend: each fold of the pool is scored by the statistics less that fold."""

from typing import NamedTuple

import numpy as np

from streamnb.jit import Flags, Floats, Ints
from streamnb.model.blend import NUMBER, Blend
from streamnb.model.layout import Layout
from streamnb.model.newton import Examples, minimise
from streamnb.model.number_scores import NumberWeights, units_of
from streamnb.model.pool import Draw
from streamnb.model.rows import NOWHERE, Rows
from streamnb.model.scorer import Scorer
from streamnb.model.statistics import Statistics
from streamnb.model.token_scores import WORD_VIEWS, ProfileCache
from streamnb.samples.cells import CHANNELS
from streamnb.samples.hashing import GOLDEN, U64

FOLDS = 5
CANDIDATES = 32
"""With more classes than this, a row is fitted against its likeliest."""

SIGNED_FROM = 200
"""With fewer rows, a negative weight would often let a right label lower its own class."""

MAX_CELLS = 6_000_000
"""Bounds the views of all candidates of all rows, and so a fit's time and memory."""

CACHE_BYTES = 2**24


class Fit(NamedTuple):
    whole: Blend
    partial: Blend
    """For requests that lack a field which nearly every sample had."""
    rows: int

    def copy(self) -> "Fit":
        return Fit(Blend(**self.whole.state()), Blend(**self.partial.state()), self.rows)


def fit(statistics: Statistics, draw: Draw) -> Fit:
    """`statistics` is a copy, and needs to know only the pool's tokens."""
    layout, classes = Layout.of(statistics), statistics.classes.size
    folds = _deal(draw, statistics.classes)
    importance = _importance(draw, folds, statistics.classes, _row_limit(layout, classes))
    count = int(np.count_nonzero(importance))
    start = np.append(layout.start, np.zeros(classes))
    if count == 0:
        return Fit(
            layout.blend(layout.start, np.zeros(classes)), layout.blend(layout.start, np.zeros(classes)), 0
        )

    floor = np.full(start.size, -np.inf)
    floor[: layout.start.size if count < SIGNED_FROM else 0] = 0
    several_fields = np.count_nonzero(statistics.field_weights()) > 1
    points = [
        minimise(
            _examples(statistics, layout, draw.rows, asked, folds, importance), start, 3 + 300 / count, floor
        )
        for asked in ([draw.rows, _with_fields_hidden(draw)] if several_fields else [draw.rows])
    ]
    whole, partial = (
        layout.blend(point[:-classes], point[-classes:].copy()) for point in (points[0], points[-1])
    )
    return Fit(whole, partial, count)


def _row_limit(layout: Layout, classes: int) -> int:
    return MAX_CELLS // max(min(classes, CANDIDATES) * layout.start.size, classes)


def _deal(draw: Draw, class_weights: Floats) -> Ints:
    """Each row's fold, or NOWHERE for a row whose class would be left empty without that fold."""
    labels = draw.rows.labels
    order = np.lexsort((draw.sources, draw.contents, labels))
    folds = np.empty(labels.size, np.int64)
    folds[order] = np.arange(labels.size) - np.searchsorted(labels[order], labels[order])
    # Copies that were given different labels go together, or each would argue against the other.
    by_source = np.lexsort((folds, draw.sources))
    sources = draw.sources[by_source]
    folds[by_source] = folds[by_source][np.searchsorted(sources, sources)] % FOLDS
    held = np.zeros((FOLDS, class_weights.size))
    np.add.at(held, (folds, labels), draw.rows.weights)
    return np.where(held[folds, labels] < (1 - 1e-6) * class_weights[labels], folds, NOWHERE)


def _importance(draw: Draw, folds: Ints, class_weights: Floats, limit: int) -> Floats:
    """Each row's weight in the loss, which restores the classes' true shares. The mean of those used is 1."""
    labels, importance = draw.rows.labels, np.where(folds == NOWHERE, 0, draw.stand_for)
    if np.unique(labels[importance > 0]).size < 2:
        return np.zeros(labels.size)
    importance[np.argsort(draw.sources * GOLDEN)[limit:]] = 0
    importance *= class_weights[labels] / np.maximum(
        np.bincount(labels, importance)[labels], np.finfo(float).tiny
    )
    scaled: Floats = importance * (np.count_nonzero(importance) / max(importance.sum(), np.finfo(float).tiny))
    return scaled


def _with_fields_hidden(draw: Draw) -> Rows:
    """Each row loses from a tenth to four fifths of its fields, as its hashes decide."""
    tokens, numbers = draw.rows.tokens, draw.rows.numbers

    def hidden(starts: Ints, fields: Ints) -> Flags:
        seeds = draw.contents.repeat(np.diff(starts))
        chance = 0.1 + 0.7 * (seeds / 2.0**64)
        found: Flags = (
            seeds ^ (seeds >> U64(29)) * (fields.astype(U64) * U64(2) + U64(3))
        ) * GOLDEN / 2.0**64 < chance
        return found

    columns, fields = tokens.columns[: tokens.starts[-1]], numbers.fields[: numbers.starts[-1]]
    return draw.rows._replace(
        tokens=tokens._replace(
            columns=np.where(hidden(tokens.starts, columns // CHANNELS), np.int32(NOWHERE), columns)
        ),
        numbers=numbers._replace(fields=np.where(hidden(numbers.starts, fields), np.int32(NOWHERE), fields)),
    )


def _examples(
    statistics: Statistics, layout: Layout, rows: Rows, asked: Rows, folds: Ints, importance: Floats
) -> Examples:
    """`asked` is `rows` as they are to be scored."""
    units, cache, parts = units_of(statistics.moments), ProfileCache(CACHE_BYTES), []
    # A class with no row here would only ever be a wrong answer, and its bias would sink.
    is_fitted = np.bincount(rows.labels, importance, statistics.classes.size) > 0
    for fold in range(FOLDS):
        held = rows.take((folds == fold).nonzero()[0])
        chosen = ((folds == fold) & (importance > 0)).nonzero()[0]
        rest = statistics.restricted_to(held)
        rest.remove(held)
        scorer = Scorer(rest, cache, units)
        prior = np.where(is_fitted, np.log1p(rest.scale * rest.classes), -np.inf)
        for span, chunk in scorer.chunks(asked.take(chosen), max(layout.start.size // 8, 1)):
            parts.append(
                _narrowed(_views(scorer, layout, chunk), prior, layout, chunk, importance[chosen][span])
            )
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


def _views(scorer: Scorer, layout: Layout, rows: Rows) -> Floats:
    """Every view's own score, [rows, classes, views], from the code that answers requests."""
    size, columns = layout.start.size, layout.views[:, :CHANNELS].reshape(-1, WORD_VIEWS)
    numbers = NumberWeights(
        np.ones(len(layout.views)), np.maximum(layout.views[:, NUMBER, 0], 0), 1.0, size - 1
    )
    tally = scorer.empty_tally(rows.size, size)
    for view, weights in enumerate(np.eye(WORD_VIEWS)):
        lens = scorer.lens(np.tile(weights, (len(columns), 1)), numbers, columns[:, view].copy(), size)
        scorer.add_tokens(rows, lens, tally)
    scorer.add_numbers(rows, numbers, tally)
    return tally.scores[:, :, : scorer.statistics.classes.size].swapaxes(1, 2)


def _narrowed(views: Floats, prior: Floats, layout: Layout, rows: Rows, importance: Floats) -> Examples:
    """Keeps the right class of each row, and then its likeliest others."""
    scores, everyone = prior + views @ layout.start, np.arange(rows.size)
    scores[everyone, rows.labels] = np.inf
    classes = np.argsort(-scores, axis=1)[:, :CANDIDATES].astype(np.int32)
    kept, offsets = views[everyone[:, None], classes], prior[classes]
    if prior.size > CANDIDATES:
        # The last candidate stands for all that were left out too.
        tail = np.sort(scores, axis=1)[:, : prior.size - CANDIDATES + 1]
        with np.errstate(invalid="ignore"):
            offsets[:, -1] += np.nan_to_num(np.log(np.exp(tail - tail[:, -1:]).sum(axis=1)))
    return Examples(kept - kept[:, :1], offsets, classes, importance)
