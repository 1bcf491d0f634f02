"""Fits the blend: each fold of the pool is scored by the statistics less that fold."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from streamnb.arrays.hashing import hash_names
from streamnb.arrays.jit import Flags, Floats, Hashes
from streamnb.model.learning.common_fields import common_fields
from streamnb.model.learning.pool import Draw
from streamnb.model.learning.state import LearnedState
from streamnb.model.numbering import NOWHERE
from streamnb.model.rows import Rows, without_fields
from streamnb.model.scoring.scorer import counted_prior
from streamnb.model.scoring.weights import Blend, Fit
from streamnb.model.statistics import Statistics
from streamnb.model.tuning.calibrating import calibrated
from streamnb.model.tuning.correcting import corrected
from streamnb.model.tuning.examples import CANDIDATES, Examples
from streamnb.model.tuning.folds import Fold, Folds, with_fields_hidden
from streamnb.model.tuning.layout import WeightLayout
from streamnb.model.tuning.newton import allow_for_noise, minimise
from streamnb.model.tuning.training import Training
from streamnb.model.views.estimates import Scores
from streamnb.model.views.view import Parameters, TrainingSet, View, ViewWeights

LEAST_ROWS = 12
"""With fewer, the starting weights stand."""

SIGNED_FROM = 200
"""With fewer rows, a negative weight would often let a right label lower its own class."""

ROWS_PER_SIGNED = 5
"""So it would with fewer rows than this for each weight."""

MAX_ROWS = 2500
"""How many of the pool's rows are scored."""

SPARE_FIELDS = 16
"""So many uncommon fields get weights and trees of their own, since one of them may mark a rare class."""

MAX_CELLS = 5_000_000
"""How many scores are held: one for each slot of each candidate of each row."""


class FieldFacts(NamedTuple):
    """What a fit needs to know of the fields, beside their statistics."""

    hashes: Hashes  # [fields] of their names, as tokens hold them
    loose_hashes: Hashes  # [fields] the same whatever their case
    is_counter: Flags  # [fields]

    @classmethod
    def of(cls, learned: LearnedState) -> Self:
        names = learned.fields.names
        is_counter = learned.counters() & learned.ranges.are_whole_or_times()
        return cls(hash_names(names), hash_names([name.strip().casefold() for name in names]), is_counter)


def fit(
    statistics: Statistics,
    views: tuple[View, ...],
    draw: Draw,
    fields: FieldFacts,
    max_bytes: int,
    *,
    with_norms: bool = True,
) -> Fit:
    """`statistics` is a copy, and needs to know only the pool's tokens. `max_bytes` is for the views' parameters.

    The whole blend and the corrector are fitted without the fields that are counters, and give them no weight.
    """
    is_counter = fields.is_counter
    is_common = common_fields(draw.rows, statistics.shape.fields, SPARE_FIELDS)
    layout = WeightLayout.of(statistics, views, is_common)
    classes = statistics.classes.weights.copy()
    folds = Folds(statistics, draw)
    affordable = MAX_CELLS // max(min(classes.size, CANDIDATES) * layout.start.size, classes.size)
    weights = folds.importance(min(affordable, MAX_ROWS), among=folds.first(MAX_ROWS))
    if np.count_nonzero(weights) < LEAST_ROWS:
        return layout.unfitted(classes.size)

    rows = without_fields(draw.rows, is_counter)
    pool = TrainingSet(rows, folds.shuffled(), layout.is_long_text, is_common, classes.size, max_bytes)
    training = Training(views, pool, folds)
    has_partial = np.count_nonzero(statistics.field_weights()) > 1 or is_counter.any()
    versions = [rows, with_fields_hidden(draw, fields.loose_hashes)] if has_partial else [rows]
    held_out = [_HeldOut(layout, version, weights) for version in versions]
    for fold in folds.each(weights > 0):
        for scores in held_out:
            scores.score(fold, training.without(fold))
    blends = [scores.solve(classes) for scores in held_out]
    whole = blends[0]._replace(by_field=blends[0].by_field * ~is_counter)
    blended = Fit(views, training.on_all(statistics), whole, blends[-1], draw.rows.size)
    if with_norms:
        blended = calibrated(blended, statistics, training)
    return corrected(blended, statistics, training, versions[-1])


class _HeldOut:
    """Gathers every slot's own score of the pool's rows, fold by fold, and then finds the weights that suit them."""

    def __init__(self, layout: WeightLayout, rows: Rows, weights: Floats) -> None:
        self._layout = layout
        self._rows = rows
        self._weights = weights
        self._parts: list[Examples] = []

    def score(self, fold: Fold, parameters: tuple[Parameters, ...]) -> None:
        chosen = np.flatnonzero(fold.is_held & (self._weights > 0))
        # A class with no row here would only ever be a wrong answer, and its bias would sink.
        has_rows = np.bincount(self._rows.labels, self._weights, fold.estimates.classes) > 0
        prior = np.where(has_rows, counted_prior(fold.estimates), -np.inf)
        slots = self._layout.start.size
        for span, query in fold.estimates.queries(self._rows.take(chosen), max(slots // 2, 1)):
            scores = Scores.of(query, slots)
            for view, weights in self._unit_weights(fold, parameters):
                view.score(query, weights, scores)
            features = scores.values.swapaxes(1, 2)
            own_weights = self._weights[chosen[span]]
            self._parts.append(Examples.of(features, prior, self._layout.start, query.rows.labels, own_weights))

    def solve(self, class_weights: Floats) -> Blend:
        examples = Examples.joined(self._parts)
        rows = examples.weights.size
        slots = self._layout.start.size
        start = np.append(self._layout.start, np.zeros(class_weights.size))
        floor = np.full(start.size, -np.inf)
        if rows < max(SIGNED_FROM, ROWS_PER_SIGNED * slots):
            floor[:slots] = 0
        point = minimise(examples, start, 3 + 300 / rows, floor)
        noise = 0.0
        if rows >= SIGNED_FROM:
            guesses = class_weights[examples.classes[:, 0]] / class_weights.sum()
            point, noise, _ = allow_for_noise(examples, point, guesses)
        return self._layout.blend(point[:slots], point[slots:].copy(), noise)

    def _unit_weights(self, fold: Fold, parameters: tuple[Parameters, ...]) -> Iterator[tuple[View, ViewWeights]]:
        """Each view that has anything to say, with the weight 1 in each of its slots."""
        for index, (view, own) in enumerate(zip(self._layout.views, parameters, strict=True)):
            slots = self._layout.slots_of(index)
            if (slots != NOWHERE).any() and view.is_usable(fold.estimates):
                yield view, ViewWeights(np.ones(slots.size), slots, own)
