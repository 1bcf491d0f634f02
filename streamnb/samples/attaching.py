"""Makes the parts of Kafka's records that the settings name, such as `$key`, members of their packed rows.

They come last, and so count before a member of the same name, by which a file or a dict can stand in for a record.
"""

from collections.abc import Mapping

import numpy as np

from streamnb.arrays.jit import Bytes, copy_bytes, kernel
from streamnb.arrays.slices import Slices, as_bytes
from streamnb.arrays.texts import is_utf8
from streamnb.samples.packed import PADDING, PackedRows, as_msgpack
from streamnb.samples.packed_items import (
    ARRAY_32,
    BINARY_32,
    HEADER_32_BYTES,
    MAP_32,
    STRING_32,
    read_item,
    skip_items,
    write_header,
)


def attach(packed: PackedRows, parts: Mapping[str, Slices]) -> None:
    """Adds each part to the rows that have it. Every row must be an object, or nil."""
    for name, values in parts.items():
        key = as_bytes(as_msgpack(name))
        values = values.take(slice(packed.size))
        added = (2 * HEADER_32_BYTES + key.size + 1) * packed.size + int(values.lengths.sum())
        room = np.empty(HEADER_32_BYTES + packed.data.size + added, np.uint8)
        end = _attach(packed.data, key, values, room)
        packed.data = room[: end + len(PADDING)]


@kernel
def _attach(packed: Bytes, key: Bytes, values: Slices, out: Bytes) -> int:
    """Copies the rows to `out` as one array, each with the member `key` if it has a value. Returns where they end."""
    to = write_header(out, 0, ARRAY_32, values.starts.size)
    at = 0
    rows_left = 0
    for row in range(values.starts.size):
        while rows_left == 0:
            _, rows_left, at = read_item(packed, at)
        rows_left -= 1
        _, members, first = read_item(packed, at)
        at = skip_items(packed, first, 2 * members)
        start = values.starts[row]
        length = values.lengths[row]
        to = write_header(out, to, MAP_32, members + (length > 0))
        to = copy_bytes(out, to, packed, first, at - first)
        if length > 0:
            to = copy_bytes(out, to, key, 0, key.size)
            to = write_header(out, to, STRING_32 if is_utf8(values.data, start, start + length) else BINARY_32, length)
            to = copy_bytes(out, to, values.data, start, length)
    return to
