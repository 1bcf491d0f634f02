"""Leans on the recent past where it predicts better than the whole past.

Several *experts* answer: models of the whole past, of the last 1,000 samples and of the last 300, each
with the class shares of a longer or shorter past as its prior. A *review* mixes them by the weights that best
explain the latest labels, each of which is scored by the experts as they stood before it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamnb.arrays.jit import Floats, Int32s
from streamnb.model.learning.recent import ROOM, RecentSamples
from streamnb.model.rows import Rows
from streamnb.model.scoring.priors import log_prior
from streamnb.model.scoring.weights import Fit
from streamnb.model.statistics import Statistics
from streamnb.model.statistics.units import units_of
from streamnb.model.tuning.folds import SCRATCH_CACHE_BYTES
from streamnb.model.tuning.mixture import BLOCK, EXPERTS, FRESH, LIFETIME, RECENT, DriftMixture, scorer_for
from streamnb.model.views.estimates import Estimates
from streamnb.model.views.profiles import ProfileCache

MAX_TESTED = ROOM - RECENT
"""How many labels one review can test, a BLOCK at a time."""

NO_CHANCES = np.empty((0, len(EXPERTS)))

LOYALTY = 10
"""The first expert starts with this many labels to its credit."""

CLEARLY = 10.0
"""A mixture is used only if it makes the latest labels e^this times likelier than the first expert does."""

LEAST_WEIGHT = 0.02

MAX_DENSE_BYTES = 8 * 2**20
"""A review holds six copies of the statistics' dense part, so past this size there is none."""


class Review(NamedTuple):
    """What a review found."""

    chances: Floats  # [labels, experts] the probability that each expert gave each of the latest labels
    mixture: DriftMixture | None


def begin_review(
    recent: RecentSamples, lifetime: Statistics, fit: Fit, classes: list[str], chances: Floats
) -> Callable[[], Review]:
    """Copies what a review needs, and returns the rest of the work, which can run while learning goes on."""
    if recent.untested > 2 * RECENT:
        chances = NO_CHANCES  # What came before a long gap in the tests says little about the present.
    untested = min(recent.untested, MAX_TESTED)
    rows = recent.take()
    if lifetime.dense_bytes > MAX_DENSE_BYTES or not labels_alternate(rows.labels[-RECENT:]):
        return lambda: Review(NO_CHANCES, None)
    first = max(rows.size - untested, BLOCK)
    past = lifetime.restricted_to(rows.between(first, rows.size))
    return lambda: _Backtest(rows, first, past, fit, classes).review(chances)


class _Backtest:
    """Winds the models back to row `first` of the recent samples, and then tests and learns the rest in turn."""

    def __init__(self, rows: Rows, first: int, lifetime: Statistics, fit: Fit, classes: list[str]) -> None:
        self._rows = rows
        self._first = first
        self._fit = fit
        self._classes = classes
        self._units = units_of(lifetime.moments)
        self._alive = lifetime.classes.weights.copy()
        self._cache = ProfileCache(SCRATCH_CACHE_BYTES)
        self._lifetime = lifetime
        self._windows = {RECENT: lifetime.emptied(), FRESH: lifetime.emptied()}
        lifetime.remove(rows.between(first, rows.size))
        for span, model in self._windows.items():
            model.add(rows.between(max(first - span, 0), first))

    def review(self, chances: Floats) -> Review:
        for start in range(self._first, self._rows.size, BLOCK):
            stop = min(start + BLOCK, self._rows.size)
            chances = np.concatenate([chances, self._test(start, stop)])[-RECENT:]
            self._learn(start, stop)
        weights = _mixing_weights(chances)
        if weights is None:
            return Review(chances, None)
        for model in self._windows.values():
            model.counts.drop_withdrawn()
        return Review(chances, DriftMixture(weights, self._class_weights(self._rows.size), self._windows))

    def _test(self, start: int, stop: int) -> Floats:
        """[rows, experts] the probability that each expert gives each of these rows' labels."""
        block = self._rows.between(start, stop)
        estimates = {span: Estimates(model, self._cache) for span, model in self._windows.items()}
        estimates[LIFETIME] = Estimates(self._lifetime, self._cache, self._units)
        likelihoods = {span: scorer_for(span, own, self._fit).score(block) for span, own in estimates.items()}
        posteriors = np.zeros((len(EXPERTS), block.size, len(self._classes)))
        for expert, weights, posterior in zip(EXPERTS, self._class_weights(start), posteriors, strict=True):
            prior = log_prior(weights, self._alive, self._classes, self._lifetime.settings)
            likelihoods[expert.model].add_posterior(prior, 1.0, posterior)
        return np.maximum(posteriors[:, np.arange(block.size), block.labels].T, 1e-9)

    def _learn(self, start: int, stop: int) -> None:
        block = self._rows.between(start, stop)
        self._lifetime.add(block)
        for span, model in self._windows.items():
            model.add(block)
            model.remove(self._rows.between(max(start - span, 0), max(stop - span, 0)))

    def _class_weights(self, stop: int) -> Floats:
        """[experts, classes] for their priors, as they stand before row `stop`."""
        labels = self._rows.labels[:stop]
        weights = self._rows.weights[:stop]
        by_span = {span: np.bincount(labels[-span:], weights[-span:], len(self._classes)) for span in (RECENT, BLOCK)}
        stored = [by_span.get(expert.prior, self._lifetime.classes.weights) for expert in EXPERTS]
        return self._lifetime.decay * np.array(stored, np.float64)


def labels_alternate(labels: Int32s) -> bool:
    """False for a backfill that is sorted by label, which looks like drift but seldom returns to a class."""
    if labels.size <= BLOCK:
        return False
    shares = np.bincount(labels) / labels.size
    returns = np.count_nonzero(np.diff(labels)) - (np.count_nonzero(shares) - 1)
    return int(returns) >= max(5, 0.1 * labels.size * float(1 - shares @ shares))


def _mixing_weights(chances: Floats) -> Floats | None:
    """Weighs the experts by expectation-maximisation. None unless that is clearly better than the first alone."""
    weights = np.full(len(EXPERTS), 1 / len(EXPERTS))
    credit = LOYALTY * np.eye(len(EXPERTS))[0]
    for _ in range(40):
        weights = (weights * ((1 / (chances @ weights)) @ chances) + credit) / (len(chances) + LOYALTY)
    weights[1:] *= weights[1:] >= LEAST_WEIGHT
    weights /= weights.sum()
    return weights if np.log(chances @ weights / chances[:, 0]).sum() > CLEARLY else None
