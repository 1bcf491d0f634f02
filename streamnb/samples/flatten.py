"""Flattens packed rows: every value becomes a leaf, under the dotted path that leads to it.

What a few bytes can become has no useful bound: two bytes of an array make a leaf and a name of a kilobyte. So rows
are flattened a part at a time, and a part ends with the row that fills its leaves, its paths or its bytes.
"""

from typing import NamedTuple

import numpy as np

from streamnb.arrays.hashing import EMPTY, GOLDEN, U64, empty_slots, find_slot, hash_bytes, mix
from streamnb.arrays.jit import Bytes, Hashes, Int32s, Ints, bits_float, copy_bytes, inlined, kernel
from streamnb.arrays.numerals import write_digits
from streamnb.errors import BadSample
from streamnb.samples.faults import BAD_NAME, MAX_NAME, NO_FAULT, NOT_AN_OBJECT, TOO_DEEP, TOO_MANY_FIELDS
from streamnb.samples.packed import PackedRows
from streamnb.samples.packed_items import ARRAY, BOOLEAN, FLOAT, ITEM, MAP, NOTHING, STRING, read_item

NAME_END = 0xFF
"""Ends each path's name. No UTF-8 text holds this byte."""

MAX_ROW = 128 * 2**20
"""The most bytes in a row. Positions are 32-bit, also in the spelled-out text, which can be twelve times as long."""

# A part is full at any of these sizes.
PART_LEAVES = 3 * 2**17
PART_PATHS = 2**13
PART_NAME_BYTES = 2**20
PART_BYTES = 6 * 2**20
SMALL_PART_BYTES = 2**19

SLACK = 10
"""Ignored fields do not count against `max_fields`, but a sample has at most this many times it."""


_OUT_OF_LEAVES = -1
_OUT_OF_PATHS = -2

# The columns of the walk's stack.
_HOLDER, _PARENT, _LEFT, _IN_MAP = range(4)


class Leaves(NamedTuple):
    """Every value in a part, row by row. A container is a leaf too, and comes before what it holds."""

    row_starts: Ints  # [rows + 1]
    paths: Int32s  # [leaves]
    kinds: Bytes  # [leaves] as in `packed_items`
    values: Ints  # [leaves] the same
    starts: Int32s  # [leaves] in the packed bytes
    ends: Int32s  # [leaves]


class _Paths(NamedTuple):
    """The distinct paths of one part. Path 0 is the message itself."""

    slots: Int32s  # a hash table of the paths
    hashes: Hashes  # [paths]
    name_starts: Ints  # [paths + 1] in `names`
    names: Bytes


class _Limits(NamedTuple):
    """The most that one sample may hold."""

    values: int
    filled_values: int  # numbers and booleans, which are fields unless they are ignored
    name_bytes: int  # of all its values' paths


class FlatPart(NamedTuple):
    """The first part of some packed rows, flattened."""

    packed: PackedRows  # the part's own rows
    rest: PackedRows | None
    leaves: Leaves
    faults: Bytes  # [rows]
    names: bytes  # of the paths, each ended by NAME_END
    longest_row: int  # in bytes


class Flattener:
    """Flattens packed rows, with as much room as the last ones needed.

    Unless the settings `may_ignore` values, a sample with twice `max_fields` is refused before they are named.
    """

    def __init__(self, max_depth: int, max_fields: int, *, may_ignore: bool) -> None:
        values = SLACK * max_fields + 32
        filled_values = values if may_ignore else 2 * max_fields + 32
        self._max_depth = max_depth
        self._limits = _Limits(values, filled_values, name_bytes=(max_fields + 64) * MAX_NAME)
        self._leaves_per_row = 32

    def flatten(self, packed: PackedRows, max_bytes: int = PART_BYTES) -> FlatPart:
        """Flattens the first part. Guesses how much room it needs, and starts again if that was too little."""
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
            if name_bytes == _OUT_OF_LEAVES:
                leaf_room *= 4
            elif name_bytes == _OUT_OF_PATHS:
                path_room *= 4
            else:
                break
        if longest > MAX_ROW:
            raise BadSample(f"over {MAX_ROW // 2**20} MB came in one sample: send less at a time")
        self._leaves_per_row = int(leaves.row_starts[rows]) * 5 // (4 * rows + 1) + 4  # A quarter to spare.
        leaves = leaves._replace(row_starts=leaves.row_starts[: rows + 1])
        names = paths.names[:name_bytes].tobytes()
        head, rest = packed.split(rows, end, open_rows)
        return FlatPart(head, rest, leaves, faults[:rows], names, longest)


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


