"""The fetches of one poll, as the broker sent them, to `Records` of bounded size."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from crc32c import crc32c

from streamnb.arrays.jit import Bytes
from streamnb.arrays.slices import Slices, as_bytes
from streamnb.errors import StreamnbError
from streamnb.transport.batches import scanning
from streamnb.transport.batches.compression import Decompressor
from streamnb.transport.batches.scanning import BATCH, CODEC, CONTROL, FETCH, MALFORMED, TRANSACTIONAL, Table
from streamnb.transport.records import Offsets, Records

PORTION = 8 * 2**20
"""About how much memory the records may take that are unpacked at once. A small fetch can hold many times this.

A full uncompressed fetch fits, so that the next one is asked for before the work on it starts.
"""

_COLUMNS = 9
_ROW_SIZE = 8 * _COLUMNS
_EMPTY_RECORD = b"\x0c\x00\x00\x00\x01\x00\x00"


class Fetch(NamedTuple):
    """One partition's batches as the broker sent them, asked for from `offset`."""

    partition: int
    offset: int
    batches: bytes
    aborted: Sequence[tuple[int, int]] = ()
    """The producer and first offset of each aborted transaction."""


class UnreadableBatch(NamedTuple):
    """A batch that cannot be decompressed. One empty record stands for it."""

    last_offset: int
    records: int


class Fetched(NamedTuple):
    """One portion of records, and how far it takes the reader."""

    records: Records
    next_offsets: Offsets
    """For the partitions that moved on, which they also do over markers and aborted records."""
    epochs: dict[int, int]
    """The leader epoch at each of those offsets."""
    unreadable: dict[tuple[int, int], UnreadableBatch]
    """By the partition and offset of the record that stands for each."""


class DamagedBatch(StreamnbError):
    """Fetched bytes are not valid record batches."""


class Unpacking:
    """Checks some fetches, and then gives their records a portion at a time."""

    def __init__(self, fetches: Sequence[Fetch], decompressor: Decompressor) -> None:
        self._decompressor = decompressor
        self._data, self._positions = _joined(fetches)
        self._batches = _checked_batches(self._data, self._positions)
        for index, fetch in enumerate(fetches):
            for producer, first_offset in fetch.aborted:
                _drop_transaction(self._batches, index, producer, first_offset)

    @property
    def is_over(self) -> bool:
        return self._batches.size == 0

    def take(self) -> Fetched:
        """Unpacks the next portion."""
        sizes = self._batches["end"] - self._batches["start"] + _ROW_SIZE * self._batches["count"]
        data = self._data
        batches = self._batches[: sizes.cumsum().searchsorted(PORTION) + 1]
        unreadable: dict[tuple[int, int], UnreadableBatch] = {}
        if (batches["attributes"] & CODEC).any():
            data, batches = self._decompressed(batches.copy(), unreadable)
        before = self._positions["offset"].copy()
        records = _records(data, batches, self._positions)
        was_cut = batches.size and batches["last_offset"][-1] < self._batches["last_offset"][batches.size - 1]
        self._batches = self._batches[batches.size - int(was_cut) :]
        moved = self._positions[self._positions["offset"] > before].tolist()
        next_offsets = {partition: offset for partition, offset, _, _ in moved}
        epochs = {partition: epoch for partition, _, epoch, _ in moved}
        return Fetched(records, next_offsets, epochs, unreadable)

    def _decompressed(self, batches: Table, unreadable: dict[tuple[int, int], UnreadableBatch]) -> tuple[Bytes, Table]:
        """Decompresses as many of the batches as make a portion. Returns the new buffer and those batches."""
        source = self._data.data
        plain = bytearray()
        bounds = [0]
        rows = 0
        columns = batches[["start", "end", "count", "attributes"]].tolist()
        for index, (start, end, count, attributes) in enumerate(columns):
            payload = source[start:end]
            codec = attributes & CODEC
            body = self._decompressor.decompress(codec, payload) if count and codec else payload
            if body is None or len(body) + count * _ROW_SIZE > PORTION:
                body = self._part_of(batches[index], payload, unreadable)
            plain += body
            bounds.append(len(plain))
            rows += count
            if len(plain) + rows * _ROW_SIZE >= PORTION:
                break
        batches = batches[: len(bounds) - 1]
        batches["start"] = bounds[:-1]
        batches["end"] = bounds[1:]
        return as_bytes(plain), batches

    def _part_of(
        self, batch: Table, payload: memoryview, unreadable: dict[tuple[int, int], UnreadableBatch]
    ) -> memoryview:
        """Narrows a large batch to its next records, or else to a stand-in. It is decompressed again for the rest."""
        position = self._positions[batch["fetch"]]
        codec = int(batch["attributes"]) & CODEC
        offset = max(int(batch["base_offset"]), int(position["offset"]))
        last_offset = int(batch["last_offset"])
        cut = partial(_cut, batch, offset)
        part = self._decompressor.excerpt(codec, payload, cut) if codec else cut(payload)
        if part is not None:
            return part
        count = min(int(batch["count"]), last_offset + 1 - offset)
        unreadable[int(position["partition"]), offset] = UnreadableBatch(last_offset, count)
        batch["base_offset"] = offset
        batch["count"] = offset <= last_offset
        return memoryview(_EMPTY_RECORD)


