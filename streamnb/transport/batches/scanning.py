"""The kernels that walk fetched record batches. They check every length against the buffer.

A batch is a 61-byte header and its records. The header's first 21 bytes (base offset, length,
leader epoch, magic, CRC) are outside the CRC, which covers the rest of the batch.

A sender may put one record in each batch, and a call into the CRC library for each would then cost
more than all other work. So `scan_batches` overwrites those 21 bytes, once read, such that the CRC
of the whole buffer equals the last batch's exactly when every batch's is right. Feeding a CRC register
its own value clears it, zeros leave it clear, and `_RESTART` takes it from there to its first value.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamnb.arrays.jit import Bytes, inlined, kernel, load_word, swap_bytes
from streamnb.transport.batches.varints import read_field, read_varint
from streamnb.transport.records import Records

Table = NDArray[Any]


def _table(fields: str) -> np.dtype[Any]:
    return np.dtype([(name, np.int64) for name in fields.split()], align=True)


FETCH = _table("partition offset epoch end")
"""One partition's part of the buffer, up to `end`, and the reader's position in that partition."""

BATCH = _table("fetch start end count base_offset last_offset timestamp attributes producer epoch")
"""`start` and `end` enclose the records. `fetch` is a row of the table of fetches."""

HEADER_SIZE = 61
UNCHECKED_SIZE = 21
LENGTH_END = 12
"""A batch's length counts the bytes from here on."""

MAGIC = 2
MIN_RECORD_SIZE = 7
CODEC = 0x07
APPEND_TIME = 0x08
TRANSACTIONAL = 0x10
CONTROL = 0x20
MALFORMED = -1
_RESTART = 0x641F6454


@kernel
def scan_batches(data: Bytes, fetches: Table, batches: Table) -> tuple[int, int, int]:
    """Fills `batches` from the headers in `data`, leaving out any batch that is cut off.

    `fetches` has a FETCH row for each partition, and `batches` a BATCH row for every 61 bytes. Returns the number
    of batches or MALFORMED, where the last one ends, and the CRC due for `data` up to there.
    """
    found = 0
    checked = 0
    crc = 0
    at = 0
    for fetch in range(fetches.size):
        end = fetches[fetch]["end"]
        while end - at >= HEADER_SIZE:
            after = at + LENGTH_END + _number(data, at + 8, 4)
            if data[at + 16] != MAGIC or after < at + HEADER_SIZE:
                return MALFORMED, 0, 0
            if after > end:
                break
            batch = batches[found]
            attributes = _number(data, at + 21, 2)
            batch["fetch"] = fetch
            batch["start"] = at + HEADER_SIZE
            batch["end"] = after
            batch["base_offset"] = _number(data, at, 8)
            batch["last_offset"] = batch["base_offset"] + _number(data, at + 23, 4)
            batch["epoch"] = _number(data, at + 12, 4)
            batch["attributes"] = attributes
            batch["timestamp"] = _number(data, at + (35 if attributes & APPEND_TIME else 27), 8)
            batch["producer"] = _number(data, at + 43, 8)
            batch["count"] = 0 if attributes & CONTROL else _number(data, at + 57, 4) & 0xFFFF_FFFF
            previous = crc
            crc = _number(data, at + 17, 4) & 0xFFFF_FFFF
            _chain(data, checked, at + UNCHECKED_SIZE, previous)
            found += 1
            checked = after
            at = after
        at = end
    return found, checked, crc


@inlined
def _number(data: Bytes, at: int, size: int) -> int:
    """Reads a signed big-endian number, which must end at least eight bytes into `data`."""
    spare = 64 - 8 * size
    return int(np.int64(swap_bytes(load_word(data, at + size - 8)))) << spare >> spare


@inlined
def _chain(data: Bytes, start: int, end: int, crc: int) -> None:
    """Fills the gap after a batch that should have this CRC."""
    for at in range(start, end):
        data[at] = 0
    for byte in range(4):
        data[start + byte] = ~crc >> 8 * byte & 0xFF
        data[end - 4 + byte] = _RESTART >> 8 * byte & 0xFF


@kernel
def scan_records(batches: Table, fetches: Table, records: Records) -> int:
    """Fills `records`, whose slices share the batches' buffer, and moves the fetches' positions on.

    `records` has a row for each record that the batches claim. Returns the rows used, or MALFORMED.
    """
    data = records.values.data
    row = 0
    for index in range(batches.size):
        batch = batches[index]
        fetch = fetches[batch["fetch"]]
        at = batch["start"]
        for _ in range(batch["count"]):
            start, length, end = read_field(data, at, batch["end"])
            if length <= 0:
                return MALFORMED
            delay, at = read_varint(data, start + 1, end)
            step, at = read_varint(data, at, end)
            records.keys.starts[row], records.keys.lengths[row], at = read_field(data, at, end)
            records.values.starts[row], records.values.lengths[row], headers = read_field(data, at, end)
            count, at = read_varint(data, headers, end)
            records.headers.starts[row] = headers
            records.headers.lengths[row] = end - headers if count else 0
            while count > 0 and at < end:
                _, _, at = read_field(data, at, end)  # A header's name.
                _, _, at = read_field(data, at, end)  # Its value.
                count -= 1
            if count != 0 or at != end:
                return MALFORMED
            records.partitions[row] = fetch["partition"]
            records.offsets[row] = batch["base_offset"] + step
            records.timestamps[row] = batch["timestamp"] + (0 if batch["attributes"] & APPEND_TIME else delay)
            if records.offsets[row] >= fetch["offset"]:
                row += 1
        if batch["last_offset"] >= fetch["offset"]:
            fetch["offset"] = batch["last_offset"] + 1
            fetch["epoch"] = batch["epoch"]
    return row


@kernel
def find_stretch(body: Bytes, first_step: int, max_bytes: int, row_bytes: int) -> tuple[int, int, int, int]:
    """Finds the records of a batch's `body` from the offset `first_step` past its base, until they fill `max_bytes`.

    Each counts `row_bytes` beside its own. Returns their start, their end, their number or MALFORMED, and the last
    one's step.
    """
    first = 0
    at = 0
    count = 0
    step = 0
    while at < body.size and at - first + count * row_bytes < max_bytes:
        start, length, at = read_field(body, at, body.size)
        if length <= 0:
            return 0, 0, MALFORMED, 0
        _, after_delay = read_varint(body, start + 1, at)
        step, _ = read_varint(body, after_delay, at)
        if step < first_step:
            first = at
        else:
            count += 1
    return first, at, count, step
