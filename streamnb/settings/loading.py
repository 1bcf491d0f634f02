"""Settings from a TOML file, the environment and `--set`, each beating the one before."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec

from streamnb.errors import SettingsError
from streamnb.settings.service import Settings
from streamnb.settings.values import Section

PREFIX = "STREAMNB_"


def _declared(section: type[Section], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for field in msgspec.structs.fields(section):
        if isinstance(field.type, type) and issubclass(field.type, Section):
            yield from _declared(field.type, f"{field.name}.")
        else:
            yield prefix + field.name, field.type


TYPES: dict[str, Any] = dict(_declared(Settings))
"""Every setting's type, by its dotted name."""

SECTIONS = {key.partition(".")[0] for key in TYPES if "." in key}


def load_settings(
    file: Path | None = None,
    overrides: Sequence[str] = (),
    environment: Mapping[str, str] = os.environ,
    base: Mapping[str, Any] | None = None,
) -> Settings:
    """`overrides` are `section.key=value`. `base` holds tables that replace the defaults."""
    values = _dotted(base or {}) | (_dotted(_read_toml(file)) if file else {})
    for key, text in (*_from_environment(environment), *map(_split_override, overrides)):
        _assign(values, key, text)
    return _validated(values)


def settings_from(tables: Mapping[str, Any]) -> Settings:
    """Settings from nested tables, as a TOML file holds them."""
    return _validated(_dotted(tables))


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingsError(f"cannot read the settings in {file}: {error}") from None


def _dotted(tables: Mapping[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in tables.items():
        if name in SECTIONS and isinstance(value, Mapping):
            values |= {f"{name}.{key}": inner for key, inner in value.items()}
        else:
            values[name] = value
    return values


def _from_environment(environment: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for variable, text in sorted(environment.items()):
        if variable.startswith(PREFIX) and not re.match(rf"{PREFIX}(TEST_|{_SERVICE_LINK})", variable):
            key = variable.removeprefix(PREFIX).lower().replace("__", ".")
            if key.endswith("_file"):
                yield key.removesuffix("_file"), _read_secret(variable, Path(text))
            else:
                yield key, text


# Kubernetes sets these for every service whose name starts with "streamnb".
_SERVICE_LINK = r"([A-Z0-9]+_)*(SERVICE_(HOST|PORT)|PORT(_\d|$))"


def _read_secret(variable: str, file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8").rstrip("\r\n")
    except (OSError, ValueError) as error:
        raise SettingsError(f"cannot read the file that {variable} names: {error}") from None


def _split_override(override: str) -> tuple[str, str]:
    key, equals, text = override.partition("=")
    if not equals:
        raise SettingsError(f"--set takes section.key=value, but {key!r} has no value")
    return key.strip(), text


def _assign(values: dict[str, Any], key: str, text: str) -> None:
    """Sets a key, or one entry of a table such as `samples.fields`."""
    table = ".".join(key.split(".")[:2])
    if key != table and table in TYPES:
        entries = values.get(table)
        entry = key[len(table) + 1 :]
        is_text = table == "kafka.client" and entry.endswith(("password", "username"))
        values[table] = (entries if isinstance(entries, dict) else {}) | {entry: text if is_text else _toml_value(text)}
        return
    value = _toml_value(text)
    kind = TYPES.get(key)
    if not isinstance(value, str) and kind is not None and _accepts(kind, text) and not _accepts(kind, value):
        value = text
    if get_origin(kind) is list and not isinstance(value, list):
        value = [item.strip() for item in text.split(",") if item.strip()]
    values[key] = value


def _toml_value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _accepts(kind: Any, value: Any) -> bool:
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError:
        return False
    return True


def _validated(values: dict[str, Any]) -> Settings:
    tables: dict[str, Any] = {}
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        (tables.setdefault(section, {}) if section else tables)[name] = _converted(key, value)
    try:
        return _with_named_topics(msgspec.convert(tables, Settings))
    except msgspec.ValidationError as error:
        raise SettingsError(str(error.__cause__ or error)) from None


def _converted(key: str, value: Any) -> Any:
    if key not in TYPES:
        raise SettingsError(f"there is no setting {key!r}: did you mean {_nearest(key)}?")
    if key in ("samples.fields", "samples.labeled_when", "samples.unlabeled_when", "samples.retract_when"):
        value = dict(_paths(value)) if isinstance(value, dict) else value
    try:
        return msgspec.convert(value, TYPES[key])
    except msgspec.ValidationError as error:
        choices = " or ".join(f'"{choice}"' for choice in _choices(TYPES[key]))
        raise SettingsError(f"{key}: {error}" + (f"; it takes {choices}" if choices else "")) from None


def _paths(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads an unquoted `a.b = 1` as a nested table, where the user means the field a.b."""
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _paths(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _nearest(key: str) -> str:
    same_name = [known for known in TYPES if known.rpartition(".")[2] == key.rpartition(".")[2]]
    return difflib.get_close_matches(key, same_name or list(TYPES), n=1, cutoff=0)[0]


def _choices(kind: Any) -> list[str]:
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    return [choice for part in get_args(kind) for choice in _choices(part)]


def _with_named_topics(settings: Settings) -> Settings:
    named = {
        key: re.sub(r"\bNAME\b", settings.name, topic) for key, topic in msgspec.structs.asdict(settings.topics).items()
    }
    return msgspec.structs.replace(settings, topics=msgspec.structs.replace(settings.topics, **named))
