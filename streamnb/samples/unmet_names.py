"""Finds the names in the settings that the data does not have, which are most often misspelt."""

import math
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from streamnb.samples.labels import by_class
from streamnb.samples.paths import FROM_TOP, is_record_part, matcher, path_of, root_prefix
from streamnb.settings import SampleSettings, Settings

_MOST_NAMES = 2000
_ENOUGH_SAMPLES = 100
_ALIKE = 0.75
"""From this likeness on, a name is taken for a misspelling of another."""


class Unmet(NamedTuple):
    """A name in a setting, with the nearest that the data has."""

    setting: str
    name: str
    lack: str
    nearest: str | None
    is_misspelt: bool

    @classmethod
    def among(cls, setting: str, name: str, lack: str, known: Iterable[str]) -> "Unmet":
        by_folded = {each.casefold(): each for each in known}
        nearest = get_close_matches(name.casefold(), by_folded, 1, 0)
        is_misspelt = bool(get_close_matches(name.casefold(), nearest, 1, _ALIKE))
        return cls(setting, name, lack, by_folded[nearest[0]] if nearest else None, is_misspelt)

    def __str__(self) -> str:
        advice = "" if self.nearest is None else f". The nearest is {self.nearest!r:.120}"
        return f"{self.setting} names {self.name!r}, which {self.lack}{advice}"


class Reminder:
    """Gives each warning once, to a worker or a program, whose data never ends.

    A name that is not misspelt may only be rare, so it is given time to turn up.
    """

    def __init__(self, unmet: Callable[[], list[Unmet]]) -> None:
        self._unmet = unmet
        self._given: set[tuple[str, str]] = set()
        self._samples = 0
        self._next_look = 1.0

    def after(self, samples: int) -> list[str]:
        """The warnings that are due, now that so many more labeled samples have been read."""
        self._samples += samples
        if self._samples < self._next_look:
            return []
        is_last = self._samples >= _ENOUGH_SAMPLES
        self._next_look = math.inf if is_last else min(2 * self._samples, _ENOUGH_SAMPLES)
        due = [each for each in self._unmet() if (is_last or each.is_misspelt) and each[:2] not in self._given]
        self._given.update(each[:2] for each in due)
        return list(map(str, due))


class UnmetNames:
    """Crosses off the fields that the settings name, as the data shows them."""

    def __init__(self, settings: SampleSettings) -> None:
        self._prefix = root_prefix(settings.root)
        named = {"samples.ignore": settings.ignore, "samples.only": settings.only, "samples.fields": settings.fields}
        self._waiting = {
            (setting, name): matcher([path_of(name, settings.root)]) for setting in named for name in named[setting]
        }
        self._met: set[str] = set()

    def meet(self, *spellings: str) -> None:
        """Takes note of a path. Its last spelling is the one to suggest."""
        if not self._waiting:
            return
        self._waiting = {key: covers for key, covers in self._waiting.items() if not any(map(covers, spellings))}
        if len(self._met) < _MOST_NAMES:
            self._met.add(spellings[-1])

    def fields(self) -> list[Unmet]:
        known = sorted(map(self._name_of, self._met))
        return [Unmet.among(setting, name, "no sample has had", known) for setting, name in self._waiting if known]

    def _name_of(self, path: str) -> str:
        return (
            path.removeprefix(self._prefix)
            if path.startswith(self._prefix) or is_record_part(path)
            else FROM_TOP + path
        )


def unmet_classes(settings: Settings, classes: Sequence[str]) -> list[Unmet]:
    """The classes that the settings name and that are not among these."""
    prior = settings.model.prior
    named = {
        "predictions.thresholds": settings.predictions.thresholds,
        "model.prior": prior if isinstance(prior, dict) else {},
    }
    return [
        Unmet.among(setting, name, "no label has been", classes)
        for setting, names in named.items()
        for name in by_class(names, classes)
        if classes and name not in classes
    ]
