"""64-bit hashes, which stand for fields, tokens, keys and samples; and the tables that find them.

Snapshots hold them, so a change to any of these functions is a change of the snapshot format.
Anyone can compute them, so a hash table scatters them by a secret of its own, which no snapshot holds.
"""

import secrets

import numpy as np

from streamnb.arrays.growing import grown, lasting
from streamnb.arrays.jit import Bytes, Hashes, Int32s, Ints, inlined, kernel, load_word
from streamnb.arrays.slices import Slices

U64 = np.uint64
ONE = U64(1)
GOLDEN = U64(0x9E3779B97F4A7C15)
"""2^64 over the golden ratio: its multiples are evenly spread."""

_ODD = U64(0xD6E8FEB86659FD93)
_LOW_BITS = U64(0x0101010101010101)
_HIGH_BITS = U64(0x8080808080808080)

EMPTY = -1
_OUT_OF_ROOM = -1
_CACHED_SLOTS = 2**16
"""Up to this size a table is kept sparser, since collisions then cost more than cache misses do."""

_SECRET = secrets.randbits(31)


@inlined
def mix(word: U64) -> U64:
    """Scrambles a word one-to-one, so tokens of up to seven bytes never collide within a field."""
    word = (word ^ (word >> U64(32))) * _ODD
    word = (word ^ (word >> U64(32))) * GOLDEN
    return word ^ (word >> U64(32))


@inlined
def hash_bytes(data: Bytes, start: int, size: int, seed: U64) -> U64:
    """Hashes `size` bytes from `data[start]` on. Reads up to eight bytes past them."""
    state = seed + U64(size) * GOLDEN
    while size >= 8:
        state = (state ^ load_word(data, start)) * _ODD
        state ^= state >> U64(29)
        start += 8
        size -= 8
    tail = load_word(data, start) & ((ONE << U64(8 * size)) - ONE)
    return mix(state ^ tail)


@inlined
def hash_spelling(text: Bytes, start: int, seed: U64) -> U64:
    """Hashes up to the next zero byte, and reads up to eight bytes past it."""
    while True:
        word = load_word(text, start)
        zeros = (word - _LOW_BITS) & ~word & _HIGH_BITS  # Its lowest set bit is in the first zero byte.
        if zeros:
            before_zero = (zeros ^ (zeros - ONE)) >> U64(8)
            return mix(seed ^ (word & before_zero))
        seed = mix(seed ^ word)
        start += 8


@inlined
def first_slot(slots: Int32s, wanted: U64) -> U64:
    """Where the search for a hash starts: by the top bits of its product with the table's secret odd number."""
    room = U64(slots.size - 1)
    factor = U64(slots[room]) * GOLDEN | ONE
    return (wanted * factor >> U64(32)) * room >> U64(32)


@inlined
def next_slot(slots: Int32s, slot: U64) -> U64:
    """The slot to try next. It wraps around before the secret."""
    return slot + ONE if slot + U64(2) < U64(slots.size) else U64(0)


@inlined
def find_slot(slots: Int32s, hashes: Hashes, wanted: U64) -> U64:
    """The slot that holds the index of `wanted` in `hashes`, or else the EMPTY slot where it belongs."""
    slot = first_slot(slots, wanted)
    while slots[slot] != EMPTY and hashes[np.uint32(slots[slot])] != wanted:
        slot = next_slot(slots, slot)
    return slot


def empty_slots(entries: int) -> Int32s:
    """Makes a hash table for `entries`, whose last item is its secret. At most half full, it keeps probes short."""
    room = max(2 * entries, min(8 * entries, _CACHED_SLOTS), 8)
    slots: Int32s = lasting(room + 1, np.int32)
    slots.fill(EMPTY)
    slots[-1] = _SECRET
    return slots


def slots_for(hashes: Hashes, room: int = 0) -> Int32s:
    """Makes a hash table of the positions in `hashes`, with space for `room` entries in all."""
    slots = empty_slots(max(room, hashes.size))
    _index(hashes, slots)
    return slots


@kernel
def _index(hashes: Hashes, slots: Int32s) -> None:
    """Enters the position of each of `hashes` [entries] in the table `slots`."""
    for position in range(hashes.size):
        slots[find_slot(slots, hashes, hashes[position])] = position


class HashIndex:
    """Numbers hashes in the order in which they first appear."""

    def __init__(self, hashes: Hashes | None = None) -> None:
        self.size = 0 if hashes is None else hashes.size
        self._hashes = np.empty(32, np.uint64) if hashes is None else hashes
        self._slots = slots_for(self._hashes[: self.size], self._hashes.size)

    @property
    def hashes(self) -> Hashes:
        return self._hashes[: self.size]

    def find(self, wanted: Hashes) -> Int32s:
        """Each hash's number, or EMPTY."""
        numbers = np.empty(wanted.size, np.int32)
        _find(self._slots, self._hashes, wanted, numbers)
        return numbers

    def number(self, wanted: Hashes) -> tuple[Int32s, Ints]:
        """Adds the hashes that are new. Returns each hash's number, and where in `wanted` the new ones first appear."""
        numbers = np.empty(wanted.size, np.int32)
        firsts = np.empty(wanted.size, np.int64)
        while True:
            size = _number(self._slots, self._hashes, self.size, wanted, numbers, firsts)
            if size != _OUT_OF_ROOM:
                break
            room = min(self.size + wanted.size, 16 * max(self._hashes.size, 256))  # Most hashes may be repeats.
            self._hashes = grown(self._hashes, max(room, self._hashes.size + 1))
            self._slots = slots_for(self.hashes, self._hashes.size)
        new = size - self.size
        self.size = size
        return numbers, firsts[:new]


@kernel
def _number(slots: Int32s, hashes: Hashes, size: int, wanted: Hashes, numbers: Int32s, firsts: Ints) -> int:
    """Adds `wanted` [rows] to the first `size` of `hashes`, and returns the new size, or _OUT_OF_ROOM.

    Fills `numbers` [rows], and `firsts` [new hashes] with the row in which each first appears.
    """
    known = size
    for row in range(wanted.size):
        slot = find_slot(slots, hashes, wanted[row])
        if slots[slot] == EMPTY:
            if size == hashes.size:
                return _OUT_OF_ROOM
            slots[slot] = size
            hashes[size] = wanted[row]
            firsts[size - known] = row
            size += 1
        numbers[row] = slots[slot]
    return size


@kernel
def _find(slots: Int32s, hashes: Hashes, wanted: Hashes, numbers: Int32s) -> None:
    """Fills `numbers` [rows] with the position in `hashes` of each of `wanted` [rows], or EMPTY."""
    for row in range(wanted.size):
        numbers[row] = slots[find_slot(slots, hashes, wanted[row])]


def hash_names(names: list[str]) -> Hashes:
    hashes = np.empty(len(names), np.uint64)
    padding = bytes(8)  # `hash_bytes` reads past the last name.
    encoded = Slices.of([*map(str.encode, names), padding])
    _hash_each(encoded.data, encoded.starts, encoded.lengths, hashes)
    return hashes


@kernel
def _hash_each(data: Bytes, starts: Ints, lengths: Ints, hashes: Hashes) -> None:
    """Fills `hashes` [rows] from the slices of `data` at `starts` and `lengths` [rows]."""
    for row in range(hashes.size):
        hashes[row] = hash_bytes(data, starts[row], lengths[row], GOLDEN)
