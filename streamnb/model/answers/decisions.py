"""From probabilities to answers: the ranking, thresholds and abstention."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from streamnb.arrays.jit import Bytes, Flags, Floats, Int32s, inlined, kernel
from streamnb.model.numbering import NOWHERE
from streamnb.samples.labels import by_class
from streamnb.settings import PredictionSettings

REASONS = (None, "untrained", "invalid", "low_confidence", "no_evidence", "unfamiliar")
ANSWERED, UNTRAINED, INVALID, LOW_CONFIDENCE, NO_EVIDENCE, UNFAMILIAR = range(len(REASONS))

Explanation = list[dict[str, Any]]


@dataclass(slots=True)
class Answers:
    """The answers to a batch, as columns."""

    size: int
    classes: list[str]
    learned: int
    labels: Int32s
    """An index into `classes`, or NOWHERE for a null label."""
    confidence: Floats
    familiarity: Floats
    reasons: Bytes
    """An index into REASONS."""
    ranked: Int32s
    """[rows, top] the likeliest classes, best first; NOWHERE in a row that has no answer."""
    shares: Floats
    """[rows, top] their probabilities."""
    explanations: dict[int, Explanation] = field(default_factory=dict)
    tokens: int = 0
    unknown_tokens: int = 0

    @classmethod
    def empty(cls, rows: int, top: int, classes: list[str], learned: int) -> Self:
        return cls(
            rows,
            classes,
            learned,
            labels=np.empty(rows, np.int32),
            confidence=np.empty(rows),
            familiarity=np.empty(rows),
            reasons=np.empty(rows, np.uint8),
            ranked=np.empty((rows, top), np.int32),
            shares=np.empty((rows, top)),
        )

    def withhold(self, rows: slice | list[int], reason: int) -> None:
        """Leaves these rows without an answer."""
        self.labels[rows] = NOWHERE
        self.confidence[rows] = 0
        self.familiarity[rows] = 0
        self.reasons[rows] = reason
        self.ranked[rows] = NOWHERE
        self.shares[rows] = 0


class Policy(NamedTuple):
    """How a label is chosen."""

    candidates: Int32s  # the classes that have samples, by name, so that ties do not depend on order
    flagged: Int32s  # the classes that have a threshold
    thresholds: Floats  # [flagged]
    min_confidence: float
    min_familiarity: float

    @classmethod
    def of(cls, settings: PredictionSettings, names: list[str], class_weights: Floats) -> Self:
        alive = sorted(class_weights.nonzero()[0].tolist(), key=names.__getitem__)
        given = by_class(settings.thresholds, names)
        flagged = [label for label in alive if names[label] in given]
        thresholds = np.array([given[names[label]] for label in flagged], float)
        least = (float(settings.min_confidence), float(settings.min_familiarity))
        return cls(np.array(alive, np.int32), np.array(flagged, np.int32), thresholds, *least)


def decide(probabilities: Floats, has_evidence: Flags, policy: Policy, answers: Answers, span: slice) -> None:
    """Fills a span of the answers from `probabilities` [rows, classes]. It has its familiarity already."""
    _decide(
        probabilities,
        has_evidence,
        policy,
        answers.labels[span],
        answers.confidence[span],
        answers.familiarity[span],
        answers.reasons[span],
        answers.ranked[span],
        answers.shares[span],
    )


@kernel
def _decide(
    probabilities: Floats,
    has_evidence: Flags,
    policy: Policy,
    labels: Int32s,
    confidence: Floats,
    familiarity: Floats,
    reasons: Bytes,
    ranked: Int32s,
    shares: Floats,
) -> None:
    """Of the classes that reach their threshold, the one furthest past it wins. Otherwise the likeliest does."""
    for row in range(labels.size):
        label = _rank(probabilities[row], policy.candidates, ranked[row], shares[row])
        likeliest = label
        excess = 0.0
        for at in range(policy.flagged.size):
            ratio = probabilities[row, policy.flagged[at]] / policy.thresholds[at]
            if ratio >= 1 and ratio > excess:
                label = policy.flagged[at]
                excess = ratio
        labels[row] = label
        confidence[row] = probabilities[row, label]
        reasons[row] = ANSWERED if has_evidence[row] else NO_EVIDENCE
        familiarity[row] *= has_evidence[row]
        if familiarity[row] < policy.min_familiarity:
            labels[row] = NOWHERE
            confidence[row] = probabilities[row, likeliest]
            reasons[row] = UNFAMILIAR
        elif excess == 0 and confidence[row] < policy.min_confidence:
            labels[row] = NOWHERE
            reasons[row] = LOW_CONFIDENCE


@inlined
def _rank(probabilities: Floats, candidates: Int32s, ranked: Int32s, shares: Floats) -> int:
    """Fills `ranked` and `shares` [top] by insertion, and returns the likeliest class."""
    best: int = candidates[0]
    filled = 0
    for candidate in candidates:
        share = probabilities[candidate]
        best = candidate if share > probabilities[best] else best
        place = filled
        filled = min(filled + 1, ranked.size)
        while place and share > shares[place - 1]:
            if place < ranked.size:
                ranked[place] = ranked[place - 1]
                shares[place] = shares[place - 1]
            place -= 1
        if place < ranked.size:
            ranked[place] = candidate
            shares[place] = share
    return best
