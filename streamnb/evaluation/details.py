"""What a report shows beyond the scores, gathered in memory that does not grow with the rows."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays.jit import Floats
from streamnb.evaluation.scores import binned
from streamnb.evaluation.trial import ScoredBlock

STEPS = 100
"""Thresholds are tried in steps of one hundredth."""

MAX_SEGMENTS = 100
"""The most points on the learning curve. Each stands for a segment, a run of blocks."""

MISTAKES = 20
_RIGHT = 1
"""In counts of [wrong or right, STEPS], the row of the right answers."""


class Mistake(NamedTuple):
    """A wrong answer, with the row of the file that got it."""

    confidence: float
    line: int
    truth: str
    answer: str
    row: Any


class CurvePoint(NamedTuple):
    """What follows from answering only where the probability reaches a threshold."""

    threshold: float
    coverage: float
    precision: float
    recall: float


class Curve(NamedTuple):
    """A `CurvePoint` for each step from 0 up to the last threshold that any row reaches, as columns."""

    thresholds: Floats
    coverage: Floats
    precision: Floats
    recall: Floats

    @classmethod
    def of(cls, counts: Floats, missed: float = 0) -> "Curve":
        """Builds the curve from the weights at each step, [wrong or right, STEPS].

        `missed` is the weight of rows that count against recall at every threshold.
        """
        wrong, right = counts[:, ::-1].cumsum(axis=1)[:, ::-1]  # The weight at each step or above it.
        steps = np.flatnonzero(wrong + right)
        answered = (wrong + right)[steps]
        hits = right[steps]
        relevant = (right[0] + missed) or 1
        return cls(steps / STEPS, answered / counts.sum(), hits / answered, hits / relevant)

    def points(self, thresholds: Iterable[float]) -> list[CurvePoint]:
        """Returns the points at those of the thresholds that the curve reaches."""
        steps = (round(threshold * STEPS) for threshold in thresholds)
        return [
            CurvePoint(self.thresholds[step], self.coverage[step], self.precision[step], self.recall[step])
            for step in steps
            if step < self.thresholds.size
        ]


class Details:
    """Gathers the learning curve, the threshold curves and the most confident mistakes from scored blocks."""

    def __init__(self) -> None:
        self.mistakes: list[Mistake] = []
        self._segments: list[Floats] = []
        """For each segment: its rows, their weight, and the weight of the right answers."""
        self._blocks = 0
        self._blocks_per_segment = 1
        self._by_confidence = np.zeros((2, STEPS))
        self._by_familiarity = np.zeros((2, STEPS))
        self._by_class: defaultdict[str, Floats] = defaultdict(lambda: np.zeros((2, STEPS)))

    def add(self, scored: ScoredBlock) -> None:
        grades = scored.grades
        self._extend_learning(np.array([grades.weights.size, grades.weights.sum(), grades.weights @ grades.right]))
        self._count_probabilities(scored)
        self._keep_mistakes(scored)

    def learning(self) -> tuple[Floats, Floats, Floats]:
        """Returns the rows scored by the end of each segment, the accuracy within it, and the accuracy so far."""
        rows, weight, right = np.array(self._segments).T
        return rows.cumsum(), right / weight, right.cumsum() / weight.cumsum()

    def confidence_curve(self) -> Curve:
        """Returns what each value of `predictions.min_confidence` would do."""
        return Curve.of(self._by_confidence)

    def familiarity_curve(self) -> Curve:
        """Returns what each value of `predictions.min_familiarity` would do."""
        return Curve.of(self._by_familiarity)

    def class_curve(self, name: str, support: float) -> Curve:
        """Returns what each threshold for one class would do. `support` is the weight of its rows."""
        counts = self._by_class[name]
        return Curve.of(counts, missed=support - counts[_RIGHT].sum())

    def _extend_learning(self, totals: Floats) -> None:
        """Adds a block to the last segment or to a new one. When all are full, neighbours join in pairs."""
        if self._blocks == MAX_SEGMENTS * self._blocks_per_segment:
            self._segments = list(np.add(self._segments[::2], self._segments[1::2]))
            self._blocks_per_segment *= 2
        if self._blocks % self._blocks_per_segment:
            self._segments[-1] += totals
        else:
            self._segments.append(totals)
        self._blocks += 1

    def _count_probabilities(self, scored: ScoredBlock) -> None:
        grades = scored.grades
        if not grades.classes:
            return
        is_true = (grades.truths[:, None] == np.arange(len(grades.classes))).astype(int)
        steps = binned(scored.probabilities, STEPS)
        likeliest = np.arange(len(steps)), scored.probabilities.argmax(axis=1)
        np.add.at(self._by_confidence, (is_true[likeliest], steps[likeliest]), grades.weights)
        np.add.at(self._by_familiarity, (is_true[likeliest], binned(scored.familiarity, STEPS)), grades.weights)
        for column, name in enumerate(grades.classes):
            np.add.at(self._by_class[name], (is_true[:, column], steps[:, column]), grades.weights)

    def _keep_mistakes(self, scored: ScoredBlock) -> None:
        least = self.mistakes[-1].confidence if len(self.mistakes) == MISTAKES else 0
        block = scored.block
        rows = np.flatnonzero(~scored.grades.right)
        wrong = scored.grades.take(rows)
        confidences = wrong.confidences.tolist()
        for row, (truth, answer), confidence in zip(rows.tolist(), wrong.named(), confidences, strict=True):
            if answer is not None and confidence > least:
                self.mistakes.append(Mistake(confidence, int(block.lines[row]), truth, answer, block.row(row)))
        self.mistakes.sort(key=lambda mistake: -mistake.confidence)
        del self.mistakes[MISTAKES:]
