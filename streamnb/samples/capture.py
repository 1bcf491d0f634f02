"""The values that a batch holds at one path, such as its labels or ids: as hashes, Python objects or JSON."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from streamnb.arrays.hashing import GOLDEN, ONE, U64, HashIndex, hash_bytes, mix
from streamnb.arrays.jit import Bytes, Floats, Hashes, Int32s, Ints, bits_float, copy_bytes, inlined, kernel, wide
from streamnb.arrays.numerals import is_digit, write_integer
from streamnb.arrays.slices import NULL, Slices
from streamnb.samples.flatten import Leaves
from streamnb.samples.packed import unpack
from streamnb.samples.packed_items import (
    ARRAY_32,
    FLOAT,
    HEADER_32_BYTES,
    INTEGER,
    NIL,
    NOTHING,
    STRING,
    TIMESTAMP,
    UNSIGNED,
    is_extension,
    write_header,
)
from streamnb.samples.times import time_of
from streamnb.samples.tokenizer.splitting import trimmed

Meaning = TypeVar("Meaning")

ABSENT = U64(0)
"""The hash of no value. No value has it."""

_UNWRITTEN = -2
"""In place of a length: the value is left to msgspec."""

_LONGEST_INTEGER = len(str(-(2**63)))

_encode_lines = msgspec.json.Encoder().encode_lines


class Capture(NamedTuple):
    """What each row holds at one path."""

    packed: Bytes
    leaves: Leaves
    found: Int32s  # [rows] a leaf, or -1

    def hashes(self) -> Hashes:
        """Hashes each row's value, alike for 7, 7.0 and "7". A row with none gets ABSENT."""
        hashes = np.empty(self.found.size, np.uint64)
        _hash_values(self.packed, self.leaves, self.found, hashes)
        return hashes

    def distinct(self, interpret: Callable[[Any], Meaning]) -> tuple[Int32s, list[Meaning]]:
        """Interprets each distinct value once. Returns each row's index into the results."""
        codes, firsts = HashIndex().number(self.hashes())
        return codes, [interpret(value) for value in self._values(self.found[firsts])]

    def values(self) -> list[Any]:
        """Each row's value as Python objects, or None."""
        return self._values(self.found)

    def kinds(self) -> Bytes:
        """The kind of each row's value, as in `packed_items`."""
        return np.where(self.found < 0, np.uint8(NOTHING), self.leaves.kinds[self.found])

    def times(self) -> Floats:
        """Each row's value in milliseconds since 1970: NaN if it is missing, and infinity if it is no time."""
        times = np.empty(self.found.size)
        _read_times(self.packed, self.leaves, self.found, times)
        return times

    def json(self) -> Slices:
        """Each row's value as JSON text, or NULL. A kernel writes integers and plain strings, and msgspec the rest."""
        rows = self.found.size
        text = np.empty(self.packed.size + _LONGEST_INTEGER * rows, np.uint8)
        starts = np.empty(rows, np.int64)
        lengths = np.empty(rows, np.int64)
        end, unwritten = _write_json(self.packed, self.leaves, self.found, text, starts, lengths)
        if not unwritten:
            return Slices(text[:end], starts, lengths)
        others = lengths == _UNWRITTEN
        encoded = Slices.lines(_encode_lines(self._values(self.found[others])))
        starts[others] = end + encoded.starts
        lengths[others] = encoded.lengths
        return Slices(np.concatenate((text[:end], encoded.data)), starts, lengths)

    def _values(self, wanted: Int32s) -> list[Any]:
        """Decodes the wanted leaves in one call. The leaf -1 gives None."""
        array = np.empty(HEADER_32_BYTES + wanted.size + self.packed.size, np.uint8)
        size = _gather(self.packed, self.leaves, wanted, array)
        values: list[Any] = unpack(array.data[:size])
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
    """Fills `hashes` [rows] from the leaves `found` [rows]: a whole number by its value, the rest by their bytes."""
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
        if kind in (FLOAT, TIMESTAMP):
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
def _read_times(packed: Bytes, leaves: Leaves, found: Int32s, times: Floats) -> None:
    """Fills `times` [rows] from the leaves `found` [rows]."""
    for row in range(found.size):
        leaf = found[row]
        times[row] = np.nan
        if leaf < 0:
            continue
        kind = wide(leaves.kinds[leaf])
        value = leaves.values[leaf]
        end = wide(leaves.ends[leaf])
        start, end = trimmed(packed, end - value * (kind == STRING), end)
        is_missing = (kind == STRING and start == end) or (kind == FLOAT and not np.isfinite(bits_float(U64(value))))
        if not is_missing:
            time = time_of(packed, kind, value, start, end)
            times[row] = np.inf if np.isnan(time) else time


@kernel
def _gather(packed: Bytes, leaves: Leaves, wanted: Int32s, array: Bytes) -> int:
    """Writes the `wanted` [count] leaves into `array` as one msgpack array, and returns its size in bytes."""
    to = write_header(array, 0, ARRAY_32, wanted.size)
    for leaf in wanted:
        if leaf < 0:
            array[to] = NIL
            to += 1
        else:
            to = copy_bytes(array, to, packed, leaves.starts[leaf], leaves.ends[leaf] - leaves.starts[leaf])
    return to


@kernel
def _write_json(
    packed: Bytes, leaves: Leaves, found: Int32s, text: Bytes, starts: Ints, lengths: Ints
) -> tuple[int, int]:
    """Writes into `text` those of the leaves `found` [rows] that are integers, or strings that need no escaping.

    Fills `starts` and `lengths` [rows]. Returns the size of the text, and how many rows it left _UNWRITTEN.
    """
    to = 0
    unwritten = 0
    for row in range(found.size):
        starts[row] = to
        lengths[row] = NULL
        if found[row] < 0:
            continue
        leaf = np.uint32(found[row])
        kind = leaves.kinds[leaf]
        value = leaves.values[leaf]
        end = wide(leaves.ends[leaf])
        is_signed = kind == INTEGER
        if is_signed or kind == UNSIGNED:
            to = write_integer(text, to, value, is_signed)
        elif (
            kind == STRING
            and not is_extension(packed[leaves.starts[leaf]])
            and not _needs_escaping(packed, end - value, end)
        ):
            text[to] = ord('"')
            to = copy_bytes(text, to + 1, packed, end - value, value)
            text[to] = ord('"')
            to += 1
        else:
            lengths[row] = _UNWRITTEN
            unwritten += 1
            continue
        lengths[row] = to - starts[row]
    return to, unwritten


@inlined
def _needs_escaping(packed: Bytes, start: int, end: int) -> bool:
    """Whether the bytes hold a control character, a quote or a backslash."""
    found = False
    for at in range(start, end):
        byte = packed[U64(at)]
        found |= (byte < ord(" ")) | (byte == ord('"')) | (byte == ord("\\"))
    return found
