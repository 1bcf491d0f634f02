"""Running scores of answers against the truth, in memory that does not grow with the rows."""

from collections import defaultdict
from typing import Any

import numpy as np

from streamnb.arrays.jit import Floats, Ints
from streamnb.evaluation.grading import Grades, log_loss

BLOCK = 100
"""Test-then-train answers this many rows before it learns them."""

CALIBRATION_BINS = 10


class Scorecard:
    """Sums the grades of many blocks into a confusion matrix, a calibration table and a log loss."""

    def __init__(self) -> None:
        self.scored = 0
        self.confusion: defaultdict[tuple[str, str | None], float] = defaultdict(float)
        """The weight of each truth and answer. The answer None is an abstention."""
        self.calibration = np.zeros((3, CALIBRATION_BINS))
        """[3, bins]: the weight of the answers in each bin of confidence, of the right ones, and their confidence."""
        self._loss = 0.0

    def add(self, grades: Grades) -> None:
        """Counts a batch in which every row has a label."""
        self.scored += grades.weights.size
        for pair, weight in zip(grades.named(), grades.weights.tolist(), strict=True):
            self.confusion[pair] += weight
        self._loss += log_loss(grades.truth_probabilities, grades.weights)
        self._calibrate(grades.take(np.flatnonzero(grades.answers >= 0)))

    def _calibrate(self, grades: Grades) -> None:
        bins = binned(grades.confidences, CALIBRATION_BINS)
        answered, right, confidence = self.calibration
        np.add.at(answered, bins, grades.weights)
        np.add.at(right, bins, grades.weights * grades.right)
        np.add.at(confidence, bins, grades.weights * grades.confidences)

    def summary(self) -> dict[str, Any]:
        """Returns the scores, with shares as fractions. `coverage` is the share of rows that were answered."""
        classes = self._classes()
        total = sum(self.confusion.values())
        answered, right, confidence = self.calibration
        commonest = max((each["support"] for each in classes.values()), default=0)
        return {
            "scored": self.scored,
            "accuracy": ratio(right.sum(), total),
            "baseline": ratio(commonest, total),
            "macro_f1": ratio(sum(each["f1"] for each in classes.values()), len(classes)),
            "log_loss": ratio(self._loss, total),
            "ece": ratio(np.abs(right - confidence).sum(), answered.sum()),
            "coverage": ratio(answered.sum(), total),
            "classes": classes,
        }

    def _classes(self) -> dict[str, dict[str, float]]:
        """Scores each class, the commonest first."""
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
    """Returns which of so many equal bins from 0 to 1 each share falls in."""
    return np.minimum((shares * bins).astype(np.int64), bins - 1)


def ratio(part: float, whole: float) -> float:
    """Divides, and gives 0 where there is nothing to divide by."""
    return float(part / whole) if whole else 0.0
