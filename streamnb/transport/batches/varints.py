"""The zigzag varints and length-prefixed fields that Kafka's records are made of, for kernels.

A read that would pass `end` returns the position `end + 1`, and so does every read from there.
A caller can therefore read a whole record and check its position once.
"""

import numpy as np

from streamnb.arrays.jit import Bytes, inlined
from streamnb.arrays.slices import NULL

MAX_VARINT = 5
"""The bytes that a length or a count can take."""


@inlined
def read_varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The number at `at`, and the position after it."""
    zigzag = 0
    shift = 0
    while at < end and shift < 64:
        byte = int(np.int64(data[at]))
        zigzag |= (byte & 0x7F) << shift
        at += 1
        shift += 7
        if byte < 0x80:
            return (zigzag >> 1 & 0x7FFF_FFFF_FFFF_FFFF) ^ -(zigzag & 1), at
    return 0, end + 1


@inlined
def read_field(data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """The start and length of the field at `at`, and the position after it."""
    length, start = read_varint(data, at, end)
    if length < NULL or length > end - start:
        return 0, 0, end + 1
    return start, length, start + max(length, 0)


@inlined
def varint_size(number: int) -> int:
    """The bytes that `write_varint` takes for a number."""
    size = 1
    while number >= 64:
        number >>= 7
        size += 1
    return size


@inlined
def write_varint(data: Bytes, at: int, number: int) -> int:
    """Writes a number of -1 or more, and returns the position after it."""
    zigzag = (number << 1) ^ (number >> 63)
    while zigzag >= 0x80:
        data[at] = zigzag & 0x7F | 0x80
        zigzag >>= 7
        at += 1
    data[at] = zigzag
    return at + 1
