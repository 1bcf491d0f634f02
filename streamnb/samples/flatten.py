"""Flattens a tape: every value in it becomes a leaf, under the dotted path that leads to it.

What a few bytes can become has no useful bound: two bytes of an array make a leaf and a name of a kilobyte. So a tape
is flattened a part at a time, and a part ends with the row that fills its leaves, its paths or its bytes.
"""

from typing import NamedTuple

import numpy as np

from streamnb.arrays.hashing import EMPTY, GOLDEN, U64, empty_slots, find_slot, hash_bytes, mix
from streamnb.arrays.jit import (
    Bytes,
    Hashes,
    Int32s,
    Ints,
    bits_float,
    copy_bytes,
    float_bits,
    inlined,
    kernel,
    load_word,
    swap_bytes,
    wide,
)
from streamnb.arrays.numerals import write_digits
from streamnb.errors import BadSample
from streamnb.samples.packed import PackedRows

# A leaf's kind, and what its value is.
INTEGER = 0  # itself
FLOAT = 1  # its bits
UNSIGNED = 2  # its bits; from 2^63 on
BOOLEAN = 3  # 0 or 1
STRING = 4  # its size; its bytes are the last before the leaf's end
ITEM = 5  # the same, for a string in an array, whose path it shares
BINARY = 6  # the same
NOTHING = 7
MAP = 8  # how many entries
ARRAY = 9

# Why a row could not be read.
NOT_AN_OBJECT = 1
TOO_DEEP = 2
TOO_MANY_FIELDS = 3
BAD_NAME = 4

MAX_NAME = 1024
NAME_END = 0xFF
"""No UTF-8 text holds this byte."""

MAX_ROW = 128 * 2**20
"""Positions are 32-bit, also in the spelled-out text, which can be twelve times as long."""

PART_LEAVES = 3 * 2**17
PART_PATHS = 2**13
PART_NAME_BYTES = 2**20
PART_BYTES = 6 * 2**20
SMALL_PART_BYTES = 2**19

SLACK = 10
"""Ignored fields do not count against `max_fields`, but a sample has at most this many times it."""


class Leaves(NamedTuple):
    row_starts: Ints  # [rows + 1]
    paths: Int32s  # [leaves]
    kinds: Bytes
    values: Ints
    starts: Int32s  # on the tape
    ends: Int32s


class _Paths(NamedTuple):
    """The distinct paths of one tape. Path 0 is the sample itself."""

    slots: Int32s
    hashes: Hashes
    name_starts: Ints
    names: Bytes


class _Limits(NamedTuple):
    """Of one sample."""

    values: int
    filled_values: int  # numbers and booleans, which are fields unless they are ignored
    name_bytes: int  # of all its values' paths


class Flat(NamedTuple):
    packed: PackedRows  # the part that was flattened
    rest: PackedRows | None
    leaves: Leaves
    faults: Bytes  # [rows]
    names: bytes  # of the paths, each ended by NAME_END
    longest_row: int  # in bytes


class Flattener:
    def __init__(self, max_depth: int, max_fields: int, *, may_ignore: bool) -> None:
        """Unless the settings `may_ignore` values, one with twice `max_fields` is refused before it is named."""
        values = SLACK * max_fields + 32
        self._max_depth = max_depth
        self._limits = _Limits(values, values if may_ignore else 2 * max_fields + 32, (max_fields + 64) * MAX_NAME)
        self._leaves_per_row = 32

    def flatten(self, packed: PackedRows, max_bytes: int = PART_BYTES) -> Flat:
        """Flattens the tape's first part. Guesses how much room it needs, and starts again if that was too little."""
        leaf_room = min(self._leaves_per_row * packed.size, PART_LEAVES + self._limits.values) + 32
        path_room = self._leaves_per_row + 32
        faults = np.zeros(packed.size, np.uint8)
        stack = np.empty((self._max_depth + 1, 4), np.int64)
        while True:
            leaves = _empty_leaves(packed.size, min(leaf_room, packed.data.size))
            paths = _empty_paths(path_room)
            name_bytes, longest, rows, end, open_rows = _flatten(
                packed.data, packed.open_rows, max_bytes, self._limits, stack, leaves, paths, faults
            )
            if name_bytes >= 0:
                break
            if name_bytes == _OUT_OF_LEAVES:
                leaf_room *= 4
            else:
                path_room *= 4
        if longest > MAX_ROW:
            raise BadSample(f"over {MAX_ROW // 2**20} MB came in one sample: send less at a time")
        self._leaves_per_row = int(leaves.row_starts[rows]) * 5 // (4 * rows + 1) + 4
        leaves = leaves._replace(row_starts=leaves.row_starts[: rows + 1])
        names = paths.names[:name_bytes].tobytes()
        return Flat(*packed.split(rows, end, open_rows), leaves, faults[:rows], names, longest)


