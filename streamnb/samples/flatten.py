"""Flattens packed rows: every value becomes a leaf, under the dotted path that leads to it.

What a few bytes can become has no useful bound: two bytes of an array make a leaf and a name of a kilobyte. So rows
are flattened a part at a time, and a part ends with the row that fills its leaves, its paths or its bytes.
"""

from typing import NamedTuple

import numpy as np

from streamnb.arrays.hashing import EMPTY, GOLDEN, U64, empty_slots, find_slot, hash_bytes, mix
from streamnb.arrays.jit import Bytes, Hashes, Int32s, Ints, bits_float, copy_bytes, inlined, kernel, wide
from streamnb.arrays.numerals import write_integer
from streamnb.arrays.texts import is_utf8
from streamnb.errors import BadSample
from streamnb.samples.faults import BAD_NAME, MAX_NAME, NO_FAULT, NOT_AN_OBJECT, TOO_DEEP, TOO_MANY_FIELDS
from streamnb.samples.packed import PackedRows
from streamnb.samples.packed_items import (
    ARRAY,
    BINARY,
    BOOLEAN,
    FLOAT,
    INTEGER,
    ITEM,
    MAP,
    NOTHING,
    STRING,
    UNSIGNED,
    read_item,
    skip_items,
)
from streamnb.samples.steps import (
    IN_PAIR,
    KEY,
    NAMED,
    PATH_END,
    PLACE,
    WHOLE,
    Pair,
    Step,
    end_of_vector,
    find_pair,
    is_id,
    is_unordered,
)
from streamnb.samples.vectors import SHORTEST_VECTOR
from streamnb.settings import SampleSettings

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


_FEW_PATHS = 128
"""Room for so many is kept from batch to batch."""

_OUT_OF_LEAVES = -1
_OUT_OF_PATHS = -2

# The columns of the walk's stack.
_HOLDER, _PARENT, _LEFT, _IN_MAP, _PAIR_NAME, _PAIR_VALUE, _COLUMNS = range(7)


class Leaves(NamedTuple):
    """Every value in a part, row by row. A container is a leaf too, and comes before what it holds.

    A row's first leaf is the row itself. A row with a fault has only that, as NOTHING.
    """

    row_starts: Ints  # [rows + 1]
    paths: Int32s  # [leaves]
    kinds: Bytes  # [leaves] as in `packed_items`
    values: Ints  # [leaves] the same
    starts: Int32s  # [leaves] in the packed bytes
    ends: Int32s  # [leaves]


class _Paths(NamedTuple):
    """The distinct paths of one part. Path 0 is the message itself."""

    used: Ints  # [1] how many there are
    slots: Int32s  # a hash table of the paths
    hashes: Hashes  # [paths]
    last_rows: Ints  # [paths] the last row that has each
    name_starts: Ints  # [paths + 1] in `names`
    names: Bytes


class _Rules(NamedTuple):
    """The most that one sample may hold, and how its paths are told apart."""

    paths: int
    filled_paths: int  # of numbers and booleans, which are fields unless they are ignored
    name_bytes: int  # of all its paths
    sample_depth: int  # Down to the sample's own keys, none is taken for an id.
    keeps_places: int  # If 0, every PLACE is 0, so that many items share a few paths.
    opens_vectors: int  # If 0, the numbers of a vector are no leaves.


class FlatPart(NamedTuple):
    """The first part of some packed rows, flattened."""

    packed: PackedRows  # the part's own rows
    rest: PackedRows | None
    leaves: Leaves
    faults: Bytes  # [rows]
    names: bytes  # of the paths, each ended by PATH_END
    longest_row: int  # in bytes

    def row(self, row: int) -> memoryview:
        """One row as msgpack."""
        leaf = self.leaves.row_starts[row]
        return self.packed.data.data[self.leaves.starts[leaf] : self.leaves.ends[leaf]]


