"""Settings from a TOML file, the environment and `--set`, each overriding the one before."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_origin

import msgspec

from streamnb.errors import SettingsError
from streamnb.settings.service import Settings
from streamnb.settings.validation import TYPES, validated

__all__ = ["TYPES", "load_settings", "settings_from"]

_PREFIX = "STREAMNB_"
_SECTIONS = {key.partition(".")[0] for key in TYPES if "." in key}

# Kubernetes sets these for every service whose name starts with "streamnb".
_SERVICE_LINK = r"([A-Z0-9]+_)*(SERVICE_(HOST|PORT)|PORT(_\d|$))"
_NOT_A_SETTING = re.compile(rf"{_PREFIX}(TEST_|{_SERVICE_LINK})")


def load_settings(
    file: Path | None = None,
    overrides: Sequence[str] = (),
    environment: Mapping[str, str] = os.environ,
    base: Mapping[str, Any] | None = None,
) -> Settings:
    """Gathers and checks the settings.

    `overrides` are `section.key=value`. `base` holds tables that replace the defaults.
    """
    values = _dotted(base or {})
    if file:
        values |= _dotted(_read_toml(file))
    for key, text in _from_environment(environment):
        _assign(values, key, text)
    for key, text in map(_split_override, overrides):
        _assign(values, key, text)
    return validated(values)


def settings_from(tables: Mapping[str, Any]) -> Settings:
    """Builds settings from nested tables, as a TOML file holds them."""
    return validated(_dotted(tables))


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingsError(f"cannot read the settings in {file}: {error}") from None


def _dotted(tables: Mapping[str, Any]) -> dict[str, Any]:
    """Turns `{"model": {"alpha": 1}}` into `{"model.alpha": 1}`."""
    values: dict[str, Any] = {}
    for name, value in tables.items():
        if name in _SECTIONS and isinstance(value, Mapping):
            values |= {f"{name}.{key}": inner for key, inner in value.items()}
        else:
            values[name] = value
    return values


def _from_environment(environment: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yields each variable's dotted key and text. One that ends in _FILE names a file that holds the text."""
    for variable, text in sorted(environment.items()):
        if variable.startswith(_PREFIX) and not _NOT_A_SETTING.match(variable):
            key = variable.removeprefix(_PREFIX).lower().replace("__", ".")
            if key.endswith("_file"):
                yield key.removesuffix("_file"), _read_secret(variable, Path(text))
            else:
                yield key, text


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
        entry = key.removeprefix(f"{table}.")
        is_credential = table == "kafka.client" and entry.endswith(("password", "username"))
        earlier = values.get(table)
        entries = dict(earlier) if isinstance(earlier, dict) else {}
        entries[entry] = text if is_credential else _toml_value(text)
        values[table] = entries
    else:
        values[key] = _parsed(text, TYPES.get(key))


def _parsed(text: str, kind: Any) -> Any:
    """Reads text as TOML, but as a plain string or a comma-separated list where the setting's type needs that."""
    value = _toml_value(text)
    if not isinstance(value, str) and kind is not None and _accepts(kind, text) and not _accepts(kind, value):
        value = text
    if get_origin(kind) is list and not isinstance(value, list):
        value = [item.strip() for item in text.split(",") if item.strip()]
    return value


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
