"""Decides when drift is reviewed, and holds what the last review gave."""

from collections.abc import Callable

from streamnb.model.learning.state import LearnedState, LearnResult
from streamnb.model.saved import Saved, State
from streamnb.model.scoring.scorer import Scorer
from streamnb.model.scoring.weights import Fit
from streamnb.model.tuning.drift.experts import BLOCK
from streamnb.model.tuning.drift.mixture import DriftMixture
from streamnb.model.tuning.drift.review import MAX_TESTED, Review, begin_review
from streamnb.model.tuning.drift.tested import Tested

VOIDING = 20
USUAL_OVERTURNS = 0.25
"""The experts' tests are void once VOIDING samples have been overturned, beyond this share of the labels meanwhile."""


class DriftWatch:
    """The mixture that is in force, if any, and the tests that it rests on."""

    def __init__(self, learned: LearnedState) -> None:
        self._learned = learned
        self.last = Review.nothing()
        self._overturned = 0.0

    @property
    def is_due(self) -> bool:
        recent = self._learned.recent
        if self._overturned >= VOIDING:
            return self._learned.follows_drift
        if self.last.mixture:
            return recent.untested >= BLOCK or recent.is_amended
        return recent.untested >= MAX_TESTED

    def follow(self, result: LearnResult) -> None:
        if self._overturned < VOIDING:
            self._overturned = max(self._overturned + result.overturned - USUAL_OVERTURNS * result.learned, 0.0)

    def void(self) -> None:
        """Makes a review due that starts afresh."""
        self._overturned = float(VOIDING)

    def begin_review(self, fit: Fit) -> Callable[[], Review]:
        if self._overturned < VOIDING:
            return begin_review(self._learned, fit, self.last, self._learned.recent.untested)
        self._overturned = 0.0
        return begin_review(self._learned, fit, Review.nothing(), MAX_TESTED)

    def scorers(self, fit: Fit) -> dict[int, Scorer]:
        """By span, for the mixture's models once they have learned the latest samples."""
        mixture = self.last.mixture
        if mixture is None:
            return {}
        mixture.catch_up(self._learned.recent, self._learned.learned)
        return mixture.scorers(fit, self._learned.budget.cache // 8)

    def state(self) -> State:
        tested, mixture = self.last
        return {"tested": tested.state(), "mixture": mixture and mixture.state(), "overturned": self._overturned}

    def load(self, saved: Saved) -> None:
        learned = self._learned
        if not learned.follows_drift:
            return
        self._overturned = saved.number("overturned")
        self.last = Review(Tested.load(saved.part("tested")), None)
        if saved.has("mixture"):
            mixture = DriftMixture.load(saved.part("mixture"), learned.settings, learned.shape)
            self.last = self.last._replace(mixture=mixture)
