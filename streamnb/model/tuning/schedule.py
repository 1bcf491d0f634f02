"""Decides when to refit the blend and review the drift, and holds what they last gave."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays.growing import padded
from streamnb.arrays.hashing import hash_names
from streamnb.arrays.jit import Ints
from streamnb.model.learning.pool import POOL_ROWS
from streamnb.model.learning.state import LearnedState, LearnResult
from streamnb.model.numbering import Renumbering, Shape
from streamnb.model.saved import Saved, State
from streamnb.model.scoring.scorer import Scorer
from streamnb.model.scoring.weights import Fit
from streamnb.model.tuning.drift import MAX_TESTED, NO_CHANCES, Review, begin_review
from streamnb.model.tuning.fit import fit
from streamnb.model.tuning.mixture import BLOCK, EXPERTS, DriftMixture
from streamnb.model.views import views_for

YOUNG = 100
"""A model of fewer samples is refitted after every change."""

GROWTH = 0.2
"""Changes, as a share of the samples at the last fit, that call for a refit."""

LATE_GROWTH = 0.4
"""The same once the pool is full, and so gains no more rows."""

NEWCOMERS = 10
"""A class that has doubled calls for a refit once it has gained so many samples, or the model a hundredth."""

OUTGROWN = 3
"""Changes, as a multiple of the samples at the last fit, that make it too stale to answer with meanwhile."""

Work = Callable[[], Fit | Review]


class _Job(NamedTuple):
    """Work that is under way on an executor."""

    future: Future[Fit | Review]
    kept_fields: list[Ints]  # by each eviction since it began


class Tuner:
    """Keeps a fit and a drift mixture that suit the learned state."""

    def __init__(self, learned: LearnedState) -> None:
        self._learned = learned
        self.fit = Fit.unfitted(views_for(learned.settings))
        self.mixture: DriftMixture | None = None
        self.mixture_scorers: dict[int, Scorer] = {}
        """By span. They outlive labels, since their models change only with a review."""
        self.is_overdue = False
        """Whether answers should wait for the work that is under way."""
        self._chances = NO_CHANCES
        self._shape = Shape(0, 0)
        self._changes = 0.0
        """Samples learned or withdrawn since the last fit began."""
        self._fitted_size = 0.0
        self._fitted_classes = np.zeros(0)
        self._is_inherited = False
        """The weights came without their pool, and stay until a new one is large enough to do better."""
        self._job: _Job | None = None

    @property
    def has_work(self) -> bool:
        return self._learned.is_auto and (self._job is not None or self._fit_is_due() or self._review_is_due())

    def tune(self, executor: Executor | None, may_review: bool, is_urgent: bool) -> bool:
        """Adopts finished work and starts what is due. Returns whether the fit or the mixture changed."""
        if not self.has_work:
            return False
        self.is_overdue |= is_urgent or self._changes > OUTGROWN * self._fitted_size
        changed = self._collect(wait=executor is None)
        if not self._job and self._fit_is_due():
            changed |= self._start(self._begin_fit(), executor)
        if may_review and not self._job and self._review_is_due():
            changed |= self._start(self._begin_review(), executor)
        self.is_overdue &= self._job is not None
        return changed

    def follow(self, result: LearnResult) -> None:
        """Keeps up with a change to the learned state: its samples, and its new or evicted fields and classes."""
        self._changes += result.learned + result.keys.get("retracted", 0) + len(result.kept_fields)
        self._reindex_fit(result.kept_fields)
        self._reindex_mixture(result.kept_fields)
        if self._job:
            self._job.kept_fields.extend(result.kept_fields)
        if result.kept_fields or self._shape != self._learned.shape:
            self._reshape()

    def merge(self, other: "Tuner", renumbering: Renumbering) -> None:
        """Averages the weights by sample count. To be called before the statistics merge."""
        mine = self._learned.statistics
        theirs = other._learned.statistics
        share = float(_share(theirs.total_weight(), mine.total_weight()))
        field_shares = _share(theirs.field_weights(), np.append(mine.field_weights(), 0)[renumbering.fields])
        self.fit = self.fit.merged(other.fit, renumbering, self._shape, share, field_shares)
        self.mixture = None
        self._chances = NO_CHANCES
        self._changes += other._learned.learned
        self._fitted_size = 0
        self._is_inherited |= other._is_inherited
        self._reshape()

    def state(self, keep_samples: bool) -> State:
        return {
            "fit": self.fit.state(),
            "mixture": self.mixture and self.mixture.state(),
            "chances": {expert.name: self._chances[:, index] for index, expert in enumerate(EXPERTS)},
            # A job under way is not saved, so a fit must then be due again.
            "changes": self._changes + (self._fitted_size if self._job else 0),
            "fitted_size": self._fitted_size,
            "fitted_classes": self._fitted_classes,
            "inherited": self._is_inherited or not keep_samples,
        }

    def load(self, saved: Saved) -> None:
        shape = self._learned.shape
        self.fit = Fit.load(saved.part("fit"), self.fit.views, shape)
        if saved.has("mixture"):
            self.mixture = DriftMixture.load(saved.part("mixture"), self._learned.settings, shape)
        chances = saved.part("chances")
        labels = chances.amounts(EXPERTS[0].name, None).size
        self._chances = np.column_stack([chances.floats(expert.name, labels, low=1e-12, high=2) for expert in EXPERTS])
        self._changes = saved.number("changes")
        self._fitted_size = saved.number("fitted_size")
        self._fitted_classes = saved.amounts("fitted_classes", None)
        saved.require("fitted_classes", self._fitted_classes.size <= shape.classes, "it has too many classes")
        self._is_inherited = saved.value("inherited", bool)
        self._reshape()

    def _reshape(self) -> None:
        self._shape = self._learned.shape
        self.fit = self.fit.resized(self._shape)
        self.mixture_scorers = {}
        if self.mixture:
            self.mixture.resize(self._shape)
            self.mixture_scorers = self.mixture.scorers(self.fit, self._learned.budget.cache // 8)

    def _fit_is_due(self) -> bool:
        size = self._fitted_size
        if not self._changes or not self._learned.statistics.live_classes:
            return False
        if self._is_inherited and 2 * self._learned.pool.log.size < max(self.fit.rows, 1):
            return False
        if size < YOUNG or self._changes >= size * (GROWTH if size < POOL_ROWS else LATE_GROWTH):
            return True
        weights = self._learned.statistics.class_weights()
        before = padded(self._fitted_classes, weights.shape)
        least_gain = 0 if self._changes >= size / 100 else NEWCOMERS
        return bool(((weights > 2 * before) & (weights >= before + least_gain)).any())

    def _review_is_due(self) -> bool:
        recent = self._learned.recent
        if self.mixture:
            return recent.untested >= BLOCK or recent.is_amended
        return recent.untested >= MAX_TESTED

    def _begin_fit(self) -> Work:
        """Copies what a fit needs, and counts it as done."""
        learned = self._learned
        self._changes = 0
        self._is_inherited = False
        self._fitted_classes = learned.statistics.class_weights()
        self._fitted_size = learned.learned
        if learned.half_life:
            self._fitted_size = min(learned.learned, max(float(self._fitted_classes.sum()), POOL_ROWS))
        draw = learned.pool.draw(hash_names(learned.fields.names))
        statistics = learned.statistics.restricted_to(draw.rows)
        learned.fitted_count_bytes = statistics.counts.nbytes
        field_hashes = hash_names([name.strip().casefold() for name in learned.fields.names])
        is_left_out = learned.counters() & learned.ranges.are_whole_or_times()
        return partial(fit, statistics, self.fit.views, draw, field_hashes, is_left_out, learned.budget.view_parameters)

    def _begin_review(self) -> Work:
        learned = self._learned
        return begin_review(learned.recent, learned.statistics, self.fit, learned.classes.names, self._chances)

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
        self._adopt(job.future.result(), job.kept_fields)
        return True

    def _adopt(self, result: Fit | Review, kept_fields: list[Ints]) -> None:
        if isinstance(result, Fit):
            self.fit = result
            self._reindex_fit(kept_fields)
        else:
            self._chances, self.mixture = result
            self._reindex_mixture(kept_fields)
        self._reshape()

    def _reindex_fit(self, kept_fields: list[Ints]) -> None:
        for kept in kept_fields:
            self.fit = self.fit.reindexed(kept)

    def _reindex_mixture(self, kept_fields: list[Ints]) -> None:
        if self.mixture:
            for kept in kept_fields:
                self.mixture.reindex(kept)


def _share(part: Any, rest: Any) -> Any:
    return part / np.maximum(part + rest, np.finfo(float).tiny)