class Flattener:
    """Flattens packed rows, with as much room as the last ones needed.

    Unless the settings may ignore values, a sample with twice `max_fields` is refused before they are named.
    """

    def __init__(self, settings: SampleSettings, *, keeps_places: bool) -> None:
        paths = SLACK * settings.max_fields + 32
        may_ignore = settings.ignore or settings.only or settings.root or keeps_places
        self._stack = np.empty((settings.max_depth + 1, _COLUMNS), np.int64)
        self._few_paths = _empty_paths(_FEW_PATHS)
        self._rules = _Rules(
            paths=paths,
            filled_paths=paths if may_ignore else 2 * settings.max_fields + 32,
            name_bytes=(settings.max_fields + 64) * MAX_NAME,
            sample_depth=settings.root.count(".") + 2 if settings.root else 1,
            keeps_places=int(keeps_places),
            opens_vectors=0,
        )
        self._leaves_per_row = 32

    def open_vectors(self) -> bool:
        """Makes the numbers of vectors leaves from now on. Says whether that is a change."""
        was_closed = not self._rules.opens_vectors
        self._rules = self._rules._replace(opens_vectors=1, filled_paths=self._rules.paths)
        return was_closed

    def flatten(self, packed: PackedRows, max_bytes: int = PART_BYTES) -> FlatPart:
        """Flattens the first part. Guesses how much room it needs, and starts again if that was too little."""
        leaf_room = min(self._leaves_per_row * packed.size, PART_LEAVES + self._rules.paths) + 32
        path_room = _FEW_PATHS if self._leaves_per_row < _FEW_PATHS else self._leaves_per_row + 32
        faults = np.zeros(packed.size, np.uint8)
        while True:
            leaves = _empty_leaves(packed.size, min(leaf_room, packed.data.size))
            paths = self._few_paths if path_room <= _FEW_PATHS else _empty_paths(path_room)
            name_bytes, longest, rows, end, open_rows = _flatten(
                packed.data, packed.open_rows, max_bytes, self._rules, self._stack, leaves, paths, faults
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
    hashes = np.empty(room, np.uint64)
    last_rows = np.empty(room, np.int64)
    name_starts = np.empty(room + 1, np.int64)
    return _Paths(np.empty(1, np.int64), empty_slots(2 * room), hashes, last_rows, name_starts, names)


@kernel
def _flatten(
    packed: Bytes,
    open_rows: int,
    max_bytes: int,
    rules: _Rules,
    stack: Ints,
    leaves: Leaves,
    paths: _Paths,
    faults: Bytes,
) -> tuple[int, int, int, int, int]:
    """Fills `leaves`, `paths` and `faults` [rows] with the first part of the packed rows.

    Returns the size of the names and of the longest row, and then the arguments of `PackedRows.split`.
    For lack of room, the first of these is _OUT_OF_LEAVES or _OUT_OF_PATHS.
    """
    paths.slots[:-1] = EMPTY
    paths.used[0] = 1
    paths.hashes[0] = GOLDEN
    paths.names[0] = PATH_END
    paths.name_starts[0] = 0
    paths.name_starts[1] = 1
    at = 0
    count = 0  # of leaves
    row = 0
    longest = 0
    rows_left = open_rows
    while row < faults.size and at < max_bytes and not _is_full(count, paths):
        while rows_left == 0:  # The next array of rows starts here.
            _, rows_left, at = read_item(packed, at)
        rows_left -= 1
        first = count
        fault, count, end = _walk(packed, at, wide(row), rules, stack, leaves, paths, wide(first))
        if fault < 0:
            return fault, 0, 0, 0, 0
        if fault:
            count = first + 1
            end = skip_items(packed, at, 1)
            leaves.kinds[first] = NOTHING
            leaves.ends[first] = end
        leaves.row_starts[row] = first
        faults[row] = fault
        longest = max(longest, end - at)
        at = end
        row += 1
    leaves.row_starts[row] = count
    return paths.name_starts[paths.used[0]], longest, row, at, rows_left


@inlined
def _is_full(leaf_count: int, paths: _Paths) -> bool:
    has_many_names = paths.used[0] >= PART_PATHS or paths.name_starts[paths.used[0]] >= PART_NAME_BYTES
    return bool(leaf_count >= PART_LEAVES or has_many_names)


@inlined
def _walk(
    packed: Bytes, at: int, row: int, rules: _Rules, stack: Ints, leaves: Leaves, paths: _Paths, count: int
) -> tuple[int, int, int]:
    """Writes the leaves of the row at `at`, after the first `count`. Returns its fault, the new count and its end.

    The walk is inside one container at a time: the leaf `holder`, at the path `parent`, with `left` items to come.
    `stack` [depth, _COLUMNS] holds the same for the containers around it.
    """
    if count == leaves.paths.size:
        return _OUT_OF_LEAVES, count, at
    start = at
    kind, left, at = read_item(packed, at)
    _write_leaf(leaves, count, wide(0), kind, left, start, at)
    if kind != MAP:
        return NOT_AN_OBJECT, count, at
    holder = count
    parent = wide(0)
    previous = wide(0)
    in_map = True
    pair = Pair(0, 0)
    depth = 1
    count += 1
    path_count = 0
    filled_count = 0
    name_bytes = 0
    while True:
        if left == 0:
            leaves.ends[holder] = at
            depth -= 1
            if depth == 0:
                return NO_FAULT, count, at
            holder = stack[depth, _HOLDER]
            parent = stack[depth, _PARENT]
            left = stack[depth, _LEFT]
            in_map = stack[depth, _IN_MAP] != 0
            pair = Pair(stack[depth, _PAIR_NAME], stack[depth, _PAIR_VALUE])
            continue
        if count == leaves.paths.size:
            return _OUT_OF_LEAVES, count, at
        left -= 1

        # Read the next value, and the step that leads to it.
        if in_map:
            is_name, step, after = _read_name(packed, at, wide(KEY))
            if not is_name:
                at = skip_items(packed, at, 2)
                continue
            at = after
        else:
            step = Step(KEY, 0, leaves.values[holder] - left - 1)
        start = at
        kind, value, at = read_item(packed, at)
        if depth > 1:
            if start in (pair.name, pair.value):
                step = Step(IN_PAIR, step.end, step.size)
            elif (
                (depth > rules.sample_depth and is_id(packed, step))
                if in_map
                else is_unordered(packed, kind, value, at)
            ):
                step = Step(PLACE, step.end * rules.keeps_places, step.size * rules.keeps_places)

        # Find its path, and count that against the limits if the row has not had it yet.
        path = parent
        vector_end = end_of_vector(packed, at, value) if kind == ARRAY and value >= SHORTEST_VECTOR else 0
        if kind == STRING and not in_map:
            kind = ITEM
        else:
            path = _follow(paths, parent, step, packed, previous + 1)
            if start == pair.value and path >= 0:
                path = _follow(paths, path, _read_name(packed, pair.name, wide(NAMED))[1], packed, path + 1)
            if vector_end and path >= 0:
                path = _follow(paths, path, Step(WHOLE, 0, 0), packed, path + 1)
            if path < 0:
                return BAD_NAME if path == EMPTY else _OUT_OF_PATHS, count, at
            previous = path
            index = U64(path)
            if paths.last_rows[index] != row:
                paths.last_rows[index] = row
                path_count += 1
                filled_count += kind <= BOOLEAN and not (kind == FLOAT and np.isnan(bits_float(U64(value))))
                name_bytes += paths.name_starts[index + U64(1)] - paths.name_starts[index]
                if path_count > rules.paths or filled_count > rules.filled_paths or name_bytes > rules.name_bytes:
                    return TOO_MANY_FIELDS, count, at

        # Write its leaf, and step into it if it is a container.
        is_closed = vector_end != 0 and not rules.opens_vectors
        at = vector_end if is_closed else at
        _write_leaf(leaves, count, path, kind, value, start, at)
        if kind >= MAP and not is_closed:
            if depth + 1 == stack.shape[0]:
                return TOO_DEEP, count, at
            stack[depth, _HOLDER] = holder
            stack[depth, _PARENT] = parent
            stack[depth, _LEFT] = left
            stack[depth, _IN_MAP] = in_map
            stack[depth, _PAIR_NAME] = pair.name
            stack[depth, _PAIR_VALUE] = pair.value
            pair = find_pair(packed, at, value) if kind == MAP and not in_map else Pair(0, 0)
            holder = count
            parent = path
            left = value
            in_map = kind == MAP
            depth += 1
        count += 1


@inlined
def _read_name(packed: Bytes, at: int, mark: int) -> tuple[bool, Step, int]:
    """Whether the item at `at` can name a value, as a text or an integer can; the step that it makes; and its end."""
    kind, size, end = read_item(packed, at)
    if kind == STRING or (kind == BINARY and is_utf8(packed, end - size, end)):
        return True, Step(mark, end, size), end
    return kind in (INTEGER, UNSIGNED), Step(mark, 0, size), end


@inlined
def _write_leaf(leaves: Leaves, count: int, path: int, kind: int, value: int, start: int, end: int) -> None:
    leaf = U64(count)
    leaves.paths[leaf] = path
    leaves.kinds[leaf] = kind
    leaves.values[leaf] = value
    leaves.starts[leaf] = start
    leaves.ends[leaf] = end


@inlined
def _follow(paths: _Paths, parent: int, step: Step, packed: Bytes, guess: int) -> int:
    """The path one step on from `parent`, which is added if it is new. EMPTY if its name would be too long."""
    seed = paths.hashes[U64(parent)] + U64(step.mark) * GOLDEN
    wanted = hash_bytes(packed, step.end - step.size, step.size, seed) if step.end else mix(seed - U64(step.size + 1))
    if guess < paths.used[0] and paths.hashes[U64(guess)] == wanted:  # Most rows have their paths in one order.
        return guess
    slot = find_slot(paths.slots, paths.hashes, wanted)
    if paths.slots[slot] == EMPTY:
        path = paths.used[0]
        if path == paths.hashes.size or paths.name_starts[path] + MAX_NAME >= paths.names.size:
            return _OUT_OF_PATHS
        if _name_path(paths, path, parent, step, packed):
            paths.slots[slot] = path
            paths.hashes[path] = wanted
            paths.last_rows[path] = -1
            paths.used[0] += 1
    return wide(paths.slots[slot])


@inlined
def _name_path(paths: _Paths, path: int, parent: int, step: Step, packed: Bytes) -> bool:
    """Names a new path after its parent and its step. Returns False if the name would be too long."""
    to = paths.name_starts[path]
    start = paths.name_starts[parent]
    size = paths.name_starts[parent + 1] - start
    if size + (step.size if step.end else 20) > MAX_NAME:
        return False
    if parent:
        to = copy_bytes(paths.names, to, paths.names, start, size)
        paths.names[to - 1] = step.mark
    if step.end:
        to = copy_bytes(paths.names, to, packed, step.end - step.size, step.size)
    else:
        to = write_integer(paths.names, to, step.size, True)
    paths.names[to] = PATH_END
    paths.name_starts[path + 1] = to + 1
    return True
