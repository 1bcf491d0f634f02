"""From probabilities to answers: the ranking, thresholds and abstention."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays.jit import Bytes, Floats, Int32s, kernel
from streamnb.model.rows import NOWHERE

REASONS = (None, "untrained", "invalid", "low_confidence", "no_evidence")
ANSWERED, UNTRAINED, INVALID, LOW_CONFIDENCE, NO_EVIDENCE = range(5)


@dataclass(slots=True)
class Answers:
    size: int
    classes: list[str]
    learned: int
    labels: Int32s
    """An index into `classes`, or NOWHERE for a null label."""
    confidence: Floats
    reasons: Bytes
    """An index into REASONS."""
    ranked: Int32s
    """[rows, top], best first; NOWHERE in a row that has no answer."""
    shares: Floats
    explanations: dict[int, list[dict[str, Any]]] = field(default_factory=dict)
    tokens: int = 0
    unknown_tokens: int = 0

    def withhold(self, rows: Any, reason: int) -> None:
        self.labels[rows] = NOWHERE
        self.confidence[rows] = 0
        self.reasons[rows] = reason
        self.ranked[rows] = NOWHERE
        self.shares[rows] = 0


def empty_answers(rows: int, top: int, classes: list[str], learned: int) -> Answers:
    return Answers(
        rows,
        classes,
        learned,
        np.empty(rows, np.int32),
        np.empty(rows),
        np.empty(rows, np.uint8),
        np.empty((rows, top), np.int32),
        np.empty((rows, top)),
    )


class Policy(NamedTuple):
    candidates: Int32s  # the classes that have samples, by name, so that ties do not depend on order
    flagged: Int32s  # the classes that have a threshold
    thresholds: Floats
    min_confidence: float


def decide(probabilities: Floats, known: Int32s, policy: Policy, answers: Answers, span: slice) -> None:
    choices = answers.labels[span], answers.confidence[span], answers.reasons[span]
    _decide(probabilities, known, policy, *choices, answers.ranked[span], answers.shares[span])


@kernel
def _decide(
    probabilities: Floats,
    known: Int32s,
    policy: Policy,
    labels: Int32s,
    confidence: Floats,
    reasons: Bytes,
    ranked: Int32s,
    shares: Floats,
) -> None:
    """Of the classes that reach their threshold, the one furthest past it wins. Otherwise the likeliest does."""
    top = ranked.shape[1]
    for row in range(labels.size):
        label = policy.candidates[0]
        filled = 0
        for candidate in policy.candidates:
            share = probabilities[row, candidate]
            label = candidate if share > probabilities[row, label] else label
            place = filled
            filled = min(filled + 1, top)
            while place and share > shares[row, place - 1]:
                if place < top:
                    ranked[row, place] = ranked[row, place - 1]
                    shares[row, place] = shares[row, place - 1]
                place -= 1
            if place < top:
                ranked[row, place] = candidate
                shares[row, place] = share
        excess = 0.0
        for at in range(policy.flagged.size):
            ratio = probabilities[row, policy.flagged[at]] / policy.thresholds[at]
            if ratio >= 1 and ratio > excess:
                label = policy.flagged[at]
                excess = ratio
        labels[row] = label
        confidence[row] = probabilities[row, label]
        reasons[row] = ANSWERED if known[row] else NO_EVIDENCE
        if excess == 0 and confidence[row] < policy.min_confidence:
            labels[row] = NOWHERE
            reasons[row] = LOW_CONFIDENCE
