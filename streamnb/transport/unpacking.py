"""The fetches of one poll, as the broker sent them, to one `Records`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from crc32c import crc32c

from streamnb.errors import StreamnbError
from streamnb.jit import Bytes
from streamnb.samples.slices import Slices, as_bytes
from streamnb.transport import scanning
from streamnb.transport.compression import Decompressor
from streamnb.transport.records import Offsets, Records
from streamnb.transport.scanning import BATCH, CODEC, CONTROL, FETCH, MALFORMED, TRANSACTIONAL, Table

POLL_BUDGET = 16 * 2**20
"""Once a poll has decompressed this much, its other batches are left to be fetched again."""

_COLUMNS = 9
_ROW_SIZE = 8 * _COLUMNS
_EMPTY_RECORD = b"\x0c\x00\x00\x00\x01\x00\x00"


class Fetch(NamedTuple):
    partition: int
    offset: int
    batches: bytes
    aborted: Sequence[tuple[int, int]] = ()
    """The producer and first offset of each aborted transaction."""


class Fetched(NamedTuple):
    records: Records
    next_offsets: Offsets
    """For the partitions that moved on, which they also do over markers and aborted records."""
    epochs: dict[int, int]
    unreadable: dict[tuple[int, int], int]
    """A batch that cannot be decompressed becomes one empty record: its position, to the last offset."""


class Damaged(StreamnbError):
    """Fetched bytes are not valid record batches."""


class Unpacker:
    def __init__(self, max_batch_size: int) -> None:
        self._decompressor = Decompressor(max_batch_size)

    def unpack(self, fetches: Sequence[Fetch]) -> Fetched:
        data, positions = _joined(fetches)
        batches = _checked_batches(data, positions)
        for index, fetch in enumerate(fetches):
            for producer, first_offset in fetch.aborted:
                _drop_transaction(batches, index, producer, first_offset)
        unreadable: dict[tuple[int, int], int] = {}
        if (batches["attributes"] & CODEC).any():
            data, batches = self._decompressed(data, batches, fetches, unreadable)
        records = _records(data, batches, positions)
        moved = [row for row, fetch in zip(positions.tolist(), fetches, strict=True) if row[1] > fetch.offset]
        return Fetched(records, {row[0]: row[1] for row in moved}, {row[0]: row[2] for row in moved}, unreadable)

    def _decompressed(
        self, data: Bytes, batches: Table, fetches: Sequence[Fetch], unreadable: dict[tuple[int, int], int]
    ) -> tuple[Bytes, Table]:
        """As many of the batches as the budget allows, with their records in a new buffer."""
        source, plain, bounds, rows = data.data, bytearray(), [0], 0
        for index, (start, end, count, attributes) in enumerate(
            batches[["start", "end", "count", "attributes"]].tolist()
        ):
            body = self._body(source[start:end], count, attributes & CODEC)
            if body is None:
                batch = batches[index]
                unreadable[_stand_in(batch, fetches[batch["fetch"]])] = int(batch["last_offset"])
            plain += _EMPTY_RECORD if body is None else body
            bounds.append(len(plain))
            rows += count
            if len(plain) + rows * _ROW_SIZE > POLL_BUDGET:
                break
        batches = batches[: len(bounds) - 1]
        batches["start"], batches["end"] = bounds[:-1], bounds[1:]
        return as_bytes(plain), batches

    def _body(self, payload: memoryview, count: int, codec: int) -> memoryview | None:
        if count == 0 or codec == 0:
            return payload
        if count * _ROW_SIZE > self._decompressor.limit:
            return None
        return self._decompressor.decompress(codec, payload)


def _joined(fetches: Sequence[Fetch]) -> tuple[Bytes, Table]:
    rows, end = [], 0
    for fetch in fetches:
        end += len(fetch.batches)
        rows.append((fetch.partition, fetch.offset, -1, end))
    return as_bytes(bytearray().join([fetch.batches for fetch in fetches])), np.array(rows, FETCH)


def _checked_batches(data: Bytes, positions: Table) -> Table:
    batches = np.empty(data.size // scanning.HEADER_SIZE, BATCH)
    count, end, crc = scanning.scan_batches(data, positions, batches)
    if count == MALFORMED:
        raise Damaged("a batch is malformed, or in a format from before Kafka 0.11")
    if crc32c(data.data[:end]) != crc:
        raise Damaged("a batch fails its checksum")
    return batches[:count]


def _drop_transaction(batches: Table, fetch: int, producer: int, first_offset: int) -> None:
    """Empties a producer's batches from `first_offset` up to its next marker."""
    own = (batches["producer"] == producer) & (batches["fetch"] == fetch)
    rows = np.flatnonzero(own & (batches["last_offset"] >= first_offset))
    attributes = batches["attributes"][rows]
    before_marker = np.cumsum(attributes & CONTROL) == 0
    batches["count"][rows[before_marker & (attributes & TRANSACTIONAL != 0)]] = 0


def _stand_in(batch: Table, fetch: Fetch) -> tuple[int, int]:
    offset = max(int(batch["base_offset"]), fetch.offset)
    batch["base_offset"], batch["count"] = offset, offset <= batch["last_offset"]
    return fetch.partition, offset


def _records(data: Bytes, batches: Table, positions: Table) -> Records:
    claimed = int(batches["count"].sum())
    if claimed * scanning.MIN_RECORD_SIZE > data.size:
        raise Damaged("a batch claims more records than it can hold")
    columns = list(np.empty((_COLUMNS, claimed), np.int64))
    keys, values, headers = (Slices(data, columns[at], columns[at + 1]) for at in (0, 2, 4))
    records = Records(keys, values, headers, *columns[6:])
    size = scanning.scan_records(batches, positions, records)
    if size == MALFORMED:
        raise Damaged("a record is malformed")
    return records if size == claimed else records.take(slice(size))
