"""Leans on the recent past where it predicts better than the whole past.

Several *experts* answer: models of the whole past, of the last 1,000 samples and of the last 300, each
with the class shares of a longer or shorter past as its prior. They are mixed by the weights that best
explain the latest labels, each of which is scored by the experts as they stood before it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamnb.arrays.growing import padded
from streamnb.arrays.jit import Floats, Int32s, Ints
from streamnb.model.learning.recent import ROOM, RecentSamples
from streamnb.model.rows import Rows, State
from streamnb.model.saved import Saved
from streamnb.model.scoring.judge import Judge
from streamnb.model.scoring.priors import log_prior
from streamnb.model.scoring.scorer import Scorer
from streamnb.model.scoring.weights import Fit
from streamnb.model.statistics.statistics import Statistics
from streamnb.model.tuning.fit import SCRATCH_CACHE_BYTES
from streamnb.model.tuning.layout import WeightLayout
from streamnb.model.views.densities import Units, units_of
from streamnb.model.views.profiles import ProfileCache
from streamnb.settings import ModelSettings

LIFETIME = 0
RECENT = 1000
FRESH = 300
"""The models, by how many of the latest samples they know (0: all)."""

BLOCK = 100
"""The latest labels are tested this many at a time."""

MAX_TESTED = ROOM - RECENT

EXPERTS = ((LIFETIME, LIFETIME), *((model, prior) for model in (LIFETIME, RECENT, FRESH) for prior in (RECENT, BLOCK)))
"""Each expert's model, and over how many labels it takes its prior."""

NO_CHANCES = np.empty((0, len(EXPERTS)))

LOYALTY = 10
"""The first expert starts with this many labels to its credit."""

CLEARLY = 10.0
"""A mix is used only if it makes the latest labels e^this times likelier than the first expert does."""

LEAST_WEIGHT = 0.02

MAX_DENSE_BYTES = 8 * 2**20
"""A review holds six copies of the statistics' dense part, so past this size there is none."""


class DriftMixture(NamedTuple):
    weights: Floats  # [experts]
    class_weights: Floats  # [experts, classes] for their priors
    recent: Statistics
    fresh: Statistics

    def resized(self, classes: int, fields: int) -> "DriftMixture":
        self.recent.resize(classes, fields)
        self.fresh.resize(classes, fields)
        return self._replace(class_weights=padded(self.class_weights, (len(EXPERTS), classes)))

    def keep_fields(self, kept: Ints) -> None:
        for model in (self.recent, self.fresh):
            model.keep_fields(kept[kept < model.shape[1]])

    def judges(self, fit: Fit, cache_bytes: int) -> dict[int, Judge]:
        models = {RECENT: self.recent, FRESH: self.fresh}
        return {span: _judge(span, model, fit, ProfileCache(cache_bytes)) for span, model in models.items()}

    def state(self) -> State:
        models = {"recent": self.recent, "fresh": self.fresh}
        return self._asdict() | {name: model.state() for name, model in models.items()}

    @classmethod
    def load(cls, saved: Saved, settings: ModelSettings, shape: tuple[int, int]) -> "DriftMixture":
        weights = saved.amounts("weights", len(EXPERTS))
        class_weights = saved.amounts("class_weights", len(EXPERTS), shape[0])
        saved.require("weights", abs(weights.sum() - 1) < 1e-6, "they do not add up to 1")
        mix = cls(weights, class_weights, Statistics(settings), Statistics(settings))
        mix.recent.load(saved.part("recent"), shape)
        mix.fresh.load(saved.part("fresh"), shape)
        return mix


class Review(NamedTuple):
    chances: Floats  # [labels, experts] the probability that each expert gave each label
    mix: DriftMixture | None


def _judge(model: int, statistics: Statistics, fit: Fit, cache: ProfileCache, units: Units | None = None) -> Judge:
    """Weights that were fitted on the whole past trust it too far for a few hundred samples."""
    weights = WeightLayout.of(statistics).unfitted(statistics.classes.size) if model == FRESH else fit
    return Judge(Scorer(statistics, cache, units), weights)