@inlined
def _add_path(paths: _Paths, count: int, parent: int, packed: Bytes, key_end: int, key_size: int) -> bool:
    """Names path `count` after its parent and key. Returns False if the name would be too long.

    With no `key_end`, the key is an index in an array, and `key_size` is that index.
    """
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
    """Fills `leaves`, `paths` and `faults` [rows] with the first part of the packed rows.

    Returns the size of the names and of the longest row, and then the arguments of `PackedRows.split`.
    For lack of room, the first of these is _OUT_OF_LEAVES or _OUT_OF_PATHS.

    The walk is inside one container at a time: the leaf `holder`, at the path `parent`, with `left` items to come.
    `stack` [depth, 4] holds the same for the containers around it.
    """
    paths.hashes[0] = GOLDEN
    paths.names[0] = NAME_END
    paths.name_starts[0] = 0
    paths.name_starts[1] = 1
    at = 0
    count = 0  # of leaves
    row = 0
    longest = 0
    path_count = 1
    rows_left = open_rows
    while row < faults.size and at < max_bytes and not _is_full(count, path_count, paths):
        while rows_left == 0:  # The next array of rows starts here.
            _, rows_left, at = read_item(packed, at)
        rows_left -= 1
        leaves.row_starts[row] = count
        row_start = at
        holder = -1
        parent = 0
        left = 1
        in_map = False
        depth = 0
        fault = NO_FAULT
        value_count = 0
        filled_count = 0
        name_bytes = 0
        while (left or depth) and not fault:
            if left == 0:
                leaves.ends[holder] = at
                depth -= 1
                holder = stack[depth, _HOLDER]
                parent = stack[depth, _PARENT]
                left = stack[depth, _LEFT]
                in_map = stack[depth, _IN_MAP] != 0
                continue
            if count == leaves.paths.size:
                return _OUT_OF_LEAVES, 0, 0, 0, 0
            left -= 1
            key_end = 0
            key_size = 0
            if in_map:
                key_kind, key_size, key_end = read_item(packed, at)
                if key_kind != STRING:
                    fault = BAD_NAME
                    left += 1
                    break
                at = key_end
            start = at
            kind, value, at = read_item(packed, at)

            # Find the value's path, and name it if it is new.
            path = parent
            if depth == 0:
                fault = NOT_AN_OBJECT if kind != MAP else NO_FAULT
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
                value_count += 1
                filled_count += kind <= BOOLEAN and not (kind == FLOAT and np.isnan(bits_float(U64(value))))
                name_bytes += paths.name_starts[np.uint32(path + 1)] - paths.name_starts[np.uint32(max(path, 0))]
                is_too_wide = (
                    value_count > limits.values or filled_count > limits.filled_values or name_bytes > limits.name_bytes
                )
                fault = BAD_NAME if path == EMPTY else TOO_MANY_FIELDS if is_too_wide else NO_FAULT

            # Write the leaf, and step into it if it is a container.
            leaves.paths[count] = path
            leaves.kinds[count] = kind
            leaves.values[count] = value
            leaves.starts[count] = start
            leaves.ends[count] = at
            if kind >= MAP:
                stack[depth, _HOLDER] = holder
                stack[depth, _PARENT] = parent
                stack[depth, _LEFT] = left
                stack[depth, _IN_MAP] = in_map
                holder = count
                parent = path
                left = value
                in_map = kind == MAP
                depth += 1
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
    """Skips `items`, and the rest of each container on the stack. Returns where the row ends."""
    for level in range(stack.shape[0]):
        items += stack[level, _LEFT] * (2 if stack[level, _IN_MAP] else 1)
    while items:
        kind, value, at = read_item(packed, at)
        items += (2 * value if kind == MAP else value if kind == ARRAY else 0) - 1
    return at


@inlined
def _drop_containers(leaves: Leaves, first: int, count: int) -> None:
    """Blanks an abandoned row's containers, which may have no end. Its other leaves stay, for the sake of its id."""
    for leaf in range(first, count):
        if leaves.kinds[leaf] >= MAP:
            leaves.kinds[leaf] = NOTHING
