"""Grows trees in turn, each by one Newton step on the log loss that is left."""

import math
from typing import NamedTuple

import numpy as np

from streamnb.arrays.hashing import U64
from streamnb.arrays.jit import Bytes, Floats, Int32s, Singles, inlined, vector_kernel
from streamnb.model.views.trees.grown import Grown, find_leaves
from streamnb.model.views.trees.splits import MAX_DEPTH, PENALTY, Coded, Search, add_candidate, choose_splits

MAX_TREES = 128
RATE = 0.13
MAX_STEP = 2.0

MAX_WORK = 50_000_000
"""Trees times rows times classes. Past it there are fewer trees."""

PICKS = 2000
"""A tree's splits are chosen on at most this many rows: those with the largest errors, and some of the others."""

DIRECTIONS = 7
"""They are chosen on this many random mixes of the classes' gradients, so their cost does not grow with the classes."""

FRESH_INPUTS = 20
PROVEN_FOR = 4
"""A tree chooses among about so many inputs drawn at random, and those that the last so many trees used."""

LUCK = 0.1


class _Dice(NamedTuple):
    """All the chance in one run of boosting."""

    offsets: Floats  # [trees] where sampling starts
    directions: Singles  # [trees, directions, classes]
    draws: Floats  # [trees, inputs]
    shifts: Floats  # [trees, inputs] of the bins
    luck: Floats  # [trees, depth, candidates]


class _Progress(NamedTuple):
    """How the rows stand after the trees so far."""

    labels: Int32s  # [rows]
    weights: Singles  # [rows]
    chances: Singles  # [classes, rows]
    leaves: Bytes  # [rows] in the latest tree
    scratch: Singles  # [3, rows]
    leaf_sums: Singles  # [leaves, 2] of gradients and Hessians
    last_used: Int32s  # [inputs] by which tree


