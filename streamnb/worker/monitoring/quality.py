"""Live quality: labeled samples are scored before they are learned, in a small share of the loop's time."""

import time
from collections.abc import Callable

import numpy as np

from streamnb.model import Answers, Model
from streamnb.samples.batch import Samples
from streamnb.worker.monitoring.metrics import Metrics

TIME_SHARE = 0.03
MAX_SAMPLES = 256
"""Scoring more at once would hold up an answer."""

_MAX_CREDIT = 0.05
_LEAST_PROBABILITY = 1e-15


class Quality:
    def __init__(self, model: Model, metrics: Metrics, clock: Callable[[], float] = time.monotonic) -> None:
        self._model = model
        self._metrics = metrics
        self._clock = clock
        self._random = np.random.default_rng(0)
        self._paid_until = -np.inf

    def score(self, samples: Samples) -> None:
        """Each moment spent here is paid for by a pause, and a quiet spell saves up for a burst."""
        started = self._clock()
        if started < self._paid_until or self._model.class_count < 2 or not samples.label_names:
            return
        few = samples if samples.size <= MAX_SAMPLES else self._spread(samples)
        self._count(few, self._model.predict(few, top=None))
        cost = self._clock() - started
        self._paid_until = max(self._paid_until, started - _MAX_CREDIT / TIME_SHARE) + cost / TIME_SHARE

    def _spread(self, samples: Samples) -> Samples:
        """A fixed stride could fall in step with a sender that alternates its labels."""
        return samples.take(self._random.choice(samples.size, MAX_SAMPLES, replace=False))

    def _count(self, samples: Samples, answers: Answers) -> None:
        indexes = {name: index for index, name in enumerate(answers.classes)}
        unseen = len(indexes)
        truth = np.array([*(indexes.get(name, unseen) for name in samples.label_names), unseen])[samples.labels]
        weights = np.where(samples.labels >= 0, samples.weights, 0)
        given = np.where(answers.ranked == truth[:, None], answers.shares, 0).sum(axis=1)
        self._metrics.actual.add(samples.label_names, samples.labels, weights)
        self._metrics.guessed.add(answers.classes, answers.labels, weights)
        self._metrics.correct.add(answers.classes, answers.labels, weights * (answers.labels == truth))
        self._metrics.log_loss.inc(abs(float(weights @ np.log(given.clip(_LEAST_PROBABILITY, 1)))))