def begin_review(
    window: RecentSamples, lifetime: Statistics, fit: Fit, classes: list[str], chances: Floats
) -> Callable[[], Review]:
    """Copies what a review needs, so that it can run while learning goes on."""
    if window.untested > 2 * RECENT:
        chances = NO_CHANCES  # What came before a long gap in the tests says little about the present.
    untested = window.untested
    rows = window.take()
    fits_in_memory = lifetime.dense_bytes <= MAX_DENSE_BYTES
    if not fits_in_memory or not labels_alternate(rows.labels[-RECENT:]):
        return lambda: Review(NO_CHANCES, None)
    first = max(rows.size - min(untested, MAX_TESTED), BLOCK)
    past = lifetime.restricted_to(rows.between(first, rows.size))
    return lambda: _Backtest(rows, first, past, fit, classes).review(chances)


class _Backtest:
    """Winds the models back to row `first` of the window, and then tests and learns its rows in turn."""

    def __init__(self, rows: Rows, first: int, lifetime: Statistics, fit: Fit, classes: list[str]) -> None:
        self._rows = rows
        self._first = first
        self._fit = fit
        self._classes = classes
        self._units = units_of(lifetime.moments)
        self._alive = lifetime.classes.copy()
        self._cache = ProfileCache(SCRATCH_CACHE_BYTES)
        self._models = {LIFETIME: lifetime, RECENT: lifetime.emptied(), FRESH: lifetime.emptied()}
        lifetime.remove(rows.between(first, rows.size))
        for span in (RECENT, FRESH):
            self._models[span].add(rows.between(max(first - span, 0), first))

    def review(self, chances: Floats) -> Review:
        for start in range(self._first, self._rows.size, BLOCK):
            stop = min(start + BLOCK, self._rows.size)
            chances = np.concatenate([chances, self._test(start, stop)])[-RECENT:]
            self._learn(start, stop)
        weights = _mixing_weights(chances)
        if weights is None:
            return Review(chances, None)
        for span in (RECENT, FRESH):
            self._models[span].counts.drop_withdrawn()
        return Review(
            chances,
            DriftMixture(weights, self._class_weights(self._rows.size), self._models[RECENT], self._models[FRESH]),
        )

    def _test(self, start: int, stop: int) -> Floats:
        block = self._rows.between(start, stop)
        settings = self._models[LIFETIME].settings
        verdicts = {
            span: _judge(span, model, self._fit, self._cache, None if span else self._units).weigh(block)
            for span, model in self._models.items()
        }
        shares = np.zeros((len(EXPERTS), block.size, len(self._classes)))
        for (model, _), weights, posterior in zip(EXPERTS, self._class_weights(start), shares, strict=True):
            verdicts[model].add_shares(log_prior(weights, self._alive, self._classes, settings), 1.0, posterior)
        return np.maximum(shares[:, np.arange(block.size), block.labels].T, 1e-9)

    def _learn(self, start: int, stop: int) -> None:
        for span, model in self._models.items():
            model.add(self._rows.between(start, stop))
            if span:
                model.remove(self._rows.between(max(start - span, 0), max(stop - span, 0)))

    def _class_weights(self, stop: int) -> Floats:
        lifetime = self._models[LIFETIME]
        labels = self._rows.labels[:stop]
        weights = self._rows.weights[:stop]
        size = len(self._classes)
        found = [
            np.bincount(labels[-span:], weights[-span:], size) if span else lifetime.classes for _, span in EXPERTS
        ]
        return np.array(found, np.float64) * np.float64(lifetime.scale)


def labels_alternate(labels: Int32s) -> bool:
    """False for a backfill that is sorted by label, which looks like drift but seldom returns to a class."""
    if labels.size <= BLOCK:
        return False
    shares = np.bincount(labels) / labels.size
    returns = np.count_nonzero(np.diff(labels)) - (np.count_nonzero(shares) - 1)
    return int(returns) >= max(5, 0.1 * labels.size * float(1 - shares @ shares))


def _mixing_weights(chances: Floats) -> Floats | None:
    """By expectation-maximisation. None unless the mix is clearly better than the first expert."""
    weights = np.full(len(EXPERTS), 1 / len(EXPERTS))
    credit = LOYALTY * np.eye(len(EXPERTS))[0]
    for _ in range(40):
        weights = (weights * ((1 / (chances @ weights)) @ chances) + credit) / (len(chances) + LOYALTY)
    weights[1:] *= weights[1:] >= LEAST_WEIGHT
    weights /= weights.sum()
    return weights if np.log(chances @ weights / chances[:, 0]).sum() > CLEARLY else None