def boost(coded: Coded, labels: Int32s, weights: Floats, baseline: Singles, max_bytes: int) -> Grown:
    """Trees that improve on the scores in `baseline` [classes, rows]. The same rows always give the same trees."""
    classes, rows = baseline.shape
    depth = min(max(rows.bit_length() - 2, 2), MAX_DEPTH)
    trees = min(MAX_TREES, MAX_WORK // baseline.size, max_bytes // Grown.empty(1, depth, classes).nbytes)
    grown = Grown.empty(max(trees, 0), depth, classes)
    inputs = coded.sizes.size
    candidates = min(inputs, 2 * FRESH_INPUTS + PROVEN_FOR * depth)
    dice = _roll(grown, classes, inputs, candidates)
    progress = _Progress(
        labels,
        weights.astype(np.float32),
        np.exp(np.maximum(baseline - baseline.max(axis=0), -30)),
        np.empty(rows, np.uint8),
        np.empty((3, rows), np.float32),
        np.empty((2**depth, 2), np.float32),
        np.full(inputs, -PROVEN_FOR - 1, np.int32),
    )
    _boost(coded, progress, Search.empty(candidates, PICKS + 2, 1 + dice.directions.shape[1]), dice, grown)
    return grown


def _roll(grown: Grown, classes: int, inputs: int, candidates: int) -> _Dice:
    random = np.random.default_rng(0)
    trees, depth = grown.inputs.shape
    count = min(classes - 1, DIRECTIONS)
    mixes = random.normal(size=(trees, classes, count))
    # A row's gradients add up to 0, so the directions do too.
    directions = np.linalg.qr(mixes - mixes.mean(axis=1, keepdims=True))[0] * math.sqrt((classes - 1) / count)
    return _Dice(
        offsets=random.random((trees,)),
        directions=np.ascontiguousarray(directions.swapaxes(1, 2), np.float32),
        draws=random.random((trees, inputs)),
        shifts=random.random((trees, inputs)),
        luck=1 + LUCK * random.normal(size=(trees, depth, candidates)),
    )


@vector_kernel
def _boost(coded: Coded, progress: _Progress, search: Search, dice: _Dice, grown: Grown) -> None:
    for tree in range(grown.inputs.shape[0]):
        _normalise(progress.chances, progress.scratch[0])
        picks = _pick_rows(progress, dice.offsets[tree], search)
        _project(progress, dice.directions[tree], picks, search)
        candidates = _pick_inputs(coded, progress.last_used, dice, tree, search)
        choose_splits(search, candidates, picks, coded, dice.luck[tree], grown.inputs[tree], grown.sides[tree])
        for own in grown.inputs[tree]:
            progress.last_used[own] = tree
        find_leaves(grown, tree, coded.is_category, coded.codes, 0, progress.leaves)
        for row in range(progress.leaves.size):
            grown.covers[tree, progress.leaves[row]] += progress.weights[row]
        for label in range(progress.chances.shape[0]):
            _step(progress, label, grown.leaves[tree])


@inlined
def _normalise(chances: Singles, totals: Singles) -> None:
    totals[:] = 0
    for line in chances:
        for row in range(totals.size):
            totals[row] += line[row]
    for line in chances:
        for row in range(totals.size):
            line[row] = max(line[row] / totals[row], np.float32(1e-15))  # Denormal floats would be slow.


@inlined
def _pick_rows(progress: _Progress, offset: float, search: Search) -> int:
    """Samples rows in proportion to their errors. Each pick's first sum is how much it then stands for."""
    errors = progress.scratch[0]
    total = 1e-20
    for row in range(errors.size):
        errors[row] = progress.weights[row] * (1 - progress.chances[np.uint32(progress.labels[row]), row])
        total += errors[row]
    count = U64(0)
    for row in range(errors.size):
        search.rows[count] = row
        offset += min(errors[row] * (PICKS / total), 1.0)
        count = U64(min(offset, PICKS + 1))
    for pick in range(count):
        row = search.rows[pick]
        search.sums[0, pick] = progress.weights[row] / min(errors[row] * (PICKS / total), 1.0)
    return int(count)


@inlined
def _project(progress: _Progress, directions: Singles, picks: int, search: Search) -> None:
    """Turns each pick's weight into its sums: its mean Hessian, and its gradient along each direction."""
    classes = progress.chances.shape[0]
    chances = progress.scratch[1]
    hessians = progress.scratch[2]
    hessians[:picks] = 0
    for line in range(directions.shape[0]):
        for pick in range(picks):
            search.sums[1 + line, pick] = directions[line, np.uint32(progress.labels[np.uint32(search.rows[pick])])]
    for label in range(classes):
        for pick in range(picks):
            chances[pick] = progress.chances[label, np.uint32(search.rows[pick])]
            hessians[pick] += chances[pick] * (np.float32(1) - chances[pick])
        for line in range(directions.shape[0]):
            gradients = search.sums[1 + line]
            part = directions[line, label]
            for pick in range(picks):
                gradients[pick] -= part * chances[pick]
    for pick in range(picks):
        for line in range(directions.shape[0]):
            search.sums[1 + line, pick] *= search.sums[0, pick]
        search.sums[0, pick] *= hessians[pick] / classes


@inlined
def _pick_inputs(coded: Coded, last_used: Int32s, dice: _Dice, tree: int, search: Search) -> int:
    """Makes candidates of the inputs that have lately been of use, and of some others. Returns how many."""
    inputs = last_used.size
    first = int(dice.offsets[tree] * inputs)  # If they do not all fit, each tree leaves out others.
    count = 0
    for turn in range(inputs):
        own = (first + turn) % inputs
        if turn == 0 or tree - last_used[own] <= PROVEN_FOR or dice.draws[tree, own] * inputs < FRESH_INPUTS:
            count = add_candidate(search, count, coded, own, dice.shifts[tree, own])
    return count


@inlined
def _step(progress: _Progress, label: int, leaves: Singles) -> None:
    """Sets one class's score in each of a tree's `leaves` [leaves, classes], and moves its chances by that."""
    chances = progress.chances[label]
    gradients = progress.scratch[1]
    hessians = progress.scratch[2]
    for row in range(chances.size):
        gradients[row] = progress.weights[row] * (np.float32(progress.labels[row] == label) - chances[row])
        hessians[row] = progress.weights[row] * chances[row] * (np.float32(1) - chances[row])
    sums = progress.leaf_sums
    sums[:] = 0
    for row in range(chances.size):
        sums[progress.leaves[row], 0] += gradients[row]
        sums[progress.leaves[row], 1] += hessians[row]
    for leaf in range(sums.shape[0]):
        leaves[leaf, label] = min(max(RATE * sums[leaf, 0] / (sums[leaf, 1] + PENALTY), -MAX_STEP), MAX_STEP)
        sums[leaf, 0] = math.exp(leaves[leaf, label])
    for row in range(chances.size):
        chances[row] *= sums[progress.leaves[row], 0]
