"""Copies rows of tokens, numbers or vectors. All are a place and eight bytes to a cell, so one kernel serves."""

from typing import NamedTuple, Self

import numpy as np

from streamnb.arrays.growing import grown, release
from streamnb.arrays.hashing import U64
from streamnb.arrays.jit import Hashes, Int32s, Ints, kernel
from streamnb.model.numbering import NOWHERE
from streamnb.samples.evidence import Numbers, Tokens
from streamnb.samples.vectors import Vectors

CELL_BYTES = 12


class Cells(NamedTuple):
    """Tokens, numbers or vectors, whichever. The arrays may have room to spare at their ends."""

    starts: Ints  # [rows + 1]
    places: Int32s  # [cells] columns or fields
    bits: Hashes  # [cells] hashes, or the bits of numbers

    @classmethod
    def empty(cls, rows: int = 0) -> Self:
        return cls(np.zeros(rows + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.uint64))

    @classmethod
    def of(cls, cells: Tokens | Numbers | Vectors) -> Self:
        starts, places, values = cells
        return cls(starts, places, values.view(np.uint64))

    def as_tokens(self) -> Tokens:
        return Tokens(self.starts, self.places, self.bits)

    def as_numbers(self) -> Numbers:
        return Numbers(self.starts, self.places, self.bits.view(np.float64))

    def as_vectors(self) -> Vectors:
        return Vectors(self.starts, self.places, self.bits)

    def extended(self, size: int, source: "Cells", chosen: Ints, most_cells: int = 0) -> "Cells":
        """Its first `size` rows and then the `chosen` rows of `source`, in its own arrays if they have room."""
        target = self._replace(starts=grown(self.starts, size + chosen.size + 1))
        while (needed := _append(target, size, source, chosen)) > target.places.size:
            used = target.starts[size]
            places = grown(target.places[:used], needed, most_cells)
            target = Cells(target.starts, places, grown(target.bits[:used], places.size))
        return target

    def release_after(self, size: int) -> None:
        """Gives back the memory of all but its first `size` rows."""
        used = self.starts[size]
        release(self.places[used:])
        release(self.bits[used:])
        release(self.starts[size + 1 :])

    def renumber(self, size: int, new_places: Int32s) -> None:
        """Translates the places of its first `size` rows. The values of those that go NOWHERE are erased."""
        _renumber(self.places[: self.starts[size]], self.bits, new_places)


@kernel
def _append(target: Cells, size: int, source: Cells, chosen: Ints) -> int:
    """Copies the chosen rows after the target's first `size`, if they fit. Returns how many cells that makes."""
    starts = target.starts
    for row in range(chosen.size):
        starts[size + row + 1] = starts[size + row] + source.starts[chosen[row] + 1] - source.starts[chosen[row]]
    needed = starts[size + chosen.size]
    if needed <= target.places.size:
        for row in range(chosen.size):
            to = U64(starts[size + row])
            start = U64(source.starts[chosen[row]])
            for cell in range(U64(starts[size + row + 1]) - to):
                target.places[to + cell] = source.places[start + cell]
                target.bits[to + cell] = source.bits[start + cell]
    return int(needed)


@kernel
def _renumber(places: Int32s, bits: Hashes, new_places: Int32s) -> None:
    for cell in range(places.size):
        if places[cell] != NOWHERE:
            places[cell] = new_places[places[cell]]
        if places[cell] == NOWHERE:
            bits[cell] = 0
