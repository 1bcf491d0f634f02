"""The values that a batch holds at one path, such as its labels or ids: as hashes, Python objects or JSON."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from streamnb.arrays.hashing import GOLDEN, ONE, U64, HashIndex, hash_bytes, mix
from streamnb.arrays.jit import Bytes, Hashes, Int32s, bits_float, copy_bytes, inlined, kernel
from streamnb.arrays.numerals import is_digit
from streamnb.arrays.slices import NULL, Slices
from streamnb.samples.flatten import Leaves
from streamnb.samples.packed_items import FLOAT, INTEGER, STRING

Meaning = TypeVar("Meaning")

ABSENT = U64(0)
_ARRAY_HEADER = 5
_NIL = 0xC0

_decode = msgspec.msgpack.Decoder(ext_hook=lambda _code, _data: None).decode
_encode_lines = msgspec.json.Encoder().encode_lines


class Capture(NamedTuple):
    """What each row holds at one path."""

    packed: Bytes
    leaves: Leaves
    found: Int32s  # [rows] a leaf, or -1

    def hashes(self) -> Hashes:
        """Equal for 7, 7.0 and "7"; ABSENT for a row with no value."""
        hashes = np.empty(self.found.size, np.uint64)
        _hash_values(*self, hashes)
        return hashes

    def distinct(self, interpret: Callable[[Any], Meaning]) -> tuple[Int32s, list[Meaning]]:
        """Interprets each distinct value once. Returns each row's index into the results."""
        codes, firsts = HashIndex().number(self.hashes())
        return codes, [interpret(value) for value in self._values(self.found[firsts])]

    def values(self) -> list[Any]:
        return self._values(self.found)

    def json(self) -> Slices:
        """Each row's value as JSON text, or NULL."""
        values = Slices.lines(_encode_lines(self.values()))
        values.lengths[self.found < 0] = NULL
        return values

    def _values(self, leaves: Int32s) -> list[Any]:
        array = np.empty(_ARRAY_HEADER + leaves.size + self.packed.size, np.uint8)
        values: list[Any] = _decode(array.data[: _gather(self.packed, self.leaves, leaves, array)])
        return values


@inlined
def _whole_number(packed: Bytes, start: int, end: int) -> int:
    """The number that plain digits spell, or else -1."""
    if not 0 < end - start <= 18 or (packed[start] == ord("0") and end - start > 1):
        return -1
    number = 0
    for at in range(start, end):
        if not is_digit(packed[at]):
            return -1
        number = 10 * number + packed[at] - ord("0")
    return number


@kernel
def _hash_values(packed: Bytes, leaves: Leaves, found: Int32s, hashes: Hashes) -> None:
    for row in range(found.size):
        leaf = found[row]
        hashes[row] = ABSENT
        if leaf < 0:
            continue
        kind = leaves.kinds[leaf]
        whole = leaves.values[leaf]
        start = leaves.starts[leaf]
        end = leaves.ends[leaf]
        is_whole = kind == INTEGER
        if kind == FLOAT:
            number = bits_float(U64(whole))
            if np.isnan(number):
                continue
            is_whole = abs(number) < 2.0**63 and number == np.floor(number)
            whole = int(number) if is_whole else 0
        elif kind == STRING:
            if whole == 0:
                continue
            whole = _whole_number(packed, end - whole, end)
            is_whole = whole >= 0
        value = mix(U64(whole) + GOLDEN) if is_whole else hash_bytes(packed, start, end - start, GOLDEN)
        hashes[row] = max(value, ONE)


@kernel
def _gather(packed: Bytes, leaves: Leaves, wanted: Int32s, array: Bytes) -> int:
    """Writes the wanted leaves as one msgpack array, and returns its size."""
    array[0] = 0xDD
    for byte in range(4):
        array[1 + byte] = wanted.size >> (24 - 8 * byte) & 0xFF
    to = _ARRAY_HEADER
    for leaf in wanted:
        if leaf < 0:
            array[to] = _NIL
            to = to + 1
        else:
            to = copy_bytes(array, to, packed, leaves.starts[leaf], leaves.ends[leaf] - leaves.starts[leaf])
    return to
