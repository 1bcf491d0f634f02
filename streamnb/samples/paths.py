"""What the settings make of each path in a message: a field, a value that steers, or nothing."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streamnb.arrays.hashing import hash_names
from streamnb.samples.extraction import CATEGORY, NUMBER, TEXT, UNDECLARED, UNUSED, Routes
from streamnb.samples.flatten import NAME_END
from streamnb.settings import SampleSettings

FROM_TOP = "$."
WEIGHT, KEY, TIME, REF, EXPLAIN = RESERVED = "_weight", "_key", "_time", "_ref", "_explain"

_ROLES = {"number": NUMBER, "category": CATEGORY, "text": TEXT}
_CACHED_NAME_BYTES = 2**15


class Plan(NamedTuple):
    routes: Routes
    fields: tuple[str, ...]
    slots: dict[str, int]
    """By the name that the settings use, for the wanted paths that this tape has."""


def matcher(patterns: Iterable[str]) -> Callable[[str], object]:
    """Whether a field is one of `patterns`, or lies inside one. `*` stands for any text."""
    choices = "|".join(".*".join(map(re.escape, pattern.split("*"))) for pattern in patterns)
    return re.compile(rf"(?:{choices})(?:\.|\Z)" if choices else "(?!)", re.DOTALL).match


class Router:
    def __init__(self, settings: SampleSettings, echo: list[str]) -> None:
        self._settings = settings
        self._prefix = f"{settings.root}." if settings.root else ""
        self.keys = list(dict.fromkeys([KEY, *([settings.key] if isinstance(settings.key, str) else settings.key)]))
        self.root = FROM_TOP + settings.root
        steering = [settings.label, settings.id, settings.time, *self.keys, *RESERVED]
        filtered = [*settings.labeled_when, *settings.unlabeled_when, *settings.retract_when]
        self._wanted = {name: self._path(name) for name in [*steering, *filtered, *echo, self.root] if name}
        self._is_steering = matcher(self._path(name) for name in steering if name)
        self._is_ignored = matcher(map(self._path, settings.ignore))
        self._is_chosen = matcher(map(self._path, settings.only or ["*"]))
        self._cached_plan = lru_cache(maxsize=64)(self._plan)

    def plan(self, names: bytes) -> Plan:
        return self._cached_plan(names) if len(names) < _CACHED_NAME_BYTES else self._plan(names)

    def is_field(self, name: str) -> bool:
        return self._field(self._prefix + name) is not None

    def _path(self, name: str) -> str:
        return name.removeprefix(FROM_TOP) if name.startswith(FROM_TOP) else self._prefix + name

    def _plan(self, names: bytes) -> Plan:
        paths = [name.decode() for name in names.split(bytes([NAME_END]))[:-1]]
        present = set(paths[1:])
        slots = _numbered(path for path in self._wanted.values() if path in present)
        field_names = [None, *map(self._field, paths[1:])]
        fields = _numbered(name for name in field_names if name is not None)
        routes = Routes(
            np.array([UNUSED if name is None else self._role(name) for name in field_names], np.uint8),
            np.array([0 if name is None else fields[name] for name in field_names], np.int32),
            np.array([-1, *(slots.get(path, -1) for path in paths[1:])], np.int32),
            hash_names(list(fields)),
        )
        return Plan(routes, tuple(fields), {name: slots[path] for name, path in self._wanted.items() if path in slots})

    def _field(self, path: str) -> str | None:
        if path.startswith(self._prefix) and self._is_chosen(path):
            return None if self._is_steering(path) or self._is_ignored(path) else path[len(self._prefix) :]
        return None

    def _role(self, field: str) -> int:
        """An array's declaration holds for its items."""
        declared = self._settings.fields
        if not declared:
            return UNDECLARED
        kind = declared.get(field, declared.get(re.sub(r"\.\d+(?=\.|\Z)", "", field)))
        return UNDECLARED if kind is None else _ROLES[kind] if isinstance(kind, str) else CATEGORY


def _numbered(names: Iterable[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(dict.fromkeys(names))}
