"""Reads the msgpack items of packed rows, for kernels. The bytes are msgspec's own, so nothing is checked."""

from streamnb.arrays.hashing import U64
from streamnb.arrays.jit import Bytes, float_bits, inlined, kernel, load_word, swap_bytes, wide

# An item's kind, and what its value is. Kernels compare kinds, so their order matters.
INTEGER = 0  # itself
FLOAT = 1  # its bits
UNSIGNED = 2  # its bits; from 2^63 on
TIMESTAMP = 3  # the bits of its seconds since 1970
BOOLEAN = 4  # 0 or 1
STRING = 5  # its size; its bytes are the last before the item's end
ITEM = 6  # the same, for a string in an array, whose path it shares
BINARY = 7  # the same
NOTHING = 8
MAP = 9  # how many entries
ARRAY = 10  # how many items

LONG_INTEGER = 73
"""The extension that holds the digits of an integer past 64 bits. It is read as a STRING."""

_TIMESTAMP_EXTENSION = 0xFF

# The tags of the longest headers, which any length may have. Four bytes of length follow.
BINARY_32, STRING_32, ARRAY_32, MAP_32 = 0xC6, 0xDB, 0xDD, 0xDF
HEADER_32_BYTES = 5
NIL = 0xC0


@inlined
def _big_endian(packed: Bytes, at: int, size: int) -> int:
    return wide(swap_bytes(load_word(packed, at)) >> U64(64 - 8 * size))


@inlined
def read_item(packed: Bytes, at: int) -> tuple[int, int, int]:
    """The kind and value of the msgpack item at `at`, and where it ends (a container's header only)."""
    tag = wide(packed[at])
    if 0xA0 <= tag < 0xC0:  # fixstr
        return STRING, tag - 0xA0, at + 1 + tag - 0xA0
    if tag == 0xCB:  # float 64
        return FLOAT, _big_endian(packed, at + 1, 8), at + 9
    if tag < 0x80 or tag >= 0xE0:  # fixint
        return INTEGER, tag if tag < 0x80 else tag - 256, at + 1
    if tag < 0xA0:  # fixmap, fixarray
        return MAP if tag < 0x90 else ARRAY, tag & 15, at + 1
    return _read_sized(packed, at + 1, tag)


@inlined
def _read_sized(packed: Bytes, at: int, tag: int) -> tuple[int, int, int]:
    """Continues `read_item` after a tag that does not hold the value or the length itself."""
    if 0xCC <= tag <= 0xD3:  # uint, int
        size = 1 << (tag & 3)
        value = _big_endian(packed, at, size)
        unused = 64 - 8 * size
        if tag >= 0xD0:
            return INTEGER, (value << unused) >> unused, at + size
        return INTEGER if value >= 0 else UNSIGNED, value, at + size
    if 0xD9 <= tag <= 0xDB or 0xC4 <= tag <= 0xC6:  # str, bin
        size = 1 << (tag - (0xD9 if tag >= 0xD9 else 0xC4))
        length = _big_endian(packed, at, size)
        return STRING if tag >= 0xD9 else BINARY, length, at + size + length
    if tag >= 0xDC:  # array, map
        size = 2 << (tag & 1)
        return ARRAY if tag < 0xDE else MAP, _big_endian(packed, at, size), at + size
    if tag <= 0xC3:  # nil, false, true
        return NOTHING if tag == NIL else BOOLEAN, tag & 1, at
    return _read_extension(packed, at, tag)


@inlined
def _read_extension(packed: Bytes, at: int, tag: int) -> tuple[int, int, int]:
    """Reads a timestamp or a long integer, and any other extension as NOTHING."""
    size = 0 if tag >= 0xD4 else 1 << (tag - 0xC7)
    length = _big_endian(packed, at, size) if size else 1 << (tag - 0xD4)
    body = at + size + 1
    end = body + length
    if packed[body - 1] == LONG_INTEGER:
        return STRING, length, end
    if packed[body - 1] != _TIMESTAMP_EXTENSION or length not in (4, 8, 12):
        return NOTHING, 0, end
    stamp = _big_endian(packed, body, min(length, 8))
    seconds = (stamp & (2**34 - 1)) + 1e-9 * ((stamp >> 34) & (2**30 - 1))
    if length == 12:
        seconds = _big_endian(packed, body + 4, 8) + 1e-9 * _big_endian(packed, body, 4)
    return TIMESTAMP, wide(float_bits(seconds)), end


@inlined
def is_extension(tag: int) -> bool:
    return 0xC7 <= tag <= 0xC9 or 0xD4 <= tag <= 0xD8


@kernel
def skip_items(packed: Bytes, at: int, items: int) -> int:
    """Where the next so many items end, with all that they hold."""
    while items:
        kind, value, at = read_item(packed, at)
        items += (2 * value if kind == MAP else value if kind == ARRAY else 0) - 1
    return at


@inlined
def write_header(packed: Bytes, to: int, tag: int, length: int) -> int:
    """Writes one of the longest headers, and returns where it ends."""
    packed[to] = tag
    for byte in range(4):
        packed[to + 1 + byte] = length >> (24 - 8 * byte) & 0xFF
    return to + HEADER_32_BYTES