def _cut(batch: Table, offset: int, body: memoryview) -> memoryview | None:
    """Copies the records from `offset` on that make a portion, and changes `batch` to say so."""
    first_step = offset - int(batch["base_offset"])
    start, end, count, last_step = scanning.find_stretch(as_bytes(body), first_step, PORTION, _ROW_SIZE)
    if count == MALFORMED:
        return None
    batch["count"] = count
    if end < len(body):
        batch["last_offset"] = min(int(batch["base_offset"]) + last_step, int(batch["last_offset"]))
    return memoryview(bytes(body[start:end]))


def _joined(fetches: Sequence[Fetch]) -> tuple[Bytes, Table]:
    """Copies the fetches into one buffer, and returns it with their FETCH table."""
    rows = []
    end = 0
    for fetch in fetches:
        end += len(fetch.batches)
        rows.append((fetch.partition, fetch.offset, -1, end))
    data = bytearray().join([fetch.batches for fetch in fetches])
    return as_bytes(data), np.array(rows, FETCH)


def _checked_batches(data: Bytes, positions: Table) -> Table:
    batches = np.empty(data.size // scanning.HEADER_SIZE, BATCH)
    count, end, crc = scanning.scan_batches(data, positions, batches)
    if count == MALFORMED:
        raise DamagedBatch("a batch is malformed, or in a format from before Kafka 0.11")
    if crc32c(data.data[:end]) != crc:
        raise DamagedBatch("a batch fails its checksum")
    return batches[:count]


def _drop_transaction(batches: Table, fetch: int, producer: int, first_offset: int) -> None:
    """Empties a producer's batches from `first_offset` up to its next marker."""
    own = (batches["producer"] == producer) & (batches["fetch"] == fetch)
    rows = np.flatnonzero(own & (batches["last_offset"] >= first_offset))
    attributes = batches["attributes"][rows]
    before_marker = np.cumsum(attributes & CONTROL) == 0
    batches["count"][rows[before_marker & (attributes & TRANSACTIONAL != 0)]] = 0


def _records(data: Bytes, batches: Table, positions: Table) -> Records:
    """Finds the batches' records in `data`, and moves the `positions` past them."""
    claimed = int(batches["count"].sum())
    if claimed * scanning.MIN_RECORD_SIZE > data.size:
        raise DamagedBatch("a batch claims more records than it can hold")
    columns = list(np.empty((_COLUMNS, claimed), np.int64))
    keys, values, headers = (Slices(data, columns[at], columns[at + 1]) for at in (0, 2, 4))
    records = Records(keys, values, headers, *columns[6:])
    size = scanning.scan_records(batches, positions, records)
    if size == MALFORMED:
        raise DamagedBatch("a record is malformed")
    return records if size == claimed else records.take(slice(size))
