"""Adds rows to moments: each block's own are taken exactly, and merged in by Chan's formula."""

from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays.jit import Floats, Int32s, also_in_kernels, inlined, kernel, vector_kernel, wide
from streamnb.model.rows import Rows
from streamnb.model.statistics.blocks import Blocks, load_block
from streamnb.model.statistics.statistic import RESIDUE
from streamnb.samples.evidence import Numbers

FORMS = ("full", "shared", "diagonal")
"""How covariances are kept. Past its share of memory, each form gives way to the next."""

PER_CLASS, SHARED, DIAGONAL = range(len(FORMS))


class Sums(NamedTuple):
    """The moments of single numbers, each [classes, dims]."""

    counts: Floats
    means: Floats
    squares: Floats  # of the differences from the mean: Welford's M2

    def take(self, dims: Int32s) -> "Sums":
        return Sums(*(sums.take(dims, 1) for sums in self))


class PairSums(NamedTuple):
    """The moments of pairs, each [classes or 1 or 0, dims, dims]. At (i, j): of i, in the samples that also have j."""

    counts: Floats
    means: Floats
    squares: Floats
    products: Floats  # the co-moment

    def take(self, dims: Int32s) -> "PairSums":
        return PairSums(*(sums.take(dims, 1).take(dims, 2) for sums in self))


class _BlockSums(NamedTuple):
    """Scratch for the moments of the current block."""

    means: Floats  # [dims]
    squares: Floats  # [dims]
    weights: Floats  # [rows]
    weighted: Floats  # [rows] one dim's centered values, times the weights


@also_in_kernels
def chan(count: Any, added: Any) -> tuple[Any, Any, Any]:
    """Joins two sets, or with a negative `added` takes one away (Chan, Golub and LeVeque). Takes arrays too.

    Returns the new count; the share of the gap between their means that the mean moves by; and what a
    sum of squares gains, beside the added set's own, for each square of that gap.
    """
    total = (count + added) * (count + added > RESIDUE * count)
    step = added / (total + (total == 0))
    return total, step, count * step * (total > 0)


def add_rows(alone: Sums, together: PairSums, form: int, blocks: Blocks, rows: Rows, sign: float) -> None:
    """Adds the rows, which `blocks` has grouped, or with the `sign` -1 subtracts them."""
    dims, width = blocks.values.shape
    block = _BlockSums(np.empty(dims), np.empty(dims), np.empty(width), np.empty(width))
    _add_blocks(alone, together, form, blocks, rows.numbers, rows.labels, sign * rows.weights, block)


@kernel
def _add_blocks(
    alone: Sums,
    pairs: PairSums,
    form: int,
    blocks: Blocks,
    numbers: Numbers,
    labels: Int32s,
    weights: Floats,
    block: _BlockSums,
) -> None:
    """Merges in one block after another: its pairs first, since they may need the old means of `alone`."""
    first = wide(0)
    while first < labels.size:
        count, size = load_block(blocks, numbers, first)
        label = labels[blocks.order[first]]
        weight = 0.0
        for row in range(count):
            block.weights[row] = weights[blocks.order[first + row]]
            weight += block.weights[row]
        first += count
        if weight == 0:
            continue
        for a in range(size):
            _center(blocks.values[a], count, weight, block, a)
            if form != DIAGONAL:
                for b in range(a):
                    product = _dot(block.weighted, blocks.values[b], count)
                    _merge_pair(alone, pairs, form == SHARED, label, blocks, block, a, b, weight, product)
        for a in range(size):
            dim = blocks.present[a]
            total, step, gain = chan(alone.counts[label, dim], weight)
            _merge(alone, (label, dim), total, step, gain, block.means[a] - alone.means[label, dim], block.squares[a])


@vector_kernel
def _dot(first: Floats, second: Floats, size: int) -> float:
    total = 0.0
    for at in range(size):
        total += first[at] * second[at]
    return total


@inlined
def _center(values: Floats, count: int, weight: float, block: _BlockSums, place: int) -> None:
    """Subtracts the mean and notes the moments. Starting from the first value keeps a constant exact."""
    origin = values[0]
    for row in range(count):
        values[row] -= origin
    offset = _dot(block.weights, values, count) / weight
    for row in range(count):
        values[row] -= offset
        block.weighted[row] = block.weights[row] * values[row]
    block.means[place] = origin + offset
    block.squares[place] = _dot(block.weighted, values, count)


@inlined
def _merge(sums: Sums | PairSums, at: Any, total: float, step: float, gain: float, gap: float, squares: float) -> None:
    """Applies what `chan` gave to the sums at one index."""
    sums.counts[at] = total
    sums.means[at] = sums.means[at] + step * gap if total else 0.0
    sums.squares[at] = max(sums.squares[at] + squares + gain * gap * gap, 0.0) if total else 0.0


@inlined
def _merge_pair(
    alone: Sums,
    pairs: PairSums,
    is_shared: bool,
    label: int,
    blocks: Blocks,
    block: _BlockSums,
    a: int,
    b: int,
    weight: float,
    product: float,
) -> None:
    """Merges in the block's dims `a` and `b`.

    In the shared form the single numbers' means serve for the pair's, which is exact unless rows have gaps.
    """
    i = np.uint32(blocks.present[a])
    j = np.uint32(blocks.present[b])
    group = np.uint32(0 if is_shared else label)
    total, step, gain = chan(pairs.counts[group, i, j], weight)
    if is_shared:
        step = 0.0
        _, _, gain = chan(min(alone.counts[label, i], alone.counts[label, j]), weight)
        gap_i = block.means[a] - alone.means[label, i]
        gap_j = block.means[b] - alone.means[label, j]
    else:
        gap_i = block.means[a] - pairs.means[group, i, j]
        gap_j = block.means[b] - pairs.means[group, j, i]
    _merge(pairs, (group, i, j), total, step, gain, gap_i, block.squares[a])
    _merge(pairs, (group, j, i), total, step, gain, gap_j, block.squares[b])
    product = pairs.products[group, i, j] + product + gain * gap_i * gap_j if total else 0.0
    pairs.products[group, i, j] = product
    pairs.products[group, j, i] = product
