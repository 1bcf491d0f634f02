"""A query's numbers as dense blocks in their Units, laid out once for all the views that read them."""

from typing import NamedTuple

import numpy as np

from streamnb.arrays.jit import Floats, Int32s, Ints, inlined, kernel
from streamnb.model.learning.ranges import LARGEST
from streamnb.model.statistics.blocks import Blocks, blocks_of, load_block
from streamnb.model.views.densities import Densities, Estimator, densities_of
from streamnb.model.views.estimates import Estimates, Query
from streamnb.samples.evidence import Numbers


class NumberBlocks(NamedTuple):
    """Blocks of rows that have the same dims. Each `starts` is [blocks + 1], and marks off the array after it."""

    row_starts: Ints
    rows: Ints
    dim_starts: Ints
    dims: Int32s
    value_starts: Ints
    values: Floats  # in a block, all the rows' values of one dim and then of the next


def densities(estimates: Estimates, estimator: Estimator) -> Densities:
    return densities_of(estimates.statistics, estimates.units, estimator)


def number_blocks(query: Query, estimator: Estimator) -> NumberBlocks:
    model = query.estimates.derive(densities, estimator)
    numbers = query.estimates.statistics.fenced(query.rows).numbers
    size = query.rows.size
    cells = numbers.starts[-1] - numbers.starts[0]
    blocks = blocks_of(numbers, model.dims, model.fields.size, np.zeros(size, np.int32))
    starts = np.empty((3, size + 1), np.int64)
    room = NumberBlocks(starts[0], blocks.order, starts[1], np.empty(cells, np.int32), starts[2], np.empty(cells))
    count = _lay_out(blocks, numbers, model.centers, model.spreads, room)
    return room._replace(row_starts=room.row_starts[: count + 1])


@inlined
def block_at(blocks: NumberBlocks, index: int) -> tuple[Ints, Int32s, Floats]:
    """One block's rows, dims and values."""
    return (
        blocks.rows[blocks.row_starts[index] : blocks.row_starts[index + 1]],
        blocks.dims[blocks.dim_starts[index] : blocks.dim_starts[index + 1]],
        blocks.values[blocks.value_starts[index] : blocks.value_starts[index + 1]],
    )


@kernel
def _lay_out(blocks: Blocks, numbers: Numbers, centers: Floats, spreads: Floats, out: NumberBlocks) -> int:
    """Fills `out`, and returns how many blocks it has."""
    index = 0
    out.row_starts[0] = 0
    out.dim_starts[0] = 0
    out.value_starts[0] = 0
    while out.row_starts[index] < blocks.order.size:
        count, size = load_block(blocks, numbers, out.row_starts[index])
        for place in range(size):
            dim = blocks.present[place]
            out.dims[out.dim_starts[index] + place] = dim
            start = out.value_starts[index] + place * count
            _standardise(blocks.values[place], centers[dim], spreads[dim], out.values[start : start + count])
        out.row_starts[index + 1] = out.row_starts[index] + count
        out.dim_starts[index + 1] = out.dim_starts[index] + size
        out.value_starts[index + 1] = out.value_starts[index] + size * count
        index += 1
    return index


@inlined
def _standardise(values: Floats, center: float, spread: float, out: Floats) -> None:
    per_unit = 1 / spread
    for row in range(out.size):
        value = (values[row] - center) * per_unit
        out[row] = LARGEST if value > LARGEST else -LARGEST if value < -LARGEST else value
