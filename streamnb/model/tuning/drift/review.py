"""Tests the experts on the latest labels, and weighs them."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from streamnb.arrays.jit import Flags, Floats
from streamnb.model.learning.recent import ROOM, Recent
from streamnb.model.learning.state import LearnedState
from streamnb.model.rows import Rows
from streamnb.model.scoring.priors import log_prior
from streamnb.model.scoring.scorer import Scorer
from streamnb.model.scoring.weights import Fit
from streamnb.model.statistics.units import units_of
from streamnb.model.tuning.drift.coverage import Coverage
from streamnb.model.tuning.drift.evidence import CLEARLY, have_changed, stale_fields
from streamnb.model.tuning.drift.experts import BLOCK, EXPERTS, LIFETIME, RECENT, WINDOWS, Opinions, window_scorer
from streamnb.model.tuning.drift.mixture import DriftMixture
from streamnb.model.tuning.drift.recent_fit import RecentFit, fit_window
from streamnb.model.tuning.drift.tested import Tested
from streamnb.model.tuning.drift.windows import Windows
from streamnb.model.tuning.fit import FieldFacts
from streamnb.model.tuning.folds import SCRATCH_CACHE_BYTES
from streamnb.model.views.estimates import Estimates
from streamnb.model.views.profiles import ProfileCache

MAX_TESTED = ROOM - RECENT
"""How many labels one review can test, a BLOCK at a time."""

STALE_EVERY = 500
"""During drift, stale fields are looked for once in so many labels."""

ACCIDENT = 0.01
MAX_ACCIDENT = 600
"""To come into force, a mixture must gain CLEARLY without its best burst of labels: this share of all, or so many."""

STILL = 3.0
"""To stay, it need only gain this much."""

MAX_DENSE_BYTES = 8 * 2**20
"""A review holds six copies of the statistics' dense part, so past this size there is none."""


class Review(NamedTuple):
    """What a review found."""

    tested: Tested
    mixture: DriftMixture | None

    @classmethod
    def nothing(cls) -> Self:
        return cls(Tested.nothing(), None)


def begin_review(learned: LearnedState, fit: Fit, last: Review, untested: int) -> Callable[[], Review]:
    """Copies what a review needs, and returns the rest of the work, which can run while learning goes on."""
    is_settled = last.mixture is not None and not learned.recent.is_amended
    recent = learned.recent.take()
    if learned.statistics.dense_bytes > MAX_DENSE_BYTES or recent.rows.size <= BLOCK:
        return Review.nothing
    first = max(recent.rows.size - min(untested, MAX_TESTED), BLOCK)
    # The mixture in force goes on following the model's classes and fields, and the review must not.
    last = last._replace(mixture=copy(last.mixture))
    return partial(_Backtest(learned, recent, first, fit).review, last, is_settled)


