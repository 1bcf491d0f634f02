"""Chooses one tree's splits, a level at a time, from histograms of a sample's gradients.

A *cell* is one possible split: a number's bin and all below it, or one category, against the rest. Each cell of each
leaf holds a few *sums* over its rows: first of the Hessians, and then of the gradients along some directions.
A split's gain is Σ G² / (H + PENALTY) over the leaves that it makes.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamnb.arrays.hashing import U64
from streamnb.arrays.jit import Bytes, Flags, Floats, Int32s, Ints, Singles, inlined, vector_kernel, wide
from streamnb.model.views.trees.inputs import CODES

MAX_DEPTH = 6
MAX_CELLS = 2048

BINS = 32
"""A tree sees a number in this many bins. Each tree shifts them, so that together they use every code."""

PENALTY = 0.3
"""Added to each sum of Hessians, so that a few rows move a leaf only a little."""

JOINING_GAIN = 2.0
"""A category joins the best one's side if it adds this much to the gain."""


class Coded(NamedTuple):
    """The rows to learn from."""

    codes: Bytes  # [inputs, rows]
    sizes: Ints  # [inputs] how many codes each uses
    is_category: Flags  # [inputs]


class Search(NamedTuple):
    """The arrays that choosing splits works in. Only the start of an axis of candidates or picks is in use."""

    inputs: Int32s  # [candidates]
    starts: Int32s  # [candidates + 1] each one's first cell
    cells_by_code: NDArray[np.uint16]  # [candidates, CODES]
    rows: Int32s  # [picks] those of the sample
    sums: Singles  # [sums, picks]
    cells: NDArray[np.uint16]  # [picks, candidates]
    leaves: Int32s  # [picks]
    moved: Int32s  # [picks] those that the last split took to new leaves
    histograms: Singles  # [leaves, sums, MAX_CELLS + 1] the last cell has the whole leaf
    gains: Singles  # [3, MAX_CELLS] the first line has them, and the others are scratch

    @classmethod
    def empty(cls, candidates: int, picks: int, sums: int) -> Self:
        return cls(
            inputs=np.empty(candidates, np.int32),
            starts=np.zeros(candidates + 1, np.int32),
            cells_by_code=np.empty((candidates, CODES), np.uint16),
            rows=np.empty(picks, np.int32),
            sums=np.empty((sums, picks), np.float32),
            cells=np.empty((picks, candidates), np.uint16),
            leaves=np.empty(picks, np.int32),
            moved=np.empty(picks, np.int32),
            histograms=np.empty((2 ** (MAX_DEPTH - 1), sums, MAX_CELLS + 1), np.float32),
            gains=np.empty((3, MAX_CELLS), np.float32),
        )


@inlined
def add_candidate(search: Search, count: int, coded: Coded, own: int, shift: float) -> int:
    """Makes an input the next candidate if there is room, and returns how many there then are."""
    size = coded.sizes[own]
    is_binned = size > BINS and not coded.is_category[own]
    start = search.starts[count]
    stop = start + (BINS if is_binned else size)
    if count == search.inputs.size or stop > MAX_CELLS:
        return count
    search.inputs[count] = own
    search.starts[count + 1] = stop
    bins_per_code = (BINS - 2) / size
    for code in range(size):
        # A gap keeps a bin to itself.
        search.cells_by_code[count, code] = start + (
            1 + int(code * bins_per_code + shift) if is_binned and code else code
        )
    return count + 1


@vector_kernel
def choose_splits(
    search: Search, candidates: int, picks: int, coded: Coded, luck: Floats, inputs: Int32s, sides: Bytes
) -> None:
    """Fills `inputs` [depth] and `sides` [depth, CODES], which has a 1 for each code that goes right.

    A candidate's gain is multiplied by its `luck` [depth, candidates], so that trees differ.
    """
    for candidate in range(candidates):
        codes = coded.codes[search.inputs[candidate]]
        cells = search.cells_by_code[candidate]
        for pick in range(picks):
            search.cells[pick, candidate] = cells[codes[np.uint32(search.rows[pick])]]
    for pick in range(picks):
        search.leaves[pick] = 0
        search.moved[pick] = pick
    _count(search, candidates, coded, search.moved[:picks], 0, 1)
    for level in range(inputs.size):
        leaves = 1 << level
        unsplit = _find_gains(search, search.starts[candidates], leaves)
        candidate, cell = _best(search, candidates, unsplit, luck[level])
        inputs[level] = search.inputs[candidate]
        _take_sides(search, coded, candidate, cell, leaves, sides[level])
        if level + 1 < inputs.size:
            moved = _move_smaller_side(search, picks, coded.codes[inputs[level]], sides[level], leaves)
            _count(search, candidates, coded, search.moved[:moved], leaves, 2 * leaves)
            _subtract_moved(search, search.starts[candidates], leaves)


@vector_kernel
def _count(search: Search, candidates: int, coded: Coded, picks: Int32s, first: int, stop: int) -> None:
    """Fills the histograms of the leaves from `first` up to `stop`, which hold these picks and no others."""
    for line in range(search.sums.shape[0]):
        for leaf in range(first, stop):
            search.histograms[leaf, line, : search.starts[candidates]] = 0
            search.histograms[leaf, line, MAX_CELLS] = 0
        for pick in picks:
            histogram = search.histograms[np.uint32(search.leaves[np.uint32(pick)]), line]
            cells = search.cells[np.uint32(pick)]
            amount = search.sums[line, np.uint32(pick)]
            histogram[MAX_CELLS] += amount
            for candidate in range(candidates):
                histogram[cells[candidate]] += amount
        for leaf in range(first, stop):
            if search.histograms[leaf, 0, MAX_CELLS]:
                _accumulate_numbers(search, candidates, coded, search.histograms[leaf, line])