def _empty_leaves(rows: int, room: int) -> Leaves:
    return Leaves(
        np.empty(rows + 1, np.int64),
        np.empty(room, np.int32),
        np.empty(room, np.uint8),
        np.empty(room, np.int64),
        np.empty(room, np.int32),
        np.empty(room, np.int32),
    )


def _empty_paths(room: int) -> _Paths:
    names = np.empty(32 * room + 2 * MAX_NAME, np.uint8)
    return _Paths(empty_slots(2 * room), np.empty(room, np.uint64), np.empty(room + 1, np.int64), names)


_OUT_OF_LEAVES = -1
_OUT_OF_PATHS = -2


@inlined
def _big_endian(packed: Bytes, at: int, size: int) -> int:
    return wide(swap_bytes(load_word(packed, at)) >> U64(64 - 8 * size))


@inlined
def _read(packed: Bytes, at: int) -> tuple[int, int, int]:
    """The kind and value of the msgpack item at `at`, and where it ends (a container's header only)."""
    tag = wide(packed[at])
    if 0xA0 <= tag < 0xC0:
        return STRING, tag - 0xA0, at + 1 + tag - 0xA0
    if tag == 0xCB:
        return FLOAT, _big_endian(packed, at + 1, 8), at + 9
    if tag < 0x80 or tag >= 0xE0:
        return INTEGER, tag if tag < 0x80 else tag - 256, at + 1
    if tag < 0xA0:
        return MAP if tag < 0x90 else ARRAY, tag & 15, at + 1
    return _read_sized(packed, at + 1, tag)


@inlined
def _read_sized(packed: Bytes, at: int, tag: int) -> tuple[int, int, int]:
    if 0xCC <= tag <= 0xD3:
        size = 1 << (tag & 3)
        value = _big_endian(packed, at, size)
        unused = 64 - 8 * size
        if tag >= 0xD0:
            return INTEGER, (value << unused) >> unused, at + size
        return INTEGER if value >= 0 else UNSIGNED, value, at + size
    if 0xD9 <= tag <= 0xDB or 0xC4 <= tag <= 0xC6:
        size = 1 << (tag - (0xD9 if tag >= 0xD9 else 0xC4))
        length = _big_endian(packed, at, size)
        return STRING if tag >= 0xD9 else BINARY, length, at + size + length
    if tag >= 0xDC:
        size = 2 << (tag & 1)
        return ARRAY if tag < 0xDE else MAP, _big_endian(packed, at, size), at + size
    if tag <= 0xC3:
        return NOTHING if tag == 0xC0 else BOOLEAN, tag & 1, at
    return _read_extension(packed, at, tag)


@inlined
def _read_extension(packed: Bytes, at: int, tag: int) -> tuple[int, int, int]:
    """A timestamp is its seconds. No other extension has a meaning here."""
    size = 0 if tag >= 0xD4 else 1 << (tag - 0xC7)
    length = _big_endian(packed, at, size) if size else 1 << (tag - 0xD4)
    body = at + size + 1
    end = at + size + 1 + length
    if packed[body - 1] != 0xFF or (length != 4 and length != 8):
        return NOTHING, 0, end
    stamp = _big_endian(packed, body, length)
    seconds = (stamp & (2**34 - 1)) + 1e-9 * ((stamp >> 34) & (2**30 - 1))
    return FLOAT, wide(float_bits(seconds)), end


@inlined
def _add_path(paths: _Paths, count: int, parent: int, packed: Bytes, key_end: int, key_size: int) -> bool:
    """Names path `count` after its parent and key, if that is short enough. With no `key_end`, the
    key is the number `key_size`."""
    first = paths.name_starts[count]
    start = paths.name_starts[parent]
    size = paths.name_starts[parent + 1] - start
    if size + (key_size if key_end else 20) > MAX_NAME:
        return False
    to = first
    if parent:
        to = copy_bytes(paths.names, first, paths.names, start, size)
        paths.names[to - 1] = ord(".")
    if key_end:
        to = copy_bytes(paths.names, to, packed, key_end - key_size, key_size)
    else:
        to = write_digits(paths.names, to, U64(key_size), 1)
    paths.names[to] = NAME_END
    paths.name_starts[count + 1] = to + 1
    return True


