"""What the sections of settings have in common: their base, and amounts with units."""

import re

import msgspec

from streamnb.errors import SettingsError

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_BYTES = {"b": 1, "kb": 2**10, "mb": 2**20, "gb": 2**30, "kib": 2**10, "mib": 2**20, "gib": 2**30}


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An immutable table of settings that refuses unknown keys. docs/settings.md explains each key."""


def seconds(text: str, key: str) -> float:
    """Parses a duration such as "30s". `key` names the setting in the error."""
    return _amount(text, _SECONDS, f'{key} must be a duration such as "30s", "10m", "2h" or "7d"')


def size(text: str, key: str) -> int:
    """Parses a size such as "256MB" into bytes. `key` names the setting in the error."""
    return int(_amount(text, _BYTES, f'{key} must be a size such as "512KB", "256MB" or "2GB"'))


def _amount(text: str, units: dict[str, float] | dict[str, int], rule: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*) *([a-z]+)", text.strip().lower())
    if match:
        number, unit = match.groups()
        if unit in units and float(number) != 0:
            return float(number) * units[unit]
    raise SettingsError(f"{rule}, not {text!r}")
