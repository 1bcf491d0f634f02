"""From values by dotted name to `Settings`, with errors that name the setting and what it takes."""

import difflib
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, get_args, get_origin

import msgspec
from msgspec.structs import asdict, replace

from streamnb.errors import SettingsError
from streamnb.settings.service import Settings
from streamnb.settings.values import Section

_KEYED_BY_PATH = ("samples.fields", "samples.labeled_when", "samples.unlabeled_when", "samples.retract_when")


def _declared(section: type[Section], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for field in msgspec.structs.fields(section):
        if isinstance(field.type, type) and issubclass(field.type, Section):
            yield from _declared(field.type, f"{field.name}.")
        else:
            yield prefix + field.name, field.type


TYPES: dict[str, Any] = dict(_declared(Settings))
"""Every setting's type, by its dotted name."""


def validated(values: Mapping[str, Any]) -> Settings:
    """Checks each value against its type, and then each section as a whole."""
    tables: dict[str, Any] = {}
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        table = tables.setdefault(section, {}) if section else tables
        table[name] = _converted(key, value)
    try:
        settings = msgspec.convert(tables, Settings)
        return _with_named_topics(settings)
    except msgspec.ValidationError as error:
        raise SettingsError(str(error.__cause__ or error)) from None


def _converted(key: str, value: Any) -> Any:
    if key not in TYPES:
        raise SettingsError(f"there is no setting {key!r}: did you mean {_nearest(key)}?")
    if key in _KEYED_BY_PATH and isinstance(value, dict):
        value = dict(_paths(value))
    try:
        return msgspec.convert(value, TYPES[key])
    except msgspec.ValidationError as error:
        choices = " or ".join(f'"{choice}"' for choice in _choices(TYPES[key]))
        hint = f"; it takes {choices}" if choices else ""
        raise SettingsError(f"{key}: {error}{hint}") from None


def _paths(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Flattens nested tables: TOML reads an unquoted `a.b = 1` as one, where the user means the field a.b."""
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _paths(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _nearest(key: str) -> str:
    """Finds the likeliest setting, preferring one of the same name in another section."""
    same_name = [known for known in TYPES if _without_section(known) == _without_section(key)]
    (nearest,) = difflib.get_close_matches(key, same_name or list(TYPES), n=1, cutoff=0)
    return nearest


def _without_section(key: str) -> str:
    return key.split(".")[-1]


def _choices(kind: Any) -> list[str]:
    """Lists the literal values anywhere in a type."""
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    return [choice for part in get_args(kind) for choice in _choices(part)]


def _with_named_topics(settings: Settings) -> Settings:
    named = {key: re.sub(r"\bNAME\b", settings.name, topic) for key, topic in asdict(settings.topics).items()}
    return replace(settings, topics=replace(settings.topics, **named))
