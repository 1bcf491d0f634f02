"""Running scores of answers against the truth, in memory that does not grow with the rows."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamnb.arrays.jit import Floats, Ints

BLOCK = 100
"""Test-then-train answers this many rows before it learns them."""

CALIBRATION_BINS = 10
LEAST_CHANCE = 1e-15
"""What log loss charges for a class that the model has not met."""


class Scorecard:
    def __init__(self) -> None:
        self.scored = 0
        self.confusion: defaultdict[tuple[str, str | None], float] = defaultdict(float)
        """The weight of each truth and answer. The answer None is an abstention."""
        self.calibration = np.zeros((3, CALIBRATION_BINS))
        """For each bin of confidence: the weight of its answers, of the right ones, and their confidence."""
        self._loss = 0.0

    def add(
        self,
        truths: Sequence[str],
        answers: Sequence[str | None],
        confidences: ArrayLike,
        chances: ArrayLike,
        weights: ArrayLike | None = None,
    ) -> None:
        """`chances` are the probabilities that the true classes were given."""
        weight = np.ones(len(truths)) if weights is None else np.asarray(weights, float)
        pairs = list(zip(truths, answers, strict=True))
        self.scored += len(pairs)
        for pair, amount in zip(pairs, weight.tolist(), strict=True):
            self.confusion[pair] += amount
        self._loss -= float(weight @ np.log(np.maximum(chances, LEAST_CHANCE)))
        answered = np.array([answer is not None for answer in answers], bool)
        right = np.array([truth == answer for truth, answer in pairs], bool)
        confidence = np.asarray(confidences, float)[answered]
        bins = binned(confidence, CALIBRATION_BINS)
        for totals, values in zip(self.calibration, (1, right[answered], confidence), strict=True):
            np.add.at(totals, bins, weight[answered] * values)

    def summary(self) -> dict[str, Any]:
        """Shares are fractions. An abstention is not right, and `coverage` is the share answered."""
        classes = self._classes()
        total = sum(self.confusion.values())
        answered, right, confidence = self.calibration
        return {
            "scored": self.scored,
            "accuracy": ratio(right.sum(), total),
            "baseline": ratio(max((each["support"] for each in classes.values()), default=0), total),
            "macro_f1": ratio(sum(each["f1"] for each in classes.values()), len(classes)),
            "log_loss": ratio(self._loss, total),
            "ece": ratio(np.abs(right - confidence).sum(), answered.sum()),
            "coverage": ratio(answered.sum(), total),
            "classes": classes,
        }

    def _classes(self) -> dict[str, dict[str, float]]:
        """Commonest first."""
        support: defaultdict[str, float] = defaultdict(float)
        given: defaultdict[str | None, float] = defaultdict(float)
        for (truth, answer), weight in self.confusion.items():
            support[truth] += weight
            given[answer] += weight
        names = {*support, *(answer for answer in given if answer is not None)}
        return {
            name: _class_scores(self.confusion.get((name, name), 0), support[name], given[name])
            for name in sorted(names, key=lambda name: (-support[name], name))
        }


def _class_scores(right: float, support: float, given: float) -> dict[str, float]:
    return {
        "support": support,
        "precision": ratio(right, given),
        "recall": ratio(right, support),
        "f1": ratio(2 * right, support + given),
    }


def binned(shares: Floats, bins: int) -> Ints:
    return np.minimum((shares * bins).astype(np.int64), bins - 1)


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0
