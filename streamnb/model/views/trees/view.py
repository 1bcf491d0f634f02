"""The trees as a view: how they are fitted on the pool, and where they keep silent."""

from collections.abc import Iterator

import numpy as np

from streamnb.arrays.hashing import EMPTY, GOLDEN, HashIndex
from streamnb.arrays.jit import Bytes, Flags, Floats, Hashes, Int32s, Ints, Singles, kernel
from streamnb.arrays.ragged import rows_of_cells
from streamnb.model.numbering import NOWHERE, numbers_after
from streamnb.model.rows import Rows, without_fields
from streamnb.model.statistics import Statistics
from streamnb.model.views.estimates import Estimates, Query, Scores
from streamnb.model.views.trees.boosting import boost
from streamnb.model.views.trees.forest import Forest, NoForest
from streamnb.model.views.trees.inputs import FEW, GAP, Inputs
from streamnb.model.views.trees.landmarks import Landmarks, rows_with
from streamnb.model.views.trees.splits import Coded
from streamnb.model.views.view import Corrector, Effects, Parameters, Trainer, TrainingSet, ViewWeights
from streamnb.samples.channels import VALUE, column_of

MAX_SCORES = 2_500_000
"""The pool's rows times the classes that trees can meet. Past it, a class has too few rows for trees to help."""


class Trees(Corrector):
    """Corrects the other views where numbers and categories matter together, or by a threshold."""

    name = "trees"
    unfitted = NoForest()

    def fit(self, pool: TrainingSet) -> Trainer | None:
        rows = without_fields(pool.rows.take(pool.order), ~pool.is_common)
        candidates = np.sort(_met_classes(rows.labels))
        if not pool.baseline or rows.size * candidates.size > MAX_SCORES:
            return None
        inputs = Inputs.of(rows, pool.max_bytes // 4)
        if inputs.fields.size == 0:
            return None
        codes = inputs.coded(rows)
        sizes = codes.max(axis=1).astype(np.int64) + 1
        landmarks = Landmarks.of(rows, pool.classes, pool.max_bytes // 8)
        baseline = pool.baseline(candidates)

        def train(importance: Floats, statistics: Statistics) -> Parameters:
            classes = _met_classes(rows.labels[importance[pool.order] > 0])
            labels = numbers_after(classes, pool.classes)[rows.labels]
            kept = np.flatnonzero((importance[pool.order] > 0) & (labels != NOWHERE))
            if classes.size < 2:
                return self.unfitted
            coded = Coded(codes.take(kept, axis=1), sizes, inputs.is_category)
            scores = baseline.take(np.searchsorted(candidates, classes), axis=0).take(pool.order[kept], axis=1)
            grown = boost(coded, labels[kept], importance[pool.order[kept]], scores, pool.max_bytes * 5 // 8)
            if grown.inputs.size == 0:
                return self.unfitted
            return Forest.of(inputs, coded.codes, classes, grown, landmarks.measured(statistics))

        return train

    def judges(self, query: Query, parameters: Parameters) -> Flags:
        if not isinstance(parameters, Forest):
            return np.zeros(query.rows.size, np.bool_)
        return query.derive(_is_judged, parameters)

    def has_met(self, estimates: Estimates, parameters: Parameters) -> Flags:
        if not isinstance(parameters, Forest):
            return np.ones(estimates.classes, np.bool_)
        is_met: Flags = estimates.derive(_columns, parameters) != NOWHERE
        return is_met

    def score(self, query: Query, weights: ViewWeights, scores: Scores) -> None:
        forest = weights.parameters
        if isinstance(forest, Forest):
            sums = forest.scores(query.derive(_codes, forest))
            columns = query.estimates.derive(_columns, forest)
            trust = weights.values[0] * self.judges(query, forest)
            _add_scores(sums, forest.classes.size, columns, trust, int(weights.slots[0]), scores.padded)

    def explain(self, query: Query, weights: ViewWeights, rivals: Int32s) -> Iterator[Effects]:
        forest = weights.parameters
        if isinstance(forest, Forest):
            for span, part in query.estimates.queries(query.rows, forest.inputs.fields.size):
                amounts = weights.values[0] * self.judges(part, forest) * _effects(part, forest, rivals[span])
                inputs, rows = amounts.nonzero()
                fields = forest.inputs.fields[inputs].astype(np.int64)
                tokens = _value_tokens(part.rows, rows, fields)
                yield Effects(span.start + rows, fields, amounts[inputs, rows], fields, tokens)


def _met_classes(labels: Int32s) -> Ints:
    """The classes that have enough rows, in the order in which they appear, since their numbers are by chance."""
    found, firsts, counts = np.unique(labels, return_index=True, return_counts=True)
    order = firsts.argsort()
    classes: Ints = found[order[counts[order] >= FEW]].astype(np.int64)
    return classes


def _codes(query: Query, forest: Forest) -> Bytes:
    return forest.inputs.coded(query.rows)


def _is_judged(query: Query, forest: Forest) -> Flags:
    """[rows] whether each has any input, and no landmark that has moved."""
    is_judged: Flags = query.derive(_codes, forest).max(axis=0) != GAP
    moved = query.estimates.derive(_moved, forest)
    return is_judged & ~rows_with(moved, query.rows) if moved.size else is_judged


def _moved(estimates: Estimates, forest: Forest) -> Hashes:
    return forest.landmarks.moved(estimates.statistics)


def _columns(estimates: Estimates, forest: Forest) -> Int32s:
    """[classes] where each is in a leaf, or NOWHERE."""
    return numbers_after(forest.classes.astype(np.int64), estimates.classes)


def _effects(query: Query, forest: Forest, rivals: Int32s) -> Floats:
    """[inputs, rows] what each adds to the first of a row's `rivals` over the second."""
    codes = query.derive(_codes, forest)
    columns = query.estimates.derive(_columns, forest)[rivals]
    best = forest.scores(codes)[:, : forest.classes.size].argmax(axis=1)
    effects = forest.grown.effects(codes, forest.needs_value, np.where(columns == NOWHERE, best[:, None], columns))
    effects[forest.inputs.fields == NOWHERE] = 0
    return effects


def _value_tokens(rows: Rows, places: Ints, fields: Ints) -> Ints:
    """For each of these rows and fields, the token that spells its whole value, or NOWHERE."""
    starts, columns, _ = rows.tokens
    keys = (rows_of_cells(starts) << 32) + columns[starts[0] : starts[-1]]
    wanted = (places << 32) + column_of(fields, VALUE)
    cells = HashIndex(keys.view(np.uint64) * GOLDEN).find(wanted.view(np.uint64) * GOLDEN)
    tokens: Ints = np.where(cells == EMPTY, NOWHERE, starts[0] + cells)
    return tokens


@kernel
def _add_scores(sums: Singles, met: int, columns: Int32s, trust: Floats, slot: int, scores: Floats) -> None:
    """Adds `sums` [rows, met] times `trust` [rows]. A class that was not met gets the best, so it is never outvoted."""
    for row in range(trust.size):
        best = sums[row, 0]
        for column in range(1, met):
            best = max(best, sums[row, column])
        for label in range(columns.size):
            own = best if columns[label] == NOWHERE else sums[row, np.uint32(columns[label])]
            scores[row, slot, label] += trust[row] * own
