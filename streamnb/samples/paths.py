"""Dotted paths: how settings name the values in a message, and what they make of each.

A *path* starts at the top of the message. A *name* in the settings starts at `samples.root`, unless it begins with
`$.` or is a part of the Kafka record: `$key` or `$headers.NAME`. Keys may have dots of their own, so
`{"a.b": 1}` and `{"a": {"b": 1}}` have the same path.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from streamnb.samples.lenient_json import parse_json
from streamnb.samples.packed import MAX_DEPTH
from streamnb.settings import SampleSettings

Container = dict[str, Any] | list[Any]

FROM_TOP = "$."
RECORD_KEY = "$key"
HEADERS = "$headers."

WEIGHT = "_weight"
KEY = "_key"
TIME = "_time"
REF = "_ref"
EXPLAIN = "_explain"
RESERVED = (WEIGHT, KEY, TIME, REF, EXPLAIN)


def path_of(name: str, root: str) -> str:
    """The path that a name in the settings stands for."""
    if is_record_part(name):
        return name
    return name.removeprefix(FROM_TOP) if name.startswith(FROM_TOP) else root_prefix(root) + name


def is_record_part(name: str) -> bool:
    return name == RECORD_KEY or name.startswith(HEADERS)


def reserved_names(settings: SampleSettings) -> list[str]:
    """The names whose values are never evidence."""
    named = (settings.label, settings.id, settings.time, settings.tenant, *key_names(settings))
    return [name for name in (*named, *RESERVED) if name]


def captured_names(settings: SampleSettings, echo: Sequence[str]) -> list[str]:
    """The names whose values are wanted as they were sent."""
    filtered = [*settings.labeled_when, *settings.unlabeled_when, *settings.retract_when]
    return [*reserved_names(settings), *filtered, *echo]


def record_parts(settings: SampleSettings, echo: Sequence[str]) -> list[str]:
    """The parts of a Kafka record, beside its value, that the settings read."""
    names = [*captured_names(settings, echo), *settings.only, *settings.fields]
    return list(dict.fromkeys(filter(is_record_part, names)))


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


def value_at(message: Container, path: str) -> Any:
    """The value at a path as it is written, or None."""
    members = _members(message)
    step = _first_step(members, path)
    return value_at(members[step], path[len(step) + 1 :]) if step else members.get(path)


def with_value(message: Container, path: str, value: Any) -> Any:
    """A copy of the message that has `value` at a path. An array that lacks the index becomes an object."""
    members = _members(message)
    step = _first_step(members, path)
    changed = members | ({step: with_value(members[step], path[len(step) + 1 :], value)} if step else {path: value})
    return list(changed.values()) if isinstance(message, list) and len(changed) == len(message) else changed


def _members(container: Container) -> dict[str, Any]:
    return container if isinstance(container, dict) else {str(index): item for index, item in enumerate(container)}


def _first_step(members: dict[str, Any], path: str) -> str | None:
    """The shortest start of the path that is the key of an object or an array, if any is."""
    return next((step for step in starts_of(path)[:-1] if isinstance(members.get(step), dict | list)), None)


def starts_of(path: str) -> list[str]:
    """The paths that lead to a path, and then that itself."""
    return [path[:at] for at, letter in enumerate(path + ".") if letter == "." and at]


def opened(message: dict[str, Any], root: str) -> dict[str, Any]:
    """The message with each string of JSON on the way to its root parsed. The same object if it has none."""
    for path in starts_of(root):
        if isinstance(text := value_at(message, path), str):
            with suppress(ValueError, RecursionError):
                if isinstance(found := parse_json(text.encode()), dict):
                    message = with_value(message, path, found)
    return message


def inside(message: Any, root: str) -> dict[str, Any]:
    """The object at `root`, or an empty one."""
    if root and isinstance(message, dict):
        message = value_at(opened(message, root), root)
    return message if isinstance(message, dict) else {}


def flattened(sample: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value in nested objects, with its dotted name. Arrays stay whole."""
    for name, value in sample.items():
        if isinstance(value, dict) and prefix.count(".") < MAX_DEPTH:
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