@kernel
def _flatten(
    packed: Bytes,
    open_rows: int,
    max_bytes: int,
    limits: _Limits,
    stack: Ints,
    leaves: Leaves,
    paths: _Paths,
    faults: Bytes,
) -> tuple[int, int, int, int, int]:
    """Fills `leaves`, `paths` and `faults` with the tape's first part.

    Returns the size of the names and of the longest row, and then the arguments of `PackedRows.split`.

    The walk is inside one container at a time: the leaf `holder`, with `left` of its items to come.
    `stack` [depth, 4] holds the same for the containers around it.
    """
    paths.hashes[0] = GOLDEN
    paths.names[0] = NAME_END
    paths.name_starts[0] = 0
    paths.name_starts[1] = 1
    at = count = row = longest = 0
    path_count = 1
    rows_left = open_rows
    while row < faults.size and at < max_bytes and not _is_full(count, path_count, paths):
        while rows_left == 0:
            _, rows_left, at = _read(packed, at)
        rows_left -= 1
        leaves.row_starts[row] = count
        row_start = at
        holder = -1
        parent = 0
        left = 1
        in_map = False
        depth = 0
        seen = 0
        fault = 0
        filled = named = 0
        while (left or depth) and not fault:
            if left == 0:
                leaves.ends[holder] = at
                depth -= 1
                holder = stack[depth, 0]
                parent = stack[depth, 1]
                left = stack[depth, 2]
                in_map = stack[depth, 3] != 0
                continue
            if count == leaves.paths.size:
                return _OUT_OF_LEAVES, 0, 0, 0, 0
            left -= 1
            key_end = 0
            key_size = 0
            if in_map:
                key_kind, key_size, key_end = _read(packed, at)
                if key_kind != STRING:
                    fault = BAD_NAME
                    left = left + 1
                    break
                at = key_end
            start = at
            kind, value, at = _read(packed, at)

            path = parent
            if depth == 0:
                fault = NOT_AN_OBJECT if kind != MAP else 0
            elif kind == STRING and not in_map:
                kind = ITEM
            else:
                if in_map:
                    wanted = hash_bytes(packed, key_end - key_size, key_size, paths.hashes[parent])
                else:
                    key_size = leaves.values[holder] - left - 1
                    wanted = mix(paths.hashes[parent] - U64(key_size + 1))
                slot = find_slot(paths.slots, paths.hashes, wanted)
                if paths.slots[slot] == EMPTY:
                    if path_count == paths.hashes.size or paths.name_starts[path_count] + MAX_NAME >= paths.names.size:
                        return _OUT_OF_PATHS, 0, 0, 0, 0
                    if _add_path(paths, path_count, parent, packed, key_end, key_size):
                        paths.slots[slot] = path_count
                        paths.hashes[path_count] = wanted
                        path_count += 1
                path = paths.slots[slot]
                seen = seen + 1
                filled += kind <= BOOLEAN and not (kind == FLOAT and np.isnan(bits_float(U64(value))))
                named += paths.name_starts[np.uint32(path + 1)] - paths.name_starts[np.uint32(max(path, 0))]
                is_too_wide = seen > limits.values or filled > limits.filled_values or named > limits.name_bytes
                fault = BAD_NAME if path == EMPTY else TOO_MANY_FIELDS if is_too_wide else 0

            leaves.paths[count] = path
            leaves.kinds[count] = kind
            leaves.values[count] = value
            leaves.starts[count] = start
            leaves.ends[count] = at
            if kind >= MAP:
                stack[depth, 0] = holder
                stack[depth, 1] = parent
                stack[depth, 2] = left
                stack[depth, 3] = in_map
                holder = count
                parent = path
                left = value
                in_map = kind == MAP
                depth = depth + 1
                fault = TOO_DEEP if depth == stack.shape[0] else fault
            count += 0 if fault else 1
        if fault:
            at = _abandon(packed, at, stack[:depth], left * (2 if in_map else 1))
            _drop_containers(leaves, leaves.row_starts[row], count)
        faults[row] = fault
        longest = max(longest, at - row_start)
        row += 1
    leaves.row_starts[row] = count
    return paths.name_starts[path_count], longest, row, at, rows_left


@inlined
def _is_full(leaf_count: int, path_count: int, paths: _Paths) -> bool:
    has_many_names = path_count >= PART_PATHS or paths.name_starts[path_count] >= PART_NAME_BYTES
    return bool(leaf_count >= PART_LEAVES or has_many_names)


@inlined
def _abandon(packed: Bytes, at: int, stack: Ints, items: int) -> int:
    """Skips `items`, and the rest of each container on the stack."""
    for level in range(stack.shape[0]):
        items += stack[level, 2] * (2 if stack[level, 3] else 1)
    while items:
        kind, value, at = _read(packed, at)
        items += (2 * value if kind == MAP else value if kind == ARRAY else 0) - 1
    return at


@inlined
def _drop_containers(leaves: Leaves, first: int, count: int) -> None:
    """An abandoned row's containers may have no end. Its other leaves stay, for the sake of its id."""
    for leaf in range(first, count):
        if leaves.kinds[leaf] >= MAP:
            leaves.kinds[leaf] = NOTHING
