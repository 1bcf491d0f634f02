"""Vectors, as samples hold them: a direction, in cells of four 16-bit floats.

A vector's length is its field's number. So no vector is wild as a direction, and a wild length meets the fences.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamnb.arrays.hashing import GOLDEN
from streamnb.arrays.jit import Floats, Hashes, Int32s, Ints, Singles
from streamnb.arrays.ragged import take_rows

SHORTEST_VECTOR = 64
"""An undeclared array of fewer numbers is a field for each."""

LONGEST_VECTOR = 4096
PER_CELL = 4


class Vectors(NamedTuple):
    """Each row's vectors. The arrays may be longer than `starts` says."""

    starts: Ints  # [rows + 1]
    fields: Int32s  # [cells]; those of one vector lie together, and a row has one vector in a field at most
    cells: Hashes


class VectorBlock(NamedTuple):
    """Vectors of one size, as a matrix."""

    rows: Ints  # [vectors]
    fields: Int32s | Ints  # [vectors]
    values: Floats | Singles  # [vectors, size]


def lengths_of(values: Floats | Singles) -> Floats:
    """[vectors] No square overflows, since each vector is first scaled by its largest value."""
    largest = np.abs(values).max(axis=1, keepdims=True).astype(float)
    lengths: Floats = largest[:, 0] * np.linalg.norm(values / np.where(largest > 0, largest, 1), axis=1)
    return lengths


def vectors_of(size: int, blocks: Sequence[VectorBlock]) -> Vectors | None:
    """The vectors of a batch of `size` rows, or None if it has none. One of zeros has no direction, and is left out."""
    owners = [np.empty(0, np.int64)]
    cells = [np.empty(0, np.uint64)]
    for rows, fields, values in blocks:
        lengths = lengths_of(values)
        is_kept = lengths > 0
        halves = np.zeros((np.count_nonzero(is_kept), -(-values.shape[1] // PER_CELL) * PER_CELL), np.float16)
        halves[:, : values.shape[1]] = values[is_kept] / lengths[is_kept, None]
        owners.append((rows << 32 | fields)[is_kept].repeat(halves.shape[1] // PER_CELL))
        cells.append(halves.view(np.uint64).ravel())
    joined = np.concatenate(owners)
    if joined.size == 0:
        return None
    order = joined.argsort(kind="stable")
    starts = (joined[order] >> 32).searchsorted(np.arange(size + 1))
    return Vectors(starts, joined[order].astype(np.int32), np.concatenate(cells)[order])


def digests_of(vectors: Vectors) -> Hashes:
    """[rows] a hash of each row's vectors, whatever their fields, or 0 if it has none."""
    digests = np.zeros(vectors.starts.size - 1, np.uint64)
    for _, rows, cells in _cells_by_space(vectors):
        cells ^= cells >> np.uint64(31)
        digests[rows] += cells @ np.cumprod(np.full(cells.shape[1], GOLDEN))
    return digests


def take_vectors(vectors: Vectors, rows: Ints) -> Vectors:
    starts, cells = take_rows(vectors.starts, rows)
    return Vectors(starts, vectors.fields[cells], vectors.cells[cells])


class Space(NamedTuple):
    """Vectors can be compared if they are of one field and one size."""

    field: int
    size: int


def by_space(vectors: Vectors | None) -> Iterator[tuple[Space, Ints, Singles]]:
    """For each space, the rows that have a vector in it, and those vectors [rows, size]. Skips the field -1."""
    for space, rows, cells in _cells_by_space(vectors):
        yield space, rows, cells.view(np.float16).astype(np.float32)


def _cells_by_space(vectors: Vectors | None) -> Iterator[tuple[Space, Ints, Hashes]]:
    if vectors is None or vectors.starts[0] == vectors.starts[-1]:
        return
    span = slice(vectors.starts[0], vectors.starts[-1])
    fields = vectors.fields[span]
    starts = vectors.starts - span.start
    firsts = np.union1d(np.flatnonzero(fields[1:] != fields[:-1]) + 1, starts[starts < fields.size])
    rows = starts.searchsorted(firsts, "right") - 1
    kinds = fields[firsts].astype(np.int64) << 32 | np.diff(firsts, append=fields.size)
    for kind in np.unique(kinds[kinds >= 0]).tolist():
        field, count = divmod(kind, 2**32)
        is_own = kinds == kind
        cells = np.lib.stride_tricks.sliding_window_view(vectors.cells[span], count)[firsts[is_own]]
        yield Space(field, PER_CELL * count), rows[is_own], cells
