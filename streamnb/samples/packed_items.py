"""Reads the msgpack items of packed rows, for kernels. The bytes are msgspec's own, so nothing is checked."""

from streamnb.arrays.hashing import U64
from streamnb.arrays.jit import Bytes, float_bits, inlined, load_word, swap_bytes, wide

# An item's kind, and what its value is. Kernels compare kinds, so their order matters.
INTEGER = 0  # itself
FLOAT = 1  # its bits
UNSIGNED = 2  # its bits; from 2^63 on
BOOLEAN = 3  # 0 or 1
STRING = 4  # its size; its bytes are the last before the item's end
ITEM = 5  # the same, for a string in an array, whose path it shares
BINARY = 6  # the same
NOTHING = 7
MAP = 8  # how many entries
ARRAY = 9  # how many items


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
        return NOTHING if tag == 0xC0 else BOOLEAN, tag & 1, at
    return _read_extension(packed, at, tag)


@inlined
def _read_extension(packed: Bytes, at: int, tag: int) -> tuple[int, int, int]:
    """Reads a timestamp as a FLOAT of seconds, and any other extension as NOTHING."""
    size = 0 if tag >= 0xD4 else 1 << (tag - 0xC7)
    length = _big_endian(packed, at, size) if size else 1 << (tag - 0xD4)
    body = at + size + 1
    end = body + length
    if packed[body - 1] != 0xFF or (length != 4 and length != 8):
        return NOTHING, 0, end
    stamp = _big_endian(packed, body, length)
    seconds = (stamp & (2**34 - 1)) + 1e-9 * ((stamp >> 34) & (2**30 - 1))
    return FLOAT, wide(float_bits(seconds)), end
