"""Tells apart equal samples that have no id and come in no order, so that the pool is the same in any order."""

import numpy as np

from streamnb.arrays.growing import padded
from streamnb.arrays.hashing import HashIndex
from streamnb.arrays.jit import Flags, Hashes, Int32s, Ints, kernel
from streamnb.model.learning.pool import fingerprints_of, with_labels
from streamnb.model.rows import Rows

MAX_DISTINCT = 1_000_000
"""Past so many distinct samples it starts a new round, which bounds its memory."""


class Tally:
    """Counts the samples of each content and label."""

    def __init__(self) -> None:
        self._index = HashIndex()
        self._counts = np.zeros(0, np.int32)
        self._round = 0

    def places(self, rows: Rows, is_wanted: Flags) -> Hashes:
        """For each wanted row, how many equal ones came before it."""
        places = np.zeros(rows.size, np.int64)
        if self._index.size > MAX_DISTINCT:
            self._index = HashIndex()
            self._counts.fill(0)
            self._round += 1
        if is_wanted.any():
            contents = with_labels(fingerprints_of(rows, places.view(np.uint64)), rows.labels)
            numbers, _ = self._index.number(contents[is_wanted])
            self._counts = padded(self._counts, (max(self._counts.size, 2 ** self._index.size.bit_length()),))
            _count_off(numbers, is_wanted.nonzero()[0], self._counts, places)
        return (places + (self._round << 32)).view(np.uint64)


@kernel
def _count_off(numbers: Int32s, rows: Ints, counts: Int32s, places: Ints) -> None:
    """Gives each of `rows` the count of its content in `numbers`, and raises that."""
    for at in range(numbers.size):
        places[rows[at]] = counts[numbers[at]]
        counts[numbers[at]] += 1
