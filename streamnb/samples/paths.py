"""Dotted paths: how settings name the values in a message, and what they make of each.

A *path* starts at the top of the message. A *name* in the settings starts at `samples.root`, unless it begins with
`$.`. Keys may have dots of their own, so `{"a.b": 1}` and `{"a": {"b": 1}}` have the same path.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays.hashing import hash_names
from streamnb.samples.extraction import CATEGORY, NUMBER, TEXT, UNDECLARED, UNUSED, Routes
from streamnb.samples.flatten import NAME_END
from streamnb.settings import SampleSettings

FROM_TOP = "$."

WEIGHT = "_weight"
KEY = "_key"
TIME = "_time"
REF = "_ref"
EXPLAIN = "_explain"
RESERVED = (WEIGHT, KEY, TIME, REF, EXPLAIN)

MAX_DEPTH = 200
"""How far `flattened` descends. No sample is deeper, and Python's stack is not much."""

_ROLES = {"number": NUMBER, "category": CATEGORY, "text": TEXT}
_ARRAY_INDEX = re.compile(r"\.\d+(?=\.|\Z)")
_CACHED_NAME_BYTES = 2**15


def path_of(name: str, root: str) -> str:
    """The path that a name in the settings stands for."""
    return name.removeprefix(FROM_TOP) if name.startswith(FROM_TOP) else root_prefix(root) + name


def root_prefix(root: str) -> str:
    """What the path of every field starts with."""
    return f"{root}." if root else ""


def key_names(settings: SampleSettings) -> list[str]:
    """The names at which a sample's key may be. The first that has a value counts."""
    chosen = [settings.key] if isinstance(settings.key, str) else settings.key
    return list(dict.fromkeys([KEY, *chosen]))


def matcher(patterns: Iterable[str]) -> Callable[[str], object]:
    """Makes a test of whether a field is one of `patterns`, or lies inside one. `*` stands for any text."""
    choices = "|".join(".*".join(map(re.escape, pattern.split("*"))) for pattern in patterns)
    return re.compile(rf"(?:{choices})(?:\.|\Z)" if choices else "(?!)", re.DOTALL).match


def value_at(message: dict[str, Any], path: str) -> Any:
    """The value at a path, or None."""
    while step := _first_step(message, path):
        message = message[step]
        path = path[len(step) + 1 :]
    return message.get(path)


def with_value(message: dict[str, Any], path: str, value: Any) -> dict[str, Any]:
    """A copy of the message that has `value` at a path."""
    if step := _first_step(message, path):
        rest = path[len(step) + 1 :]
        return message | {step: with_value(message[step], rest, value)}
    return message | {path: value}


def _first_step(message: dict[str, Any], path: str) -> str | None:
    """The shortest start of the path that is the key of an object, if any is."""
    steps = (path[:at] for at, letter in enumerate(path) if letter == ".")
    return next((step for step in steps if isinstance(message.get(step), dict)), None)


def inside(message: Any, root: str) -> dict[str, Any]:
    """The object at `root`, or an empty one."""
    if root and isinstance(message, dict):
        message = value_at(message, root)
    return message if isinstance(message, dict) else {}


def flattened(sample: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value in nested objects, with its dotted name. Arrays stay whole."""
    for name, value in sample.items():
        if isinstance(value, dict) and prefix.count(".") < MAX_DEPTH:
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


class Plan(NamedTuple):
    """What becomes of each path in one batch."""

    routes: Routes
    fields: tuple[str, ...]
    """The fields' names, by their numbers in the batch."""
    slots: dict[str, int]
    """The row of `Evidence.captured` for each name in the settings that the batch has."""


class Router:
    """Decides by the settings whether each path is a field, and whether its values are captured."""

    def __init__(self, settings: SampleSettings, echo: list[str]) -> None:
        def paths(names: Iterable[str]) -> list[str]:
            return [path_of(name, settings.root) for name in names]

        reserved = [settings.label, settings.id, settings.time, *key_names(settings), *RESERVED]
        filtered = [*settings.labeled_when, *settings.unlabeled_when, *settings.retract_when]
        captured = [*reserved, *filtered, *echo, FROM_TOP + settings.root]
        self._declared = settings.fields
        self._prefix = root_prefix(settings.root)
        self._captured = {name: path_of(name, settings.root) for name in captured if name}
        self._is_reserved = matcher(paths(name for name in reserved if name))
        self._is_ignored = matcher(paths(settings.ignore))
        self._is_chosen = matcher(paths(settings.only or ["*"]))
        self._cached_plan = lru_cache(maxsize=64)(self._plan)

    def plan(self, names: bytes) -> Plan:
        """The plan for a batch whose paths are `names`, each ended by NAME_END."""
        return self._cached_plan(names) if len(names) < _CACHED_NAME_BYTES else self._plan(names)

    def is_field(self, name: str) -> bool:
        """Whether a value of this name would be evidence."""
        return self._field(self._prefix + name) is not None

    def _plan(self, names: bytes) -> Plan:
        # Path 0 is the message itself, which is neither a field nor captured.
        paths = [name.decode() for name in names.split(bytes([NAME_END]))[1:-1]]
        present = set(paths)
        slots = _numbered(path for path in self._captured.values() if path in present)
        field_names = [None, *map(self._field, paths)]
        fields = _numbered(name for name in field_names if name is not None)
        routes = Routes(
            roles=np.array([UNUSED if name is None else self._role(name) for name in field_names], np.uint8),
            fields=np.array([0 if name is None else fields[name] for name in field_names], np.int32),
            slots=np.array([-1, *(slots.get(path, -1) for path in paths)], np.int32),
            seeds=hash_names(list(fields)),
        )
        slots_by_name = {name: slots[path] for name, path in self._captured.items() if path in slots}
        return Plan(routes, tuple(fields), slots_by_name)

    def _field(self, path: str) -> str | None:
        """The name of the field at a path, or None if its values are no evidence."""
        if not path.startswith(self._prefix) or not self._is_chosen(path):
            return None
        if self._is_reserved(path) or self._is_ignored(path):
            return None
        return path[len(self._prefix) :]

    def _role(self, field: str) -> int:
        """How a field's values are read. An array's declaration holds for its items."""
        if not self._declared:
            return UNDECLARED
        kind = self._declared.get(field)
        if kind is None:
            kind = self._declared.get(_ARRAY_INDEX.sub("", field))
        if kind is None:
            return UNDECLARED
        return _ROLES[kind] if isinstance(kind, str) else CATEGORY


def _numbered(names: Iterable[str]) -> dict[str, int]:
    """Numbers the distinct names in the order in which they first appear."""
    return {name: number for number, name in enumerate(dict.fromkeys(names))}
