"""Many byte strings in one buffer: how messages travel between the parts of streamnb."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from streamnb.arrays.jit import Bytes, Flags, Ints

NULL = -1
"""The length of a slice that holds no value, such as a tombstone's."""


def as_bytes(buffer: bytes | bytearray | memoryview) -> Bytes:
    """A buffer as a writable array, since a read-only one would compile each kernel a second time."""
    array = np.frombuffer(buffer, np.uint8)
    return array if array.flags.writeable else array.copy()


class Slices(NamedTuple):
    """One byte string, or none, for each row. They may lie anywhere in `data`."""

    data: Bytes
    starts: Ints  # [rows] in `data`
    lengths: Ints  # [rows], or NULL

    @classmethod
    def of(cls, values: Sequence[bytes | None]) -> Self:
        """Copies the values into one buffer."""
        lengths = np.array([NULL if value is None else len(value) for value in values], np.int64)
        sizes = np.maximum(lengths, 0)
        joined = bytearray().join(filter(None, values))
        return cls(as_bytes(joined), np.cumsum(sizes) - sizes, lengths)

    @classmethod
    def lines(cls, text: bytes | bytearray | memoryview) -> Self:
        """Each line of `text`, empty ones too, without its line feed."""
        data = as_bytes(text)
        ends = np.flatnonzero(data == ord("\n"))
        if data.size and data[-1] != ord("\n"):
            ends = np.append(ends, data.size)
        starts = np.zeros_like(ends)
        starts[1:] = ends[:-1] + 1
        return cls(data, starts, ends - starts)

    @property
    def size(self) -> int:
        return self.starts.size

    def item(self, row: int) -> bytes | None:
        start = self.starts[row]
        length = self.lengths[row]
        return None if length == NULL else self.data[start : start + length].tobytes()

    def items(self) -> list[bytes | None]:
        return [self.item(row) for row in range(self.size)]

    def take(self, rows: Ints | Flags | slice) -> Self:
        """Just these rows, in the same buffer."""
        return type(self)(self.data, self.starts[rows], self.lengths[rows])
