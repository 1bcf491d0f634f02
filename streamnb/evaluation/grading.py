"""Answers set against the true labels: the one definition that `evaluate`, `replay` and the worker's metrics share.

The worker grades on its loop's thread, so `grade` does no Python for each row, and this module imports nothing heavy.
"""

from typing import NamedTuple, Protocol, Self

import numpy as np

from streamnb.arrays.jit import Flags, Floats, Int32s, Ints
from streamnb.samples.batch import Samples

LEAST_PROBABILITY = 1e-15
"""Keeps the log loss finite for a true class that was given no probability, such as one that the model has not met."""


class RankedAnswers(Protocol):
    """What grading reads of a batch of answers. The model's `Answers` has it all, if asked for every class."""

    classes: list[str]
    labels: Int32s
    """[rows], an index into `classes`, or -1 for an abstention."""
    confidence: Floats
    ranked: Int32s
    """[rows, ranks], an index into `classes`, or -1 for none."""
    shares: Floats
    """[rows, ranks], the probability of each class in `ranked`."""


class Grades(NamedTuple):
    """How each row of a batch was answered. Every array is [rows]."""

    classes: list[str]
    truths: Ints
    """An index into `classes`, or `len(classes)` for a label that is none of them, or for no label."""
    answers: Int32s
    """An index into `classes`, or -1 for an abstention."""
    confidences: Floats
    truth_probabilities: Floats
    """The probability that the true class was given."""
    weights: Floats
    """0 for a row that has no label."""
    label_names: list[str]
    labels: Int32s
    """The truth as an index into `label_names`, which also has the labels that are no class yet."""

    @property
    def right(self) -> Flags:
        """Whether each answer is the true class. An abstention is not right."""
        right: Flags = self.answers == self.truths
        return right

    def take(self, rows: Ints) -> Self:
        return self._replace(
            truths=self.truths[rows],
            answers=self.answers[rows],
            confidences=self.confidences[rows],
            truth_probabilities=self.truth_probabilities[rows],
            weights=self.weights[rows],
            labels=self.labels[rows],
        )

    def named(self) -> list[tuple[str, str | None]]:
        """Returns each row's truth and answer by name, with None for an abstention. Every row must have a label."""
        return [
            (self.label_names[label], self.classes[answer] if answer >= 0 else None)
            for label, answer in zip(self.labels.tolist(), self.answers.tolist(), strict=True)
        ]


def grade(samples: Samples, answers: RankedAnswers) -> Grades:
    """Matches answers to the labels of the samples, row by row. The two number their classes differently."""
    indexes = {name: index for index, name in enumerate(answers.classes)}
    no_class = len(indexes)
    class_of_label = [indexes.get(name, no_class) for name in samples.label_names]
    class_of_label.append(no_class)  # For the label -1.
    truths = np.array(class_of_label)[samples.labels]
    is_truth = answers.ranked == truths[:, None]
    return Grades(
        classes=list(answers.classes),
        truths=truths,
        answers=answers.labels,
        confidences=answers.confidence,
        truth_probabilities=np.where(is_truth, answers.shares, 0).sum(axis=1),
        weights=np.where(samples.labels >= 0, samples.weights, 0),
        label_names=samples.label_names,
        labels=samples.labels,
    )


def log_loss(truth_probabilities: Floats, weights: Floats) -> float:
    """Sums -weight × ln(probability) over the rows."""
    logs = np.log(np.maximum(truth_probabilities, LEAST_PROBABILITY))
    return -float(weights @ logs)
