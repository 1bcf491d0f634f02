"""The model as the worker, the commands and the library use it."""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from copy import deepcopy
from types import EllipsisType
from typing import NamedTuple, Self

import numpy as np

from streamnb.errors import StreamnbError
from streamnb.model.answers.batching import affordable_batches
from streamnb.model.answers.decisions import Answers
from streamnb.model.answers.predictor import Predictor
from streamnb.model.learning.state import LearnedState, LearnResult
from streamnb.model.saved import Saved, State
from streamnb.model.saved_settings import LearnedOtherwise, UsedEncoder, differences, settings_in, settings_state
from streamnb.model.summary import Description, describe
from streamnb.model.tuning.schedule import Tuner
from streamnb.model.views.profiles import ProfileCache
from streamnb.samples.batch import Positions, Samples
from streamnb.samples.channels import CHANNEL_NAMES
from streamnb.samples.encoding.encoder import Encoder, load_encoder
from streamnb.samples.encoding.files import find_files
from streamnb.samples.packed import Problem
from streamnb.samples.precedents import Kind, Precedents, hidden_by
from streamnb.samples.reader import SampleReader
from streamnb.samples.routing import Router
from streamnb.settings import Settings


class Gauges(NamedTuple):
    """How large a model is now."""

    classes: int
    fields: int
    tokens: int
    bytes: int
    keys: int
    oldest_key_ms: int | None
    drift: float
    """The share of each answer that comes from the recent past."""


