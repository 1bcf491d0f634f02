"""Rows of different lengths in one array of *cells*: row `r` has those from `starts[r]` up to `starts[r + 1]`."""

from typing import cast

import numpy as np

from streamnb.arrays.growing import Array
from streamnb.arrays.jit import Int32s, Ints


def for_each_cell(values: Array, starts: Ints) -> Array:
    """Repeats each row's value for each of its cells."""
    return cast(Array, values.repeat(np.diff(starts), axis=0))


def rows_of_cells(starts: Ints) -> Ints:
    """The row that each cell belongs to."""
    return for_each_cell(np.arange(starts.size - 1), starts)


def take_rows(starts: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """Where each of `rows` starts once they are put together, and where their cells are now."""
    sizes = starts[rows + 1] - starts[rows]
    new_starts = np.append(0, sizes.cumsum())
    shifts = for_each_cell(starts[rows] - new_starts[:-1], new_starts)
    return new_starts, np.arange(new_starts[-1]) + shifts


def places_in_run(ordered: Int32s | Ints) -> Ints:
    """How many equal values come before each one, in a sorted array."""
    return np.arange(ordered.size) - np.searchsorted(ordered, ordered)
