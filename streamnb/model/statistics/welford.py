"""Adds rows to moments: each block's own are taken exactly, and merged in by Chan's formula."""

from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays.jit import Floats, inlined, kernel, vector_kernel, wide
from streamnb.model.rows import Rows
from streamnb.model.statistics.blocks import Blocks, load_block
from streamnb.model.statistics.token_table import RESIDUE

# How covariances are kept. Past its share of memory, each gives way to the next.
PER_CLASS, SHARED, DIAGONAL = range(3)


class Sums(NamedTuple):
    """Of single numbers, [classes, dims]."""

    counts: Floats
    means: Floats
    squares: Floats  # of the differences from the mean: Welford's M2


class PairSums(NamedTuple):
    """[classes or 1 or 0, dims, dims]. At (i, j): the Sums of i over the samples that also have j."""

    counts: Floats
    means: Floats
    squares: Floats
    products: Floats  # the co-moment


def chan(count: Any, added: Any) -> tuple[Any, Any, Any]:
    """For joining two sets, or with a negative `added` for taking one away (Chan, Golub and LeVeque).

    Returns the new count; the share of the gap between their means that the mean moves by; and what a
    sum of squares gains, beside the added set's own, for each square of that gap. Takes arrays too.
    """
    total = (count + added) * (count + added > RESIDUE * count)
    step = added / (total + (total == 0))
    return total, step, count * step * (total > 0)


_chan = inlined(chan)


def add_rows(alone: Sums, together: PairSums, form: int, blocks: Blocks, rows: Rows, sign: float) -> None:
    block = _Block(np.empty(blocks.present.size), np.empty(blocks.present.size), *np.empty((2, blocks.values.shape[1])))
    _add_blocks(alone, together, form, blocks, rows, sign, block)


class _Block(NamedTuple):
    """Scratch."""

    means: Floats  # [dims]
    squares: Floats
    weights: Floats  # [rows]
    weighted: Floats


@kernel
def _add_blocks(
    alone: Sums, pairs: PairSums, form: int, blocks: Blocks, rows: Rows, sign: float, block: _Block
) -> None:
    first = wide(0)
    while first < rows.labels.size:
        count, size = load_block(blocks, rows.numbers, first)
        label = rows.labels[blocks.order[first]]
        weight = 0.0
        for row in range(count):
            block.weights[row] = sign * rows.weights[blocks.order[first + row]]
            weight += block.weights[row]
        first += count
        for a in range(size if weight else 0):
            _center(blocks.values[a], count, weight, block, a)
            for b in range(a if form != DIAGONAL else 0):
                product = _dot(block.weighted, blocks.values[b], count)
                _merge_pair(alone, pairs, form == SHARED, label, blocks, block, a, b, weight, product)
        for a in range(size if weight else 0):
            dim = blocks.present[a]
            total, step, gain = _chan(alone.counts[label, dim], weight)
            _merge(alone, (label, dim), total, step, gain, block.means[a] - alone.means[label, dim], block.squares[a])


@vector_kernel
def _dot(first: Floats, second: Floats, size: int) -> float:
    total = 0.0
    for at in range(size):
        total += first[at] * second[at]
    return total


@inlined
def _center(values: Floats, count: int, weight: float, block: _Block, place: int) -> None:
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
    sums.counts[at] = total
    sums.means[at] = sums.means[at] + step * gap if total else 0.0
    sums.squares[at] = max(sums.squares[at] + squares + gain * gap * gap, 0.0) if total else 0.0


@inlined
def _merge_pair(
    alone: Sums,
    pairs: PairSums,
    shared: bool,
    label: int,
    blocks: Blocks,
    block: _Block,
    a: int,
    b: int,
    weight: float,
    product: float,
) -> None:
    """When shared, the single numbers' means serve for the pair's: exact unless rows have gaps."""
    i = np.uint32(blocks.present[a])
    j = np.uint32(blocks.present[b])
    group = np.uint32(0 if shared else label)
    total, step, gain = _chan(pairs.counts[group, i, j], weight)
    gap_i = block.means[a] - pairs.means[group, i, j]
    gap_j = block.means[b] - pairs.means[group, j, i]
    if shared:
        step = 0.0
        gain = _chan(min(alone.counts[label, i], alone.counts[label, j]), weight)[2]
        gap_i = block.means[a] - alone.means[label, i]
        gap_j = block.means[b] - alone.means[label, j]
    _merge(pairs, (group, i, j), total, step, gain, gap_i, block.squares[a])
    _merge(pairs, (group, j, i), total, step, gain, gap_j, block.squares[b])
    product = pairs.products[group, i, j] + product + gain * gap_i * gap_j if total else 0.0
    pairs.products[group, i, j] = pairs.products[group, j, i] = product
