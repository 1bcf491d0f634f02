"""The model as the worker, the commands and the library use it."""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from copy import deepcopy
from types import EllipsisType
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from streamnb.errors import SettingsError, SnapshotError, StreamnbError
from streamnb.model.answers.decisions import Answers
from streamnb.model.answers.json import affordable_batches
from streamnb.model.answers.predictor import Predictor
from streamnb.model.learning.state import LearnedState, LearnResult
from streamnb.model.rows import State
from streamnb.model.saved import Saved
from streamnb.model.summary import Description, describe
from streamnb.model.tuning.schedule import Tuner
from streamnb.model.views.profiles import ProfileCache
from streamnb.samples.batch import Positions, Samples
from streamnb.samples.packed import Problem
from streamnb.samples.paths import Router, matcher
from streamnb.settings import Settings, settings_from
from streamnb.settings.learning import teaching

_UNSAVED = ("registry", "registry_auth")
"""These may hold secrets."""


class Gauges(NamedTuple):
    classes: int
    fields: int
    tokens: int
    bytes: int
    keys: int
    oldest_key_ms: int | None
    drift: float
    """The share of each answer that comes from the recent past."""


class Model:
    """Has no clock and does no I/O. Any thread may call `read`, but only one the other methods."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._knowledge = LearnedState(settings)
        self._tuner = Tuner(self._knowledge)
        self._cache = ProfileCache(self._knowledge.budget.cache * 3 // 4)
        self._predictor: Predictor | None = None

    @property
    def classes(self) -> list[str]:
        """Every class that was ever learned. Answers refer to them by their place here."""
        return self._knowledge.classes

    @property
    def class_count(self) -> int:
        """How many classes have samples now."""
        return int(np.count_nonzero(self._knowledge.statistics.classes))

    @property
    def learned(self) -> int:
        return self._knowledge.learned

    @property
    def field_names(self) -> list[str]:
        return list(self._knowledge.fields.names)

    def class_weights(self) -> dict[str, float]:
        """Of the classes that have samples, the commonest first."""
        return self._knowledge.class_weights()

    def class_problem(self, names: Iterable[str]) -> Problem | None:
        """Why these classes cannot all be learned, if so."""
        fits = len({*self.classes, *names}) <= self.settings.model.max_classes
        return None if fits else self._knowledge.too_many_classes()

    def answerable(
        self, batches: Iterable[Samples], max_rows: Callable[[], float] = lambda: math.inf
    ) -> Iterator[Samples]:
        """The requests in order, in batches of up to `max_rows()` whose answers take bounded memory."""
        for samples in batches:
            yield from affordable_batches(samples, self.classes, max_rows)

    def learn(self, samples: Samples, positions: Positions | None = None) -> LearnResult:
        lesson = self._knowledge.learn(samples, positions)
        self._tuner.changes += lesson.learned + lesson.keys.get("retracted", 0)
        self._changed()
        return lesson

    def tune(self, executor: Executor | None = None, *, review: bool = True) -> bool:
        """Refits the blend and, with `review`, reviews the drift, if that is due. Says if answers changed.

        With an executor the work runs there, and a later call takes its result. This then waits only
        when the model has so outgrown its last fit that answering with it would be careless.
        """
        if changed := self._tuner.tune(executor, review):
            self._predictor = None
        return changed

    def predict(self, samples: Samples, top: int | EllipsisType | None = ...) -> Answers:
        """Ranks the `top` classes: by default as many as the settings say, and with None all."""
        self._predictor = self._predictor or Predictor(self._knowledge, self._tuner, self._cache)
        return self._predictor.predict(samples, self.settings.predictions.top if top is ... else top)

    def merge(self, other: "Model") -> None:
        if differences := _differences(other.settings, self.settings):
            raise StreamnbError(f"the models learned under different settings ({differences}): train them alike")
        if problem := self.class_problem(other.classes):
            raise StreamnbError(problem.message)
        self.tune()
        other.tune()
        other = other.copy(self.settings)
        fields, classes = self._knowledge.number_like(other._knowledge)
        self._changed()
        self._tuner.merge(other._tuner, fields, classes)
        self._knowledge.merge(other._knowledge, fields, classes)

    def forget_positions(self, after: float = -math.inf) -> None:
        """Lets any record replace a remembered key whose time is `after` this, or by default any key."""
        self._knowledge.keyed.forget_positions(after)

    @property
    def unsaved_keys(self) -> bool:
        """Whether it learned keyed samples, and was then saved without them."""
        return self._knowledge.unsaved_keys

    def gauges(self) -> Gauges:
        knowledge = self._knowledge
        mix = self._tuner.mix
        return Gauges(
            self.class_count,
            len(knowledge.fields),
            knowledge.statistics.counts.token_count,
            knowledge.nbytes + self._cache.nbytes + self._tuner.fit.margins.nbytes,
            knowledge.keyed.size,
            knowledge.keyed.oldest,
            1 - float(mix.weights[0]) if mix else 0.0,
        )

    def describe(self, tokens: int = 10) -> Description:
        return describe(self._knowledge, tokens)

    def state(self, *, keep_samples: bool) -> State:
        """Views of the model's own arrays, which hold until it next learns.

        Without the samples nothing can be refitted, so it tunes first.
        """
        if not keep_samples:
            self.tune()
            self._predictor = None  # The tokens may be numbered anew.
        return {
            "settings": _saved(self.settings),
            "knowledge": self._knowledge.state(keep_samples),
            "tuning": self._tuner.state(keep_samples),
        }

    def copy(self, settings: Settings | None = None) -> Self:
        return self.restore(deepcopy(self.state(keep_samples=True)), settings)

    @classmethod
    def restore(cls, state: State, settings: Settings | None = None) -> Self:
        """A model that takes over the state's arrays. Raises `Damaged` unless they are sound.

        Without `settings`, it has those that it was saved with.
        """
        saved = Saved(state)
        before = _settings_in(saved)
        settings = settings or before
        if differences := _differences(before, settings):
            raise SnapshotError(f"the model was learned under other settings: {differences}")
        model = cls(settings)
        model._knowledge.load(saved.part("knowledge"))
        model._tuner.load(saved.part("tuning"))
        ignored = [not Router(settings.samples, []).is_field(name) for name in model._knowledge.fields.names]
        model._knowledge.drop_fields(np.array(ignored, np.bool_))
        model._changed()
        return model

    def _changed(self) -> None:
        self._predictor = None
        self._tuner.follow()


def _saved(settings: Settings) -> dict[str, Any]:
    tables = msgspec.to_builtins({name: getattr(settings, name) for name in ("samples", "model", "predictions")})
    tables["samples"] = {key: value for key, value in tables["samples"].items() if key not in _UNSAVED}
    tables["samples"]["format"] = "json" if settings.samples.format == "avro" else settings.samples.format
    return dict(tables)


def _settings_in(saved: Saved) -> Settings:
    try:
        return settings_from(saved.value("settings", dict[str, dict[str, Any]]))
    except SettingsError as error:
        raise saved.fault("settings", str(error)) from None


def _differences(before: Settings, settings: Settings) -> str:
    old = teaching(before.samples, before.model)
    new = teaching(settings.samples, settings.model)
    if not all(map(matcher(settings.samples.ignore), before.samples.ignore)):
        old["samples.ignore"] = before.samples.ignore
        new["samples.ignore"] = settings.samples.ignore
    return ", ".join(f"{key} was {old[key]!r} and is {new[key]!r}" for key in new if old[key] != new[key])
