"""Many records as columns: what a poll brings in, and what a send takes out."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from streamnb.arrays.jit import Flags, Ints
from streamnb.arrays.slices import NULL, Slices
from streamnb.transport.batches.headers import Header, decode_headers, encode_headers

Offsets = dict[int, int]
"""An offset for each of some partitions of one topic."""

Selection = Ints | Flags | slice


class Topic(NamedTuple):
    """A topic as the cluster described it."""

    name: str
    id: str
    """Empty on a broker that has no topic ids."""
    partitions: int
    replicas: int = 1
    operations: frozenset[str] | None = None
    """What this client may do, such as READ and WRITE, if the broker says."""


class Records(NamedTuple):
    """Fetched records as columns. Each partition's are together and in order, with timestamps in milliseconds."""

    keys: Slices
    values: Slices
    headers: Slices
    partitions: Ints
    offsets: Ints
    timestamps: Ints

    @property
    def size(self) -> int:
        return self.offsets.size

    def take(self, rows: Selection) -> Self:
        return type(self)(
            self.keys.take(rows),
            self.values.take(rows),
            self.headers.take(rows),
            self.partitions[rows],
            self.offsets[rows],
            self.timestamps[rows],
        )

    def position(self, row: int) -> tuple[int, int]:
        return int(self.partitions[row]), int(self.offsets[row])

    def header_list(self, row: int) -> list[Header]:
        return decode_headers(self.headers.item(row) or b"")

    def next_offsets(self) -> Offsets:
        """The offset after each partition's last record."""
        lasts = np.flatnonzero(np.diff(self.partitions, append=-1))
        return dict(zip(self.partitions[lasts].tolist(), (self.offsets[lasts] + 1).tolist(), strict=True))


class Messages(NamedTuple):
    """Records to send, as columns. Headers are in Kafka's encoding."""

    values: Slices
    keys: Slices | None = None
    headers: Slices | None = None

    @classmethod
    def of(
        cls,
        values: Sequence[bytes | None],
        keys: Sequence[bytes | None] | None = None,
        headers: Sequence[Sequence[Header]] | None = None,
    ) -> Self:
        return cls(
            Slices.of(values),
            None if keys is None else Slices.of(keys),
            None if headers is None else Slices.of([encode_headers(some) for some in headers]),
        )

    @property
    def size(self) -> int:
        return self.values.size

    def take(self, rows: Selection) -> "Messages":
        values, keys, headers = (part.take(rows) for part in self.parts())
        return Messages(values, keys, headers)

    def parts(self) -> tuple[Slices, Slices, Slices]:
        """Values, keys and headers, with nulls for a part that was not given."""
        if self.keys is not None and self.headers is not None:
            return self.values, self.keys, self.headers
        nulls = Slices(self.values.data, self.values.starts, np.full(self.size, NULL))
        return self.values, self.keys or nulls, self.headers or nulls

    def sizes(self) -> Ints:
        """Each message's bytes, counting one for a null."""
        values, keys, headers = self.parts()
        sizes: Ints = np.abs(values.lengths) + np.abs(keys.lengths) + np.abs(headers.lengths)
        return sizes
