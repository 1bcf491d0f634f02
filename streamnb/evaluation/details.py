"""What a report shows beyond the scores, gathered in memory that does not grow with the rows."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays.jit import Floats
from streamnb.evaluation.scores import binned
from streamnb.evaluation.trial import ScoredBlock

STEPS = 100
"""Thresholds are tried in steps of one hundredth."""

MAX_SEGMENTS = 100
MISTAKES = 20


class Mistake(NamedTuple):
    confidence: float
    line: int
    truth: str
    answer: str
    row: Any


class Curve(NamedTuple):
    """What follows from answering only from each threshold on, for the thresholds that any row reaches."""

    thresholds: Floats
    coverage: Floats
    precision: Floats
    recall: Floats

    @classmethod
    def of(cls, counts: Floats, missed: float = 0) -> "Curve":
        """`counts` is [wrong or right, STEPS]. `missed` were right at no threshold."""
        wrong, right = counts[:, ::-1].cumsum(axis=1)[:, ::-1]
        steps = np.flatnonzero(wrong + right)
        answered = (wrong + right)[steps]
        hits = right[steps]
        return cls(steps / STEPS, answered / counts.sum(), hits / answered, hits / ((right[0] + missed) or 1))


class Details:
    def __init__(self) -> None:
        self.mistakes: list[Mistake] = []
        self._segments: list[Floats] = []
        """Runs of blocks: their rows, their weight, and the weight of the right answers."""
        self._blocks = 0
        self._blocks_per_segment = 1
        self._by_confidence = np.zeros((2, STEPS))
        self._by_class: defaultdict[str, Floats] = defaultdict(lambda: np.zeros((2, STEPS)))

    def add(self, scored: ScoredBlock) -> None:
        right = np.array([truth == answer for truth, answer in zip(scored.truths, scored.answers, strict=True)])
        self._extend_learning(np.array([right.size, scored.weights.sum(), scored.weights @ right]))
        self._count_probabilities(scored)
        self._keep_mistakes(scored, np.flatnonzero(~right).tolist())

    def learning(self) -> tuple[Floats, Floats, Floats]:
        """The rows scored by the end of each segment, the accuracy within it, and the accuracy so far."""
        rows, weight, right = np.array(self._segments).T
        return rows.cumsum(), right / weight, right.cumsum() / weight.cumsum()

    def confidence_curve(self) -> Curve:
        return Curve.of(self._by_confidence)

    def class_curve(self, name: str, support: float) -> Curve:
        counts = self._by_class[name]
        return Curve.of(counts, missed=support - counts[1].sum())

    def _extend_learning(self, totals: Floats) -> None:
        if self._blocks == MAX_SEGMENTS * self._blocks_per_segment:
            self._segments = list(np.add(self._segments[::2], self._segments[1::2]))
            self._blocks_per_segment *= 2
        if self._blocks % self._blocks_per_segment:
            self._segments[-1] += totals
        else:
            self._segments.append(totals)
        self._blocks += 1

    def _count_probabilities(self, scored: ScoredBlock) -> None:
        if not scored.classes:
            return
        is_true = (np.array(scored.truths, object)[:, None] == np.array(scored.classes, object)).astype(int)
        steps = binned(scored.probabilities, STEPS)
        top = np.arange(len(steps)), scored.probabilities.argmax(axis=1)
        np.add.at(self._by_confidence, (is_true[top], steps[top]), scored.weights)
        for column, name in enumerate(scored.classes):
            np.add.at(self._by_class[name], (is_true[:, column], steps[:, column]), scored.weights)

    def _keep_mistakes(self, scored: ScoredBlock, rows: list[int]) -> None:
        least = self.mistakes[-1].confidence if len(self.mistakes) == MISTAKES else 0
        block = scored.block
        for row in rows:
            answer = scored.answers[row]
            confidence = float(scored.confidences[row])
            if answer is not None and confidence > least:
                self.mistakes.append(
                    Mistake(confidence, int(block.lines[row]), scored.truths[row], answer, block.row(row))
                )
        self.mistakes.sort(key=lambda mistake: -mistake.confidence)
        del self.mistakes[MISTAKES:]