class Model:
    """Learns samples and answers them. One thread at a time may use it.

    It has no clock, and does no I/O but for loading its encoder.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._learned = LearnedState(settings.model)
        self._tuner = Tuner(self._learned)
        self._cache = ProfileCache(self._learned.budget.cache * 3 // 4)
        self._predictor: Predictor | None = None
        self._kinds: dict[str, Kind] = {}
        self._used_encoder: UsedEncoder | None = None

    def reader(self, *, encodes: bool = True) -> SampleReader:
        """A new reader of samples for this model. Unless it `encodes`, its samples are only to be looked at."""
        return SampleReader(self.settings, Precedents(self._kinds, self.classes), self.encoder() if encodes else None)

    def encoder(self) -> Encoder | None:
        """Loads the encoder that the settings name, if any, and refuses one that it did not learn with."""
        if not self.settings.model.encoder:
            return None
        files = find_files(self.settings.model.encoder)
        found = UsedEncoder.of(files)
        used = self._used_encoder or found
        if used.digest != found.digest:
            raise LearnedOtherwise(f"the model was learned with the encoder {used}, and model.encoder is {found}")
        self._used_encoder = found
        return load_encoder(files)

    @property
    def classes(self) -> list[str]:
        """The classes. Answers refer to them by their place here."""
        return self._learned.classes.names

    @property
    def class_count(self) -> int:
        """How many classes have samples now."""
        return self._learned.statistics.live_classes

    @property
    def learned(self) -> int:
        return self._learned.learned

    @property
    def field_names(self) -> list[str]:
        return list(self._learned.fields.names)

    @property
    def unsaved_keys(self) -> bool:
        """Whether it learned keyed samples, and was then saved without them."""
        return self._learned.unsaved_keys

    @property
    def needs_tuning(self) -> bool:
        """Whether `tune` has anything to do."""
        return self._tuner.has_work

    @property
    def is_overdue(self) -> bool:
        """Whether the work that `tune` has handed to an executor should be waited for before any more answers."""
        return self._tuner.is_overdue

    def class_weights(self) -> dict[str, float]:
        """The weight of each class that has samples, the commonest first."""
        return self._learned.class_weights()

    def class_problem(self, names: Iterable[str]) -> Problem | None:
        """Why these classes cannot all be learned, if so."""
        classes = self._learned.classes
        return None if classes.has_room_for(names) else classes.too_many

    def learn(self, samples: Samples, positions: Positions | None = None, *, in_order: bool = True) -> LearnResult:
        """Unless samples come `in_order`, their order says only which is the latest of a key."""
        result = self._learned.learn(samples, positions, in_order=in_order)
        self._follow(result)
        return result

    def tune(self, executor: Executor | None = None, *, review: bool = True, urgent: bool = False) -> bool:
        """Refits the blend and, with `review`, reviews the drift, if that is due. Says if answers changed.

        With an executor it never waits: the work runs there, and a later call takes its result. Meanwhile the
        model `is_overdue` if it has outgrown its last fit, or if the caller says that the work is `urgent`.
        """
        changed = self._tuner.tune(executor, review, urgent)
        if changed:
            self._predictor = None
        return changed

    def answerable(
        self, batches: Iterable[Samples], max_rows: Callable[[], float] = lambda: math.inf
    ) -> Iterator[Samples]:
        """The requests in order, in batches of up to `max_rows()` whose answers take bounded memory."""
        for samples in batches:
            yield from affordable_batches(samples, self.classes, max_rows)

    def predict(self, samples: Samples, top: int | EllipsisType | None = ...) -> Answers:
        """Answers with the last fit. It ranks the `top` classes: by default as the settings say, and with None all."""
        self._predictor = self._predictor or Predictor(self.settings, self._learned, self._tuner, self._cache)
        return self._predictor.predict(samples, self.settings.predictions.top if top is ... else top)

    def merge(self, other: "Model") -> None:
        """Adds all that `other` has learned, and leaves that as it is."""
        if changes := differences(other.settings, self.settings):
            raise StreamnbError(f"the models learned under different settings ({changes}): train them alike")
        ours = self._used_encoder
        theirs = other._used_encoder
        if ours and theirs and ours.digest != theirs.digest:
            raise StreamnbError(f"the models learned with different encoders, {ours} and {theirs}: train them alike")
        if names := self._lost_under(other._kinds) or other._lost_under(self._kinds):
            raise StreamnbError(f"the models read the field {names[0]!r} in different ways: train the older one again")
        if problem := self.class_problem(other.classes):
            raise StreamnbError(problem.message)
        self.tune()
        other = other.copy(self.settings)
        other.tune()
        self._kinds = self._kinds | other._kinds
        self._used_encoder = ours or theirs
        result = LearnResult()
        renumbering = self._learned.admit_all_of(other._learned, result)
        self._follow(result)
        self._tuner.merge(other._tuner, renumbering)
        self._follow(self._learned.merge(other._learned, renumbering))

    def forget_positions(self, after: float = -math.inf) -> None:
        """Lets any record replace a remembered key whose time is `after` this, or by default any key."""
        self._learned.corrections.keyed.forget_positions(after)
        self._learned.recent.forget_positions(after)

    def forget_withdrawn(self) -> None:
        """Drops the words that only withdrawn samples had, which stay in memory until then. No answer changes."""
        self._learned.statistics.counts.drop_withdrawn()
        self._predictor = None  # The tokens may be numbered anew.

    def gauges(self) -> Gauges:
        learned = self._learned
        return Gauges(
            classes=self.class_count,
            fields=len(learned.fields),
            tokens=learned.statistics.counts.token_count,
            bytes=learned.nbytes + self._cache.nbytes + self._tuner.fit.nbytes,
            keys=learned.corrections.keyed.size,
            oldest_key_ms=learned.corrections.keyed.oldest,
            drift=self._tuner.mixture.drift if self._tuner.mixture else 0.0,
        )

    def describe(self, tokens: int = 10) -> Description:
        return describe(self._learned, tokens)

    def state(self, *, keep_samples: bool) -> State:
        """What a snapshot holds. It changes nothing, and shares the model's arrays, so it holds until that learns."""
        return {
            "settings": settings_state(self.settings),
            "channels": CHANNEL_NAMES,
            "kinds": self._kinds,
            "encoder": self._used_encoder._asdict() if self._used_encoder and self.learned else None,
            "learned": self._learned.state(keep_samples),
            "tuning": self._tuner.state(keep_samples) if self._learned.is_auto else None,
        }

    def copy(self, settings: Settings | None = None) -> Self:
        return self.restore(deepcopy(self.state(keep_samples=True)), settings)

    @classmethod
    def restore(cls, state: State, settings: Settings | None = None) -> Self:
        """A model that takes over the state's arrays. Raises `Damaged` unless they are sound.

        Without `settings`, it has those that it was saved with.
        """
        saved = Saved.model(state)
        before = settings_in(saved)
        settings = settings or before
        if changes := differences(before, settings):
            raise LearnedOtherwise(f"the model was learned under other settings: {changes}")
        model = cls(settings)
        model._kinds = saved.value("kinds", dict[str, Kind])
        if saved.has("encoder"):
            model._used_encoder = UsedEncoder.load(saved.part("encoder"))
        model._learned.load(saved.part("learned"))
        if model._learned.is_auto:
            model._tuner.load(saved.part("tuning"))
        model._evict_ignored_fields()
        return model

    def _lost_under(self, kinds: dict[str, Kind]) -> list[str]:
        """Its fields that no sample would have any more, if it had these precedents too."""
        return hidden_by({name: kind for name, kind in kinds.items() if name not in self._kinds}, self.field_names)

    def _evict_ignored_fields(self) -> None:
        router = Router(self.settings.samples)
        result = LearnResult()
        self._learned.evict_fields(np.array(list(map(router.leaves_out, self.field_names)), np.bool_), result)
        self._follow(result)

    def _follow(self, result: LearnResult) -> None:
        self._predictor = None
        self._tuner.follow(result)
