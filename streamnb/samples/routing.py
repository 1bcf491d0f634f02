"""Decides what becomes of each path in a batch: whether it is a field, of which name and kind, and if it is captured.

A path has two spellings (see `steps`), and a setting may use either: as it is *written*, `comments.0.body`, and as it
is *read*, `comments.body`.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streamnb.arrays.hashing import hash_names
from streamnb.arrays.jit import Flags
from streamnb.samples import extraction
from streamnb.samples.extraction import CATEGORY, NO_FIELD, TIME_PARTS, UNDECLARED, UNUSED, VECTOR, Routes
from streamnb.samples.paths import (
    FROM_TOP,
    captured_names,
    matcher,
    path_of,
    record_parts,
    reserved_names,
    root_prefix,
    starts_of,
)
from streamnb.samples.precedents import NO_PRECEDENTS, Precedents
from streamnb.samples.steps import IN_PAIR, KEY, NAMED, PATH_END, PLACE, WHOLE
from streamnb.samples.unmet_names import UnmetNames
from streamnb.settings import SampleSettings

_ROLES = {
    "plain": extraction.PLAIN,
    "record": extraction.PLAIN,
    "vector": extraction.VECTOR,
    "number": extraction.NUMBER,
    "time": extraction.TIME,
    "category": extraction.CATEGORY,
    "text": extraction.TEXT,
    "html": extraction.HTML,
}

# The marks, as they are once the names are decoded with `surrogateescape`.
_KEY, _PLACE, _IN_PAIR, _NAMED, _WHOLE, _PATH_END = (
    chr(0xDC00 + mark) for mark in (KEY, PLACE, IN_PAIR, NAMED, WHOLE, PATH_END)
)
_MARK = re.compile(f"([{_KEY}-{_NAMED}])")
_SPECIAL_MARK = re.compile(f"[{_PLACE}-{_NAMED}]")

_ARRAY_INDEX = re.compile(r"\.\d+(?=\.|\Z)")
_MAY_NAME_A_PLACE = re.compile(r"(\A|\.)([0-9]+|[-0-9a-fA-Fx]{8,})(\.|\Z)")
_CACHED_NAME_BYTES = 2**15
_MOST_TIMED_FIELDS = 4096


class Plan(NamedTuple):
    """What becomes of each path in one batch."""

    routes: Routes
    fields: tuple[str, ...]
    """The fields' names, by their numbers in the batch."""
    slots: dict[str, int]
    """The row of `Evidence.captured` for each name in the settings that the batch has."""
    has_vectors: bool
    opens_vectors: bool
    """Whether the settings want single numbers of an array that looks like a vector."""


class _Route(NamedTuple):
    """What becomes of one path."""

    field: str | None
    role: int
    captured: str | None
    """The path in the settings that wants its value."""
    opens_vector: bool = False


