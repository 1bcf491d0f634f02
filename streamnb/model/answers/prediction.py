"""Answers as Python objects."""

from collections.abc import Iterator
from itertools import count, repeat
from typing import Any

import msgspec

from streamnb import members
from streamnb.model.answers.decisions import REASONS, Answers
from streamnb.samples.batch import Samples
from streamnb.samples.packed import Problem


class Prediction(msgspec.Struct, eq=False, gc=False):
    """One answer. The label and its confidence are at hand, and the rest is made when it is asked for."""

    label: str | None
    confidence: float
    _row: int
    _answers: Answers
    _problems: dict[int, Problem]

    @property
    def familiarity(self) -> float:
        """The share of labeled samples that were less like what the model knows than this one is."""
        return float(self._answers.familiarity[self._row])

    @property
    def probabilities(self) -> dict[str, float]:
        """The likeliest classes, best first."""
        ranked = self._answers.ranked[self._row].tolist()
        shares = self._answers.shares[self._row].tolist()
        return {self._answers.classes[label]: share for label, share in zip(ranked, shares, strict=True) if label >= 0}

    @property
    def reason(self) -> str | None:
        return REASONS[int(self._answers.reasons[self._row])]

    @property
    def explanation(self) -> list[dict[str, Any]] | None:
        return self._answers.explanations.get(self._row)

    @property
    def error(self) -> str | None:
        """What is wrong with the sample, when the reason is "invalid"."""
        return self._problems[self._row].message if self._row in self._problems else None

    def to_dict(self) -> dict[str, Any]:
        """The members, as the worker would write them."""
        usual = {
            members.LABEL: self.label,
            members.CONFIDENCE: self.confidence,
            members.FAMILIARITY: self.familiarity,
            members.PROBABILITIES: self.probabilities,
        }
        rare = {members.REASON: self.reason, members.EXPLANATION: self.explanation, members.ERROR: self.error}
        return usual | {name: value for name, value in rare.items() if value is not None}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prediction) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        return f"Prediction({', '.join(f'{name}={value!r}' for name, value in self.to_dict().items())})"


def predictions_of(samples: Samples, answers: Answers) -> Iterator[Prediction]:
    """One for each row, made without a Python call for any."""
    labels = map([*answers.classes, None].__getitem__, answers.labels.tolist())
    return map(Prediction, labels, answers.confidence.tolist(), count(), repeat(answers), repeat(samples.problems))
