"""A linear support vector machine for each class against all others, with the squared hinge loss.

It is solved by dual coordinate descent, as in LIBLINEAR. Classes do not depend on each other, so WIDTH of them are
solved at once: their weights stay in the processor's cache, and the scratch does not grow with the classes.
"""

from typing import NamedTuple, Self

import numpy as np

from streamnb.arrays.hashing import U64
from streamnb.arrays.jit import Bytes, Floats, Int32s, Ints, Singles, inlined, kernel
from streamnb.arrays.vectors import WIDTH, add_scaled, load_vector, store_vector, vector_table

SWEEPS = 4
"""Enough, since the blend needs the weights only roughly."""

CLEAR = 1.1
REST = 2
"""A row that has a CLEAR margin in all the classes at hand, and pulls on none, sits out so many sweeps."""


class SparseRows(NamedTuple):
    """A matrix [rows, features]. No feature comes twice in a row."""

    starts: Ints  # [rows + 1]
    features: Int32s  # [cells]
    values: Singles  # [cells]
    squares: Floats  # [rows] the sum of each one's squared values
    width: int  # how many features there are


class Targets(NamedTuple):
    """What the rows are, and what it costs to get them wrong."""

    labels: Int32s  # [rows]
    costs: Floats  # [rows] 0 leaves one out
    emphasis: float  # multiplies a row's cost in its own class


class _Solution(NamedTuple):
    """How far the descent has come, for up to WIDTH classes."""

    classes: Ints
    weights: Singles  # [features, WIDTH]
    duals: Singles  # [rows, WIDTH] how hard each row pulls on the weights
    rests: Bytes  # [rows] how many sweeps each is still to sit out
    at_hand: Singles  # [1, WIDTH] one row's scores, and then its steps

    @classmethod
    def start(cls, classes: Ints, rows: SparseRows) -> Self:
        size = rows.squares.size
        return cls(classes, vector_table(rows.width), vector_table(size), np.zeros(size, np.uint8), vector_table(1))


def solve(rows: SparseRows, targets: Targets, classes: int, sweeps: int = SWEEPS) -> Singles:
    """The weights [features, classes] that minimise |w|² / 2 + Σ cost · max(0, 1 - y w·x)² in each class."""
    visits = _visits(np.flatnonzero(targets.costs > 0), sweeps)
    order = _as_they_appear(targets.labels, classes)
    weights = np.empty((rows.width, classes), np.float32)
    for first in range(0, classes, WIDTH):
        solution = _Solution.start(order[first : first + WIDTH], rows)
        _descend(rows, targets, visits, solution)
        _copy_weights(solution, weights)
    return weights


def _visits(rows: Ints, sweeps: int) -> Ints:
    """The rows in another order for each sweep, which converges faster than one order does."""
    random = np.random.default_rng(0)
    return np.concatenate([rows, *(random.permutation(rows) for _ in range(sweeps - 1))])


def _as_they_appear(labels: Int32s, classes: int) -> Ints:
    """The classes in an order that owes nothing to their numbers, since those solved together share their rests."""
    first_rows = np.full(classes, labels.size)
    np.minimum.at(first_rows, labels, np.arange(labels.size))
    return first_rows.argsort()


@kernel
def _descend(rows: SparseRows, targets: Targets, visits: Ints, solution: _Solution) -> None:
    """Finds the best duals of each visited row in turn."""
    for row in visits:
        if solution.rests[row]:
            solution.rests[row] -= 1
            continue
        _score(rows, row, solution)
        if _step(targets, row, rows.squares[row], solution):
            _move(rows, row, solution)


@inlined
def _score(rows: SparseRows, row: int, solution: _Solution) -> None:
    """Puts the row's scores at hand."""
    for lane in range(WIDTH):
        solution.at_hand[0, lane] = 0
    scores = load_vector(solution.at_hand, 0)
    for cell in range(U64(rows.starts[row]), U64(rows.starts[row + 1])):
        scores = add_scaled(scores, rows.values[cell], load_vector(solution.weights, rows.features[cell]))
    store_vector(solution.at_hand, 0, scores)


@inlined
def _step(targets: Targets, row: int, square: float, solution: _Solution) -> bool:
    """Updates the row's duals, and turns the scores at hand into the weights' steps. Returns whether any moves."""
    slack_elsewhere = 0.5 / targets.costs[row]
    rate_elsewhere = 1 / (square + slack_elsewhere)
    moves = False
    is_clear = True
    for lane in range(solution.classes.size):
        sign = -1.0
        slack = slack_elsewhere
        rate = rate_elsewhere
        if solution.classes[lane] == targets.labels[row]:
            sign = 1.0
            slack /= targets.emphasis
            rate = 1 / (square + slack)
        margin = sign * solution.at_hand[0, lane]
        before = solution.duals[row, lane]
        after = max(before + rate * (1 - margin - slack * before), 0.0)
        solution.duals[row, lane] = after
        solution.at_hand[0, lane] = sign * (after - before)
        moves |= after != before
        is_clear &= margin > CLEAR
    solution.rests[row] = REST if is_clear and not moves else 0
    return moves


@inlined
def _move(rows: SparseRows, row: int, solution: _Solution) -> None:
    """Adds the row, times the steps at hand, to the weights."""
    steps = load_vector(solution.at_hand, 0)
    for cell in range(U64(rows.starts[row]), U64(rows.starts[row + 1])):
        feature = rows.features[cell]
        moved = add_scaled(load_vector(solution.weights, feature), rows.values[cell], steps)
        store_vector(solution.weights, feature, moved)


@kernel
def _copy_weights(solution: _Solution, weights: Singles) -> None:
    """Writes the solution's columns of `weights` [features, all classes]."""
    for feature in range(len(weights)):
        for lane in range(solution.classes.size):
            weights[feature, U64(solution.classes[lane])] = solution.weights[feature, lane]