class _Backtest:
    """Winds the models back to row `first` of the recent samples, and then tests and learns the rest in turn."""

    def __init__(self, learned: LearnedState, recent: Recent, first: int, fit: Fit) -> None:
        self._recent = recent
        self._first = first
        self._untested = recent.rows.between(first, recent.rows.size)
        self._lifetime = learned.statistics.restricted_to(recent.rows if recent.is_in_run.any() else self._untested)
        self._fit = fit
        self._classes = learned.classes.names
        self._fields = FieldFacts.of(learned)
        self._max_bytes = learned.budget.recent
        self._next_serial = learned.learned
        self._units = units_of(self._lifetime.moments)
        self._cache = ProfileCache(SCRATCH_CACHE_BYTES)

    def review(self, last: Review, is_settled: bool) -> Review:
        rows, serials, _, is_established = self._recent
        windows = Windows(rows, is_established & ~self._backfill(), self._lifetime)
        windows.move_to(self._first)
        self._lifetime.remove(self._untested)
        is_stale = self._stale_fields(last.mixture)
        recent_fit = self._refitted(last.mixture.recent_fit, windows) if last.mixture else None
        tested = last.tested.among(serials[: self._first])
        if last.mixture is None and (chances := self._chances_if_calm(tested, windows)) is not None:
            tested = tested.extended(serials[self._first :], chances)
            self._learn(self._untested, windows)
        for start in range(windows.stop, rows.size, BLOCK):
            block = rows.between(start, start + BLOCK)
            chances = self._chances(block, windows, recent_fit, is_stale)
            tested = tested.extended(serials[start : start + BLOCK], chances)
            self._learn(block, windows)
        news = tested.among(serials[windows.latest(RECENT)])
        weights = news.weights()
        burst = 0 if last.mixture else min(int(ACCIDENT * self._next_serial), MAX_ACCIDENT)
        if news.gain(weights, burst) <= (STILL if is_settled else CLEARLY):
            return Review(tested, None)
        coverages = {span: Coverage.of(rows.take(windows.latest(span)), is_stale.size) for span in WINDOWS}
        priors = self._class_weights(windows)
        mixture = DriftMixture(weights, priors, windows.tidied(), recent_fit, is_stale, coverages, self._next_serial)
        return Review(tested, mixture)

    def _backfill(self) -> Flags:
        """[rows] those that come in runs of one class, unless that class has taken over other inputs."""
        rows, _, is_in_run, _ = self._recent
        if not is_in_run.any():
            return is_in_run
        # Half stay learned, or a run that is also sorted by some field would seem to have values new to its class.
        runs = rows.take(is_in_run.nonzero()[0][::2])
        with self._lifetime.without(runs):
            is_drift = have_changed(runs, self._lifetime_estimates(), self._fit, self._lifetime_prior())
        return is_in_run & (not is_drift)

    def _stale_fields(self, last: DriftMixture | None) -> Flags:
        if last is None:
            return np.zeros(self._lifetime.shape.fields, np.bool_)
        if last.recent_fit and self._next_serial % STALE_EVERY >= self._untested.size:
            return last.is_stale
        return stale_fields(self._untested, self._lifetime_estimates(), self._fit, self._lifetime_prior())

    def _refitted(self, last: RecentFit | None, windows: Windows) -> RecentFit:
        if last and self._next_serial < last.due_serial:
            return last
        fit = fit_window(windows.models[RECENT], windows.rows_in(RECENT), self._classes, self._fields, self._max_bytes)
        return RecentFit.after(last, fit, self._next_serial)

    def _chances_if_calm(self, tested: Tested, windows: Windows) -> Floats | None:
        """Tests all the rows in one go, which is enough if the whole past does about as well on them as before."""
        if len(tested.chances) < MAX_TESTED:
            return None
        chances = self._chances(self._untested, windows, None, self._stale_fields(None))
        surprise = np.log(tested.chances[:, 0]).mean() - np.log(chances[:, 0])
        return chances if surprise.sum() < CLEARLY else None

    def _learn(self, block: Rows, windows: Windows) -> None:
        self._lifetime.add(block)
        windows.move_to(windows.stop + block.size)

    def _chances(self, block: Rows, windows: Windows, recent: RecentFit | None, is_stale: Flags) -> Floats:
        """[rows, experts] the probability that each expert gives each of the block's labels."""
        scorers = {LIFETIME: Scorer(self._lifetime_estimates(), self._fit)}
        recent_fit = recent.fit if recent else None
        for span, model in windows.models.items():
            scorers[span] = window_scorer(span, Estimates(model, self._cache), self._fit, recent_fit)
        opinions = Opinions(block, scorers, is_stale)
        posteriors = np.zeros((len(EXPERTS), block.size, len(self._classes)))
        for expert, weights, posterior in zip(EXPERTS, self._class_weights(windows), posteriors, strict=True):
            # The whole past's fit may have seen these labels, and then any expert that is bold with it would gain.
            tested = expert if recent else expert._replace(sharpness=min(expert.sharpness, 1.0))
            opinions.add_posterior(tested, self._prior(weights), 1.0, posterior)
        return np.maximum(posteriors[:, np.arange(block.size), block.labels].T, 1e-9)

    def _class_weights(self, windows: Windows) -> Floats:
        """[experts, classes] for their priors."""
        by_span = {span: windows.class_weights(span) for span in (RECENT, BLOCK)}
        stored = [by_span.get(expert.prior, self._lifetime.classes.weights) for expert in EXPERTS]
        return self._lifetime.decay * np.array(stored)

    def _lifetime_estimates(self) -> Estimates:
        return Estimates(self._lifetime, self._cache, self._units)

    def _lifetime_prior(self) -> Floats:
        return self._prior(self._lifetime.class_weights())

    def _prior(self, class_weights: Floats) -> Floats:
        """No expert gives a chance to a class whose samples are all still to come."""
        alive = self._lifetime.classes.weights
        return log_prior(class_weights, alive if alive.any() else alive + 1, self._classes, self._lifetime.settings)
