"""Decides when to refit the blend and review the drift, and holds what they last gave."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays.growing import padded
from streamnb.arrays.hashing import hash_names
from streamnb.arrays.jit import Floats, Int32s, Ints
from streamnb.model.learning.pool import POOL_ROWS
from streamnb.model.learning.state import LearnedState
from streamnb.model.rows import State
from streamnb.model.saved import Saved
from streamnb.model.scoring.judge import Judge
from streamnb.model.scoring.weights import Blend, Fit
from streamnb.model.tuning.drift import BLOCK, EXPERTS, MAX_TESTED, NO_CHANCES, DriftMixture, Review, begin_review
from streamnb.model.tuning.fit import fit

YOUNG = 100
"""A model of fewer samples is refitted after every change."""

GROWTH = 0.1
LATE_GROWTH = 0.25
OUTGROWN = 3
"""Changes, as a share of the samples at the last fit: that call for a refit before and after the pool is
full, and that make the last fit too stale to answer with meanwhile."""


class _Job(NamedTuple):
    future: Future[Any]
    adopt: Callable[[Any], None]
    evictions: list[Ints]
    """The fields that each eviction has kept since it began."""


class Tuner:
    def __init__(self, knowledge: LearnedState) -> None:
        self._knowledge = knowledge
        self.fit = Fit.of(Blend.unfitted(blended=knowledge.is_blended))
        self.mix: DriftMixture | None = None
        self.recent_judges: dict[int, Judge] = {}
        """Of the mix's other models, which change only with a review."""
        self._chances = NO_CHANCES
        self._shape = (0, 0)
        self.changes = 0.0
        """Samples learned or withdrawn since the last fit began."""
        self._fitted_size = 0.0
        self._fitted_classes = np.zeros(0)
        self._is_inherited = False
        """The weights came without their pool, and stay until a new one is large enough to do better."""
        self._job: _Job | None = None

    def tune(self, executor: Executor | None, may_review: bool) -> bool:
        """Returns whether the weights or the mix changed."""
        knowledge = self._knowledge
        if not knowledge.is_blended or (not self._job and not self.changes and not knowledge.window.untested):
            return False
        hurry = executor is None or self.changes > OUTGROWN * self._fitted_size
        changed = self._collect(wait=hurry)
        if not self._job and self._fit_is_due():
            changed |= self._start(self._begin_fit(), self._adopt_fit, None if hurry else executor)
        if may_review and not self._job and self._review_is_due():
            review = begin_review(
                knowledge.window, knowledge.statistics, self.fit.copy(), knowledge.classes, self._chances
            )
            changed |= self._start(review, self._adopt_review, None if hurry else executor)
        return changed

    def follow(self) -> None:
        """Keeps up with the fields and classes that learning has added or evicted."""
        while self._knowledge.evictions:
            kept = self._knowledge.evictions.pop(0)
            self.changes += 1
            self._shape = (0, 0)
            _keep_fields(self.fit, [kept])
            _keep_fields(self.mix, [kept])
            if self._job:
                self._job.evictions.append(kept)
        if self._shape != self._knowledge.statistics.shape:
            self._reshape()

    def _reshape(self) -> None:
        self._shape = self._knowledge.statistics.shape
        self.fit.whole.resize(*self._shape)
        self.fit.partial.resize(*self._shape)
        self.mix = self.mix and self.mix.resized(*self._shape)
        self.recent_judges = self.mix.judges(self.fit, self._knowledge.budget.cache // 8) if self.mix else {}

    def merge(self, other: "Tuner", fields: Int32s, classes: Int32s) -> None:
        """Averages the weights by sample count. To be called before the statistics merge."""
        mine = self._knowledge.statistics
        theirs = other._knowledge.statistics
        share = _share(theirs.scale * theirs.classes.sum(), mine.scale * mine.classes.sum())
        field_shares = _share(theirs.field_weights(), np.append(mine.field_weights(), 0)[fields])
        for blend, other_blend in zip(self.fit[:2], other.fit[:2], strict=True):
            blend.merge(other_blend, fields, classes, float(share), field_shares)
        margins = self.fit.margins.merged(other.fit.margins, classes, mine.classes.size, float(share))
        self.fit = self.fit._replace(margins=margins, rows=max(self.fit.rows, other.fit.rows))
        self._is_inherited |= other._is_inherited
        self.changes += other._knowledge.learned
        self._fitted_size = 0
        self.mix = None
        self._chances = NO_CHANCES

    def state(self, keep_samples: bool) -> State:
        return {
            "fit": self.fit.state(),
            "mix": self.mix and self.mix.state(),
            "chances": self._chances,
            "changes": self._changes_without_job(),
            "size": self._fitted_size,
            "classes": self._fitted_classes,
            "inherited": self._is_inherited or not keep_samples,
        }

    def load(self, saved: Saved) -> None:
        shape = self._knowledge.statistics.shape
        self.fit = Fit.load(saved.part("fit"), shape)
        self._chances = saved.floats("chances", None, len(EXPERTS), low=1e-12, high=2)
        self.changes = saved.number("changes")
        self._is_inherited = saved.value("inherited", bool)
        self._fitted_size = saved.number("size")
        self._fitted_classes = saved.amounts("classes", None)
        saved.require("classes", self._fitted_classes.size <= shape[0], "it has too many classes")
        if saved.has("mix"):
            self.mix = DriftMixture.load(saved.part("mix"), self._knowledge.settings.model, shape)
        self._reshape()

    def _fit_is_due(self) -> bool:
        knowledge = self._knowledge
        size = self._fitted_size
        if not self.changes or not knowledge.statistics.classes.any():
            return False
        if self._is_inherited and 2 * knowledge.pool.log.size < max(self.fit.rows, 1):
            return False
        if size < YOUNG or self.changes >= size * (GROWTH if size < POOL_ROWS else LATE_GROWTH):
            return True
        return self.changes >= size / 100 and self._a_class_has_doubled()

    def _a_class_has_doubled(self) -> bool:
        weights = self._class_weights()
        return bool((weights > 2 * padded(self._fitted_classes, weights.shape)).any())

    def _review_is_due(self) -> bool:
        window = self._knowledge.window
        if self.mix:
            return window.untested >= BLOCK or window.is_amended
        return window.untested >= MAX_TESTED

    def _class_weights(self) -> Floats:
        return self._knowledge.statistics.scale * self._knowledge.statistics.classes

    def _begin_fit(self) -> Callable[[], Fit]:
        knowledge = self._knowledge
        draw = knowledge.pool.draw(hash_names(names := knowledge.fields.names))
        self.changes, self._fitted_classes, self._is_inherited = 0, self._class_weights(), False
        remembered = max(float(self._fitted_classes.sum()), POOL_ROWS) if knowledge.clock else knowledge.learned
        self._fitted_size = min(knowledge.learned, remembered)
        field_hashes = hash_names([name.strip().casefold() for name in names])
        return partial(fit, knowledge.statistics.restricted_to(draw.rows), draw, field_hashes, knowledge.budget.margins)

    def _adopt_fit(self, found: Fit) -> None:
        self.fit = found
        self._reshape()

    def _adopt_review(self, review: Review) -> None:
        self._chances, self.mix = review
        self._reshape()

    def _start(self, work: Callable[[], Any], adopt: Callable[[Any], None], executor: Executor | None) -> bool:
        """Returns whether the result is in already."""
        if executor:
            self._job = _Job(executor.submit(work), adopt, [])
        else:
            adopt(work())
        return executor is None

    def _collect(self, *, wait: bool) -> bool:
        if not self._job or not (wait or self._job.future.done()):
            return False
        job = self._job
        self._job = None
        result = job.future.result()
        _keep_fields(result.mix if isinstance(result, Review) else result, job.evictions)
        job.adopt(result)
        return True

    def _changes_without_job(self) -> float:
        """If the job under way is lost, enough for a fit to be due again."""
        return self.changes + (self._fitted_size if self._job else 0)


def _keep_fields(tuning: Fit | DriftMixture | None, evictions: list[Ints]) -> None:
    for part in (tuning.whole, tuning.partial) if isinstance(tuning, Fit) else filter(None, [tuning]):
        for kept in evictions:
            part.keep_fields(kept)


def _share(part: Any, rest: Any) -> Any:
    return part / np.maximum(part + rest, np.finfo(float).tiny)
