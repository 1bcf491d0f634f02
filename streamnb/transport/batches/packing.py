"""Messages to finished record batches."""

import struct
from typing import NamedTuple

import numpy as np
from crc32c import crc32c

from streamnb.arrays.jit import Bytes, Ints, copy_bytes, inlined, kernel
from streamnb.arrays.slices import NULL, Slices
from streamnb.transport.batches.scanning import HEADER_SIZE, LENGTH_END, MAGIC, TRANSACTIONAL, UNCHECKED_SIZE
from streamnb.transport.batches.varints import MAX_VARINT, varint_size, write_varint
from streamnb.transport.records import Messages

ANY_PARTITION = -1
RECORD_OVERHEAD = 3 + 4 * MAX_VARINT
"""At most this much surrounds a record's key, value and headers."""

_UNCHECKED = struct.Struct(">qiibI")
"""Base offset, length, leader epoch, magic and CRC."""

_CHECKED = struct.Struct(">hiqqqhii")
"""Attributes, last offset delta, first and latest timestamp, producer, epoch, sequence and number of records."""

_NO_EPOCH = -1
_PARTITION, _SIZE, _START, _END = range(4)


class RecordBatch(NamedTuple):
    """A batch of `size` records for one partition, in Kafka's format but for its header."""

    partition: int
    size: int
    data: memoryview
    """Room for the header, then the records."""

    def seal(self, timestamp: int, producer: int, epoch: int, sequence: int, transactional: bool) -> None:
        """Writes the header. It can be written again, when a resend takes a new sequence number."""
        attributes = TRANSACTIONAL if transactional else 0
        last_step = self.size - 1
        _CHECKED.pack_into(
            self.data, UNCHECKED_SIZE, attributes, last_step, timestamp, timestamp, producer, epoch, sequence, self.size
        )
        crc = crc32c(self.data[UNCHECKED_SIZE:])
        _UNCHECKED.pack_into(self.data, 0, 0, len(self.data) - LENGTH_END, _NO_EPOCH, MAGIC, crc)


def partitions_of(keys: Slices, count: int) -> Ints:
    """The partition that Java's producer gives each key, or ANY_PARTITION for a null one."""
    partitions = np.empty(keys.size, np.int64)
    _partition(keys, count, partitions)
    return partitions


def pack(messages: Messages, partitions: Ints, max_size: int) -> list[RecordBatch]:
    """Batches of up to `max_size` bytes, each of one partition's messages in their order."""
    size = int(messages.sizes().sum()) + RECORD_OVERHEAD * messages.size
    # Two neighbouring batches of a partition hold more than one can.
    most = min(messages.size, int(partitions.max(initial=0)) + 2 + 2 * size // (max_size - HEADER_SIZE))
    data = np.empty(size + HEADER_SIZE * most, np.uint8)
    table = np.empty((most, 4), np.int64)
    order = partitions.astype(np.int16).argsort(kind="stable")  # For 16 bits this is a radix sort.
    count = _write_batches(*messages.parts(), order, partitions, max_size, data, table)
    return [
        RecordBatch(partition, rows, data.data[start:end]) for partition, rows, start, end in table[:count].tolist()
    ]


@kernel
def _partition(keys: Slices, count: int, partitions: Ints) -> None:
    """Fills `partitions` (n,) from the Murmur2 hash, with Kafka's seed, of each of n keys."""
    factor = 0x5BD1E995
    low = 0xFFFF_FFFF
    for row in range(partitions.size):
        start = keys.starts[row]
        length = keys.lengths[row]
        state = 0x9747B28C ^ length
        word = 0
        for index in range(length):
            word |= int(np.int64(keys.data[start + index])) << 8 * (index & 3)
            if index & 3 == 3:
                word = word * factor & low
                state = (state * factor ^ (word ^ word >> 24) * factor) & low
                word = 0
        if length & 3:
            state = (state ^ word) * factor & low
        state = (state ^ state >> 13) * factor & low
        partitions[row] = ANY_PARTITION if length == NULL else ((state ^ state >> 15) & 0x7FFF_FFFF) % count


@kernel
def _write_batches(
    values: Slices,
    keys: Slices,
    headers: Slices,
    order: Ints,
    partitions: Ints,
    max_size: int,
    data: Bytes,
    table: Ints,
) -> int:
    """Writes n messages to `data` as batches, and returns the number of those.

    `partitions` (n,) has each message's partition, and `order` (n,) sorts by it. Each batch's partition, size,
    start and end go to a row of `table` (at least that number, 4).
    """
    batches = 0
    partition = 0
    rows = 0
    start = 0
    at = 0
    for row in order:
        key = keys.lengths[row]
        value = values.lengths[row]
        header = headers.lengths[row]
        size = varint_size(key) + max(key, 0) + varint_size(value) + max(value, 0) + max(header, 1)
        if batches == 0 or partitions[row] != partition or at - start + size + 2 + 2 * MAX_VARINT > max_size:
            batches += 1
            partition = partitions[row]
            rows = 0
            start = at
            at += HEADER_SIZE
            table[batches - 1, _PARTITION] = partition
            table[batches - 1, _START] = start
        at = write_varint(data, at, 2 + varint_size(rows) + size)
        data[at] = 0  # No attributes.
        data[at + 1] = 0  # The batch's own timestamp.
        at = write_varint(data, at + 2, rows)
        at = _write_field(data, at, keys, row)
        at = _write_field(data, at, values, row)
        if header > 0:
            at = copy_bytes(data, at, headers.data, headers.starts[row], header)
        else:
            data[at] = 0
            at += 1
        rows += 1
        table[batches - 1, _SIZE] = rows
        table[batches - 1, _END] = at
    return batches


@inlined
def _write_field(data: Bytes, at: int, slices: Slices, row: int) -> int:
    length = slices.lengths[row]
    at = write_varint(data, at, length)
    return copy_bytes(data, at, slices.data, slices.starts[row], length) if length > 0 else at