@inlined
def _accumulate_numbers(search: Search, candidates: int, coded: Coded, histogram: Singles) -> None:
    """Adds to each bin of a number all those below it."""
    for candidate in range(candidates):
        if not coded.is_category[search.inputs[candidate]]:
            below = np.float32(0)
            for cell in range(U64(search.starts[candidate]), U64(search.starts[candidate + 1])):
                below += histogram[cell]
                histogram[cell] = below


@inlined
def _subtract_moved(search: Search, cells: int, leaves: int) -> None:
    """Leaves in each old leaf what did not move, which saves counting the larger side."""
    for leaf in range(leaves):
        for line in range(search.sums.shape[0]):
            old = search.histograms[leaf, line]
            new = search.histograms[leaves + leaf, line]
            old[MAX_CELLS] -= new[MAX_CELLS]
            for cell in range(cells):
                old[cell] -= new[cell]


@vector_kernel
def _find_gains(search: Search, cells: int, leaves: int) -> float:
    """Finds every cell's gain, and returns that of no split."""
    gains = search.gains[0]
    inside = search.gains[1]
    outside = search.gains[2]
    gains[:cells] = 0
    unsplit = 0.0
    penalty = np.float32(PENALTY)
    for leaf in range(leaves):
        hessians = search.histograms[leaf, 0]
        hessian = hessians[MAX_CELLS]
        if hessian <= 0:
            continue
        inside[:cells] = 0
        outside[:cells] = 0
        for line in range(1, search.sums.shape[0]):
            gradients = search.histograms[leaf, line]
            gradient = gradients[MAX_CELLS]
            unsplit += gradient * gradient / (hessian + penalty)
            for cell in range(cells):
                inside[cell] += gradients[cell] * gradients[cell]
                outside[cell] += (gradient - gradients[cell]) * (gradient - gradients[cell])
        for cell in range(cells):
            gains[cell] += inside[cell] / (abs(hessians[cell]) + penalty)
            gains[cell] += outside[cell] / (abs(hessian - hessians[cell]) + penalty)
    return unsplit


@inlined
def _best(search: Search, candidates: int, unsplit: float, luck: Floats) -> tuple[int, int]:
    """The candidate and the cell to split at."""
    gains = search.gains[0]
    best = (0, 0)
    best_gain = -np.inf
    for candidate in range(candidates):
        top = U64(search.starts[candidate])
        top_gain = gains[top]
        for cell in range(top, U64(search.starts[candidate + 1])):
            if gains[cell] > top_gain:
                top = U64(cell)
                top_gain = gains[cell]
        gain = (top_gain - unsplit) * luck[candidate]
        if gain > best_gain:
            best = (candidate, wide(top))
            best_gain = gain
    return best


@vector_kernel
def _take_sides(search: Search, coded: Coded, candidate: int, best: int, leaves: int, sides: Bytes) -> None:
    """Sends right the numbers above the `best` cell, or its category and those that are better with it."""
    own = search.inputs[candidate]
    cells = search.cells_by_code[candidate]
    for code in range(coded.sizes[own]):
        sides[code] = cells[code] == best if coded.is_category[own] else cells[code] > best
    if not coded.is_category[own]:
        sides[coded.sizes[own] :] = 1
        return
    gain = float(search.gains[0, best])
    joined = search.gains[1]  # [leaves * sums] over the categories that go right
    joined[:] = 0
    _join(search.histograms, leaves, best, joined)
    for code in range(coded.sizes[own]):
        wider = _gain_with(search.histograms, leaves, wide(cells[code]), joined)
        if not sides[code] and wider > gain + JOINING_GAIN:
            sides[code] = 1
            gain = wider
            _join(search.histograms, leaves, wide(cells[code]), joined)


@inlined
def _join(histograms: Singles, leaves: int, cell: int, joined: Singles) -> None:
    sums = histograms.shape[1]
    for leaf in range(leaves):
        for line in range(sums):
            joined[leaf * sums + line] += histograms[leaf, line, cell]


@inlined
def _gain_with(histograms: Singles, leaves: int, cell: int, joined: Singles) -> float:
    """The gain if one more cell were joined."""
    sums = histograms.shape[1]
    gain = 0.0
    for leaf in range(leaves):
        hessian = joined[leaf * sums] + histograms[leaf, 0, cell]
        for line in range(1, sums):
            gradient = joined[leaf * sums + line] + histograms[leaf, line, cell]
            gain += gradient**2 / (abs(hessian) + PENALTY)
            gain += (histograms[leaf, line, MAX_CELLS] - gradient) ** 2 / (
                abs(histograms[leaf, 0, MAX_CELLS] - hessian) + PENALTY
            )
    return gain


@inlined
def _move_smaller_side(search: Search, picks: int, codes: Bytes, sides: Bytes, leaves: int) -> int:
    """Takes the picks of one side to new leaves, lists them in `moved`, and returns how many there are."""
    right = 0
    for pick in range(picks):
        right += sides[codes[np.uint32(search.rows[pick])]]
    smaller = 2 * right <= picks
    count = 0
    for pick in range(picks):
        moves = sides[codes[np.uint32(search.rows[pick])]] == smaller
        search.moved[U64(count)] = pick
        search.leaves[pick] += leaves * moves
        count += moves
    return count
