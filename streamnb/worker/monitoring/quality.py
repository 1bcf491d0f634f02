"""Live quality: labeled samples are scored before they are learned, in a small share of the loop's time."""

import time
from collections.abc import Callable

import numpy as np

from streamnb.evaluation.grading import Grades, grade, log_loss
from streamnb.model import Model
from streamnb.samples.batch import Samples
from streamnb.worker.monitoring.metrics import Metrics

TIME_SHARE = 0.03
MAX_SAMPLES = 256
"""Scoring more at once would hold up an answer."""

_MAX_CREDIT = 0.05
"""The most seconds of scoring that a quiet spell saves up for a burst."""


class Quality:
    """Feeds the quality metrics, and keeps the time that takes to TIME_SHARE."""

    def __init__(self, model: Model, metrics: Metrics, clock: Callable[[], float] = time.monotonic) -> None:
        self._model = model
        self._metrics = metrics
        self._clock = clock
        self._random = np.random.default_rng(0)
        self._paused_until = -np.inf

    def score(self, samples: Samples) -> None:
        """Answers samples that are about to be learned and counts the result, unless it is pausing.

        Each call that scores is followed by a pause in proportion to the time that it took.
        """
        started = self._clock()
        if started < self._paused_until or self._model.class_count < 2 or not samples.label_names:
            return
        if samples.size > MAX_SAMPLES:
            samples = self._random_subset(samples)
        answers = self._model.predict(samples, top=None)
        self._count(grade(samples, answers))
        cost = self._clock() - started
        pause_from = max(self._paused_until, started - _MAX_CREDIT / TIME_SHARE)
        self._paused_until = pause_from + cost / TIME_SHARE

    def _random_subset(self, samples: Samples) -> Samples:
        """Picks MAX_SAMPLES rows. A fixed stride could fall in step with a sender that alternates its labels."""
        return samples.take(self._random.choice(samples.size, MAX_SAMPLES, replace=False))

    def _count(self, grades: Grades) -> None:
        self._metrics.actual.add(grades.label_names, grades.labels, grades.weights)
        self._metrics.guessed.add(grades.classes, grades.answers, grades.weights)
        self._metrics.correct.add(grades.classes, grades.answers, grades.weights * grades.right)
        # Rounding can put a probability just above 1, and a counter may not go down.
        probabilities = np.minimum(grades.truth_probabilities, 1)
        self._metrics.log_loss.inc(log_loss(probabilities, grades.weights))
