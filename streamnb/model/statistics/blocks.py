"""Lays the numbers of many rows out as dense blocks, so that loops over samples vectorise.

The rows of a block have the same fields (and, when learning, the same class), so no loop needs a mask.
"""

from typing import NamedTuple

import numpy as np

from streamnb.arrays.hashing import GOLDEN, U64, HashIndex, mix
from streamnb.arrays.jit import Floats, Hashes, Int32s, Ints, inlined, kernel, wide
from streamnb.model.numbering import NOWHERE
from streamnb.samples.evidence import Numbers

BLOCK_ROWS = 128


class Blocks(NamedTuple):
    """Rows in groups of one kind, and room for one block of them at a time."""

    order: Ints  # [rows] the rows, those of one kind together
    kinds: Hashes  # [rows] 0 for a row with nothing to do
    dims: Int32s  # [fields] each field's place among the numbers, or NOWHERE
    present: Int32s  # [dims] scratch: the dims of the current block
    places: Int32s  # [dims] scratch: where each dim is in `present`
    values: Floats  # [dims, BLOCK_ROWS] scratch: the current block, in the order of `present`


def blocks_of(numbers: Numbers, dims: Int32s, size: int, labels: Int32s) -> Blocks:
    """Groups rows by label and by which of the `size` dims they have."""
    kinds = np.empty(labels.size, np.uint64)
    order = np.arange(labels.size)
    if not _classify(numbers, dims, labels, kinds):
        groups, firsts = HashIndex().number(kinds)
        _order_by(groups, np.zeros(firsts.size + 1, np.int64), order)
    width = min(labels.size, BLOCK_ROWS)
    return Blocks(order, kinds, dims, np.empty(size, np.int32), np.empty(size, np.int32), np.empty((size, width)))


@inlined
def _dim_of(numbers: Numbers, dims: Int32s, cell: int) -> int:
    field = numbers.fields[U64(cell)]
    return NOWHERE if field == NOWHERE else wide(dims[U64(field)])


@kernel
def _classify(numbers: Numbers, dims: Int32s, labels: Int32s, kinds: Hashes) -> bool:
    """Fills `kinds`, and returns whether they are all the same."""
    alike = True
    for row in range(labels.size):
        pattern = U64(0)
        for cell in range(numbers.starts[row], numbers.starts[row + 1]):
            dim = _dim_of(numbers, dims, cell)
            pattern += mix(U64(dim + 1))  # mix(0) is 0.
        kinds[row] = mix(pattern + U64(labels[row]) * GOLDEN) if pattern and labels[row] != NOWHERE else U64(0)
        alike &= kinds[row] == kinds[0]
    return alike


@kernel
def _order_by(groups: Int32s, starts: Ints, order: Ints) -> None:
    """Fills `order` by a counting sort. `starts` [groups + 1] is scratch, and begins as zeros."""
    for group in groups:
        starts[group + 1] += 1
    for group in range(1, starts.size):
        starts[group] += starts[group - 1]
    for row in range(groups.size):
        order[starts[groups[row]]] = row
        starts[groups[row]] += 1


@kernel
def load_block(blocks: Blocks, numbers: Numbers, first: int) -> tuple[int, int]:
    """Fills the scratch arrays from `order[first]` on. Returns how many rows and dims the block has."""
    leader = blocks.order[first]
    size = _note_dims(blocks, numbers, leader) if blocks.kinds[leader] else 0
    count = 0
    for row in blocks.order[first : first + BLOCK_ROWS]:
        if blocks.kinds[row] != blocks.kinds[leader]:
            break
        if size:
            for cell in range(numbers.starts[row], numbers.starts[row + 1]):
                dim = _dim_of(numbers, blocks.dims, cell)
                if dim != NOWHERE:
                    blocks.values[U64(blocks.places[U64(dim)]), U64(count)] = numbers.values[U64(cell)]
        count += 1
    return count, size


@inlined
def _note_dims(blocks: Blocks, numbers: Numbers, row: int) -> int:
    """Fills `present` and `places` with a row's dims, in their own order if it has all. Returns how many."""
    size = 0
    for cell in range(numbers.starts[row], numbers.starts[row + 1]):
        dim = _dim_of(numbers, blocks.dims, cell)
        if dim != NOWHERE:
            blocks.present[size] = dim
            blocks.places[dim] = size
            size += 1
    if size == blocks.present.size:
        for dim in range(size):
            blocks.present[dim] = dim
            blocks.places[dim] = dim
    return size
