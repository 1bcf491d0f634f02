"""The settings that a snapshot holds, and whether a model can go on under others."""

from typing import Any

import msgspec

from streamnb.errors import SettingsError
from streamnb.model.saved import Saved, State
from streamnb.samples.formats import FORMATS
from streamnb.samples.paths import matcher
from streamnb.settings import Settings, settings_from
from streamnb.settings.learning import teaching

_UNSAVED = ("registry", "registry_auth")
"""These may hold secrets."""


def settings_state(settings: Settings) -> State:
    tables = msgspec.to_builtins({name: getattr(settings, name) for name in ("samples", "model", "predictions")})
    tables["samples"] = {key: value for key, value in tables["samples"].items() if key not in _UNSAVED}
    if FORMATS[settings.samples.format].uses_registry:
        tables["samples"]["format"] = "json"
    return dict(tables)


def settings_in(saved: Saved) -> Settings:
    try:
        return settings_from(saved.value("settings", dict[str, dict[str, Any]]))
    except SettingsError as error:
        raise saved.fault("settings", str(error)) from None


def differences(before: Settings, settings: Settings) -> str:
    """Lists the changes that would alter what a sample teaches. Ignoring more fields is no such change."""
    old = teaching(before.samples, before.model)
    new = teaching(settings.samples, settings.model)
    if not all(map(matcher(settings.samples.ignore), before.samples.ignore)):
        old["samples.ignore"] = before.samples.ignore
        new["samples.ignore"] = settings.samples.ignore
    return ", ".join(f"{key} was {old[key]!r} and is {new[key]!r}" for key in new if old[key] != new[key])