class Router:
    """Makes plans by one set of settings."""

    def __init__(
        self, settings: SampleSettings, echo: Sequence[str] = (), precedents: Precedents = NO_PRECEDENTS
    ) -> None:
        def paths(names: Iterable[str]) -> list[str]:
            return [path_of(name, settings.root) for name in names]

        captured = [*captured_names(settings, echo), *(FROM_TOP + path for path in starts_of(settings.root))]
        self.captured = dict(zip(captured, paths(captured), strict=True))
        """The path of each name whose values are captured."""
        self.unmet = UnmetNames(settings)
        self._captured_paths = set(self.captured.values())
        self._declared = settings.fields
        self._declares_vectors = "vector" in settings.fields.values()
        self._kinds = {**precedents.kinds, **settings.fields}
        self._prefix = root_prefix(settings.root)
        self._parts = {name: name in (*settings.only, *settings.fields) for name in record_parts(settings, echo)}
        self._is_left_out = matcher(paths([*reserved_names(settings), *settings.ignore]))
        self._is_chosen = matcher(paths(settings.only or ["*"]))
        self._timed: set[str] = set()
        self._cached_plan = lru_cache(maxsize=64)(self._plan)
        self._cached_route = lru_cache(maxsize=1024)(self._route)
        names = [*captured, *settings.ignore, *settings.only, *settings.fields]
        self._indexed = {path for name in paths(names) for path in starts_of(name)[:-1]}
        self.needs_places = "record" in self._kinds.values() or any(map(_MAY_NAME_A_PLACE.search, names))
        """Whether it matters at which index or id a value lies."""

    def plan(self, names: bytes) -> Plan:
        """The plan for a batch whose paths are `names`, each ended by PATH_END."""
        return self._cached_plan(names) if len(names) < _CACHED_NAME_BYTES else self._plan(names)

    def expect_times(self, plan: Plan, has_times: Flags) -> bool:
        """Makes later plans have an hour and a weekday for these fields. Says whether this plan lacked any."""
        timed = {plan.fields[field] for field in has_times.nonzero()[0].tolist()}
        if timed <= self._timed:
            return False
        self._timed = timed | self._timed if len(self._timed) < _MOST_TIMED_FIELDS else timed
        self._cached_plan.cache_clear()
        return True

    def leaves_out(self, field: str) -> bool:
        """Whether a field of this name is ignored, or lies in a reserved value."""
        return bool(self._is_left_out(field if field in self._parts else self._prefix + field))

    def _plan(self, names: bytes) -> Plan:
        # Path 0 is the message itself, which is neither a field nor captured.
        paths = names.decode(errors="surrogateescape").split(_PATH_END)[1:-1]
        found = [_Route(None, UNUSED, None), *map(self._cached_route, paths)]
        slots = _numbered(route.captured for route in found)
        fields = _numbered(route.field for route in found)
        parts = {field: self._time_parts(field) for field in self._timed.intersection(fields)}
        fields = _numbered([*fields, *(name for field in fields for name in parts.get(field, ()))])
        time_parts = np.full((len(fields), len(TIME_PARTS)), NO_FIELD, np.int32)
        for field, own in parts.items():
            time_parts[fields[field]] = [NO_FIELD if name is None else fields[name] for name in own]
        routes = Routes(
            roles=np.array([route.role for route in found], np.uint8),
            fields=np.array([0 if route.field is None else fields[route.field] for route in found], np.int32),
            slots=np.array([-1 if route.captured is None else slots[route.captured] for route in found], np.int32),
            seeds=hash_names(list(fields)),
            time_parts=time_parts,
        )
        slots_by_name = {name: slots[path] for name, path in self.captured.items() if path in slots}
        opens_vectors = any(route.opens_vector for route in found)
        return Plan(routes, tuple(fields), slots_by_name, VECTOR in routes.roles, opens_vectors)

    def _time_parts(self, field: str) -> list[str | None]:
        names = [f"{field}.{part}" for part in TIME_PARTS]
        for name in names:
            self.unmet.meet(self._prefix + name)
        return [None if self.leaves_out(name) else name for name in names]

    def _route(self, path: str) -> _Route:
        array, is_in_vector, inside = path.partition(f"{_WHOLE}0")
        written, read, is_item = self._spellings(array + inside)
        self.unmet.meet(written, read or written)
        wanted = written if is_item or written in self._captured_paths else read  # An array's name is not its objects'.
        captured = wanted if wanted in self._captured_paths else None
        is_array = bool(is_in_vector) and not inside
        field = None if read is None else self._field(f"{written}.*" if is_array else written, read)  # `a.*` covers it.
        role = UNUSED if field is None else self._role(field, written)
        if is_array:
            is_vector = role in (UNDECLARED, VECTOR)
            is_opened = (role > UNUSED and not is_vector) or not self._indexed.isdisjoint((written, read))
            return _Route(field, VECTOR if is_vector else role, captured, is_opened)
        if self._is_in_vector(path):
            return _Route(None, UNUSED, captured)
        return _Route(field, role, captured)

    def _is_in_vector(self, path: str) -> bool:
        parent, _, index = path.rpartition(_KEY)
        may_be = index.isdigit() and bool(parent) and (self._declares_vectors or _WHOLE in parent)
        return may_be and self._cached_route(parent).role == VECTOR

    def _spellings(self, path: str) -> tuple[str, str | None, bool]:
        """A path as written; as read, or None for a pair's name; and whether reading leaves out its last step."""
        if not _SPECIAL_MARK.search(path):
            plain = path.replace(_KEY, ".")
            return plain, plain, False
        written, *rest = _MARK.split(path)
        read = written
        is_kept = True
        in_record = False
        for mark, step in zip(rest[::2], rest[1::2], strict=True):
            if mark == _PLACE:
                in_record = self._is_record(read) or self._prefix.startswith(f"{read}.{step}.")
            is_kept = mark == _KEY or in_record != (mark == _NAMED)
            written += "" if mark == _NAMED else f".{step}"
            read += f".{step}" if is_kept else ""
        return written, None if rest[-2] == _IN_PAIR and not is_kept else read, not is_kept

    def _is_record(self, path: str) -> bool:
        return self._kinds.get(f"{path}.".removeprefix(self._prefix)[:-1]) == "record"

    def _field(self, written: str, read: str) -> str | None:
        """The name of the field at a path, or None if its values are no evidence."""
        if self._is_left_out(written) or (read != written and self._is_left_out(read)):
            return None
        if read in self._parts:
            return read if self._parts[read] else None
        is_chosen = self._is_chosen(written) or self._is_chosen(read)
        return read[len(self._prefix) :] if is_chosen and read.startswith(self._prefix) else None

    def _role(self, field: str, written: str) -> int:
        """How a field's values are read. An array's declaration holds for its items."""
        if not self._kinds:
            return UNDECLARED
        names = (written.removeprefix(self._prefix), field, _ARRAY_INDEX.sub("", field))
        declared = (kind for kind in map(self._declared.get, names) if kind not in (None, "record"))
        kind = next(declared, self._kinds.get(field))
        return UNDECLARED if kind is None else _ROLES[kind] if isinstance(kind, str) else CATEGORY


def _numbered(names: Iterable[str | None]) -> dict[str, int]:
    """Numbers the distinct names in the order in which they first appear."""
    distinct = [name for name in dict.fromkeys(names) if name is not None]
    return {name: number for number, name in enumerate(distinct)}
