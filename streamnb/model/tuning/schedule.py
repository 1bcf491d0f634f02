"""Decides when to refit the blend and review the drift, and holds what they last gave."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays.hashing import hash_names
from streamnb.model.learning.mending import mend
from streamnb.model.learning.pool import POOL_ROWS
from streamnb.model.learning.state import LearnedState, LearnResult
from streamnb.model.numbering import Kept, Renumbering, Shape
from streamnb.model.saved import Saved, State
from streamnb.model.scoring.scorer import Scorer
from streamnb.model.scoring.weights import Fit
from streamnb.model.statistics.units import TINY
from streamnb.model.tuning.drift.mixture import DriftMixture
from streamnb.model.tuning.drift.review import Review
from streamnb.model.tuning.drift.watch import DriftWatch
from streamnb.model.tuning.fit import FieldFacts, fit
from streamnb.model.tuning.footprint import Footprint
from streamnb.model.views import views_for

YOUNG = 100
"""A model of fewer samples is refitted after every change."""

GROWTH = 0.2
"""Changes, as a share of the samples at the last fit, that call for a refit."""

LATE_GROWTH = 0.4
"""The same once the pool is full, and so gains no more rows."""

EARLY_GROWTH = 0.01
"""The same if a class has doubled, halved or shifted."""

NEWCOMERS = 10
"""A class that doubles or halves by so many samples calls for a refit at once."""

OVERTURNED = 10
"""A sample that is retracted or gets another label counts as so many changes, since the fit has learned it wrong."""

OUTGROWN = 3
"""Changes, as a multiple of the samples at the last fit, that make it too stale to answer with meanwhile."""

Work = Callable[[], Fit | Review]


class _Job(NamedTuple):
    """Work that is under way on an executor."""

    future: Future[Fit | Review]
    kept: list[Kept]  # each time that classes or fields went since it began


class Tuner:
    """Keeps a fit and a drift mixture that suit the learned state."""

    def __init__(self, learned: LearnedState) -> None:
        self._learned = learned
        self.fit = Fit.unfitted(views_for(learned.settings))
        self._drift = DriftWatch(learned)
        self.is_overdue = False
        """Whether answers should wait for the work that is under way."""
        self._shape = Shape(0, 0)
        self._changes = 0.0
        """Samples learned or overturned since the last fit began."""
        self._fitted_size = 0.0
        self._footprint = Footprint.empty()
        self._is_inherited = False
        """The weights came without their pool, and stay until a new one is large enough to do better."""
        self._job: _Job | None = None

    @property
    def mixture(self) -> DriftMixture | None:
        return self._drift.last.mixture

    @property
    def has_work(self) -> bool:
        return self._learned.is_auto and (self._job is not None or self._fit_is_due() or self._drift.is_due)

    def tune(self, executor: Executor | None, may_review: bool, is_urgent: bool) -> bool:
        """Adopts finished work and starts what is due. Returns whether the fit or the mixture changed."""
        if not self.has_work:
            return False
        self.is_overdue |= is_urgent or self._changes > OUTGROWN * self._fitted_size
        changed = self._collect(wait=executor is None)
        if not self._job and self._fit_is_due():
            changed |= self._start(self._begin_fit(), executor)
        if may_review and not self._job and self._drift.is_due:
            changed |= self._start(self._drift.begin_review(self.fit), executor)
        self.is_overdue &= self._job is not None
        return changed

    def follow(self, result: LearnResult) -> None:
        """Keeps up with a change to the learned state: its samples, and the fields and classes that come or go."""
        self._changes += result.learned + OVERTURNED * result.overturned + len(result.kept)
        self._drift.follow(result)
        self._reindex_fit(result.kept)
        self._reindex_mixture(result.kept)
        for kept in result.kept:
            known = np.count_nonzero(self._footprint.weights)
            self._footprint = self._footprint.reindexed(kept)
            if np.count_nonzero(self._footprint.weights) < known:
                # The fit and the tests know a class that is gone.
                self._changes += self._fitted_size
                self._drift.void()
        if self._job:
            self._job.kept.extend(result.kept)
        if result.kept or self._shape != self._learned.shape:
            self._reshape()

    def recent_scorers(self) -> dict[int, Scorer]:
        return self._drift.scorers(self.fit)

    def merge(self, other: "Tuner", renumbering: Renumbering) -> None:
        """Averages the weights by sample count. To be called before the statistics merge."""
        mine = self._learned.statistics
        theirs = other._learned.statistics
        share = float(_share(theirs.total_weight(), mine.total_weight()))
        field_shares = _share(theirs.field_weights(), np.append(mine.field_weights(), 0)[renumbering.fields])
        self.fit = self.fit.merged(other.fit, renumbering, self._shape, share, field_shares)
        self._drift = DriftWatch(self._learned)
        self._changes += other._learned.learned
        self._fitted_size = 0.0
        self._is_inherited |= other._is_inherited
        self._reshape()

    def state(self, keep_samples: bool) -> State:
        return {
            "fit": self.fit.state(),
            "drift": self._drift.state(),
            # A job under way is not saved, so a fit must then be due again.
            "changes": self._changes + (self._fitted_size if self._job else 0),
            "fitted_size": self._fitted_size,
            "footprint": self._footprint.state(),
            "inherited": self._is_inherited or not keep_samples,
        }

    def load(self, saved: Saved) -> None:
        shape = self._learned.shape
        self.fit = Fit.load(saved.part("fit"), self.fit.views, shape)
        self._drift.load(saved.part("drift"))
        self._changes = saved.number("changes")
        self._fitted_size = saved.number("fitted_size")
        self._footprint = Footprint.load(saved.part("footprint"), shape)
        self._is_inherited = saved.value("inherited", bool)
        self._reshape()

    def _reshape(self) -> None:
        self._shape = self._learned.shape
        self.fit = self.fit.resized(self._shape)
        self._footprint = self._footprint.resized(self._shape)
        if self.mixture:
            self.mixture.resize(self._shape)

    def _fit_is_due(self) -> bool:
        size = self._fitted_size
        if not self._changes or not self._learned.statistics.live_classes:
            return False
        if self._is_inherited and 2 * self._learned.pool.log.size < max(self.fit.rows, 1):
            return False
        if size < YOUNG or self._changes >= size * (GROWTH if size < POOL_ROWS else LATE_GROWTH):
            return True
        statistics = self._learned.statistics
        if self._changes < size * EARLY_GROWTH:
            return self._footprint.has_doubled(statistics, least=NEWCOMERS)
        return self._footprint.has_doubled(statistics, least=0) or self._footprint.has_shifted(statistics)

    def _begin_fit(self) -> Work:
        """Mends the moments, copies what a fit needs, and counts it as done."""
        learned = self._learned
        self._changes = 0.0
        self._is_inherited = False
        self._fitted_size = float(learned.learned)
        if learned.half_life:
            self._fitted_size = min(self._fitted_size, max(learned.statistics.total_weight(), float(POOL_ROWS)))
        draw = learned.pool.draw(hash_names(learned.fields.names))
        mend(learned.statistics, learned.corrections, draw)
        fields = FieldFacts.of(learned)
        self._footprint = Footprint.of(learned.statistics, fields.is_counter)
        statistics = learned.statistics.restricted_to(draw.rows)
        learned.fitted_count_bytes = statistics.counts.nbytes
        return partial(fit, statistics, self.fit.views, draw, fields, learned.budget.view_parameters)

    def _start(self, work: Work, executor: Executor | None) -> bool:
        """Does the work here, or hands it to the executor. Returns whether its result is in already."""
        if executor:
            self._job = _Job(executor.submit(work), [])
        else:
            self._adopt(work(), [])
        return executor is None

    def _collect(self, *, wait: bool) -> bool:
        """Adopts the job's result if it is there, or with `wait` when it is. Returns whether it did."""
        job = self._job
        if not job or not (wait or job.future.done()):
            return False
        self._job = None
        self._adopt(job.future.result(), job.kept)
        return True

    def _adopt(self, result: Fit | Review, kept_since: list[Kept]) -> None:
        if isinstance(result, Fit):
            self.fit = result
            self._reindex_fit(kept_since)
        else:
            self._drift.last = result
            self._reindex_mixture(kept_since)
        self._reshape()

    def _reindex_fit(self, kept_since: list[Kept]) -> None:
        for kept in kept_since:
            self.fit = self.fit.reindexed(kept)

    def _reindex_mixture(self, kept_since: list[Kept]) -> None:
        if self.mixture:
            for kept in kept_since:
                self.mixture.reindex(kept)


def _share(part: Any, rest: Any) -> Any:
    return part / np.maximum(part + rest, TINY)
