"""The settings that a snapshot holds, and whether a model can go on under others."""

from typing import Any, NamedTuple, Self

import msgspec

from streamnb.errors import SettingsError, SnapshotError
from streamnb.model.saved import Saved, State
from streamnb.samples.encoding.files import EncoderFiles
from streamnb.samples.formats import FORMATS
from streamnb.samples.paths import matcher
from streamnb.settings import Settings, settings_from
from streamnb.settings.learning import teaching

_UNSAVED = ("registry", "registry_auth")
"""These may hold secrets."""


class LearnedOtherwise(SnapshotError):
    """A model cannot go on under these settings. A caller that knows a better remedy puts it after the `cause`."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.cause}. Use what it was learned with, or train it again"


class UsedEncoder(NamedTuple):
    """The encoder that made a model's vectors. Its digest tells it from others, and the rest is for people."""

    name: str
    network: str
    digest: str

    @classmethod
    def of(cls, files: EncoderFiles) -> Self:
        return cls(files.name, files.network, files.digest)

    @classmethod
    def load(cls, saved: Saved) -> Self:
        return cls(*(saved.value(key, str) for key in cls._fields))

    def __str__(self) -> str:
        return f"{self.name!r} ({self.network}, digest {self.digest})"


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
    """Lists the changes that would alter what a sample teaches. Ignoring more fields is no such change.

    Nor is another name for the encoder, since only its files can tell whether it is another.
    """
    old = teaching(before.samples, before.model)
    new = teaching(settings.samples, settings.model)
    old["samples.tenant"] = before.samples.tenant
    new["samples.tenant"] = settings.samples.tenant
    old["model.encoder"] = before.model.encoder
    new["model.encoder"] = settings.model.encoder
    if before.model.encoder and settings.model.encoder:
        del new["model.encoder"]
    if not all(map(matcher(settings.samples.ignore), before.samples.ignore)):
        old["samples.ignore"] = before.samples.ignore
        new["samples.ignore"] = settings.samples.ignore
    return ", ".join(f"{key} was {old[key]!r} and is {new[key]!r}" for key in new if old[key] != new[key])
