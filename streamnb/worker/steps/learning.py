"""A unit of labeled records into the model."""

from collections import deque
from concurrent.futures import Future, wait

import numpy as np

from streamnb.model import LearnResult, Model
from streamnb.samples.batch import Samples
from streamnb.samples.packed import Problem
from streamnb.transport import Offsets, Writer
from streamnb.worker.inputs.batches import InputBatch
from streamnb.worker.monitoring.metrics import Metrics
from streamnb.worker.monitoring.quality import Quality
from streamnb.worker.steps.dead_letters import DeadLetters


class Learning:
    def __init__(self, model: Model, offsets: Offsets, letters: DeadLetters, writer: Writer, metrics: Metrics) -> None:
        self.offsets = offsets
        """The model holds everything before these. The dict is replaced, never changed."""
        self.behind = True
        self._model = model
        self._letters = letters
        self._writer = writer
        self._metrics = metrics
        self._quality = Quality(model, metrics)
        self._unsent: deque[Future[None]] = deque()
        topics = model.settings.topics
        samples = model.settings.samples
        self._shares_topic = topics.labeled == topics.unlabeled and not samples.labeled_when

    def learn(self, unit: InputBatch, samples: Samples) -> None:
        self._quality.score(samples)
        lesson = self._model.learn(samples, unit.positions())
        self.offsets = self.offsets | unit.next_offsets
        self.behind = unit.behind
        problems = self._faults(lesson.problems)
        self._count(lesson, int(np.count_nonzero(samples.skipped)) + len(lesson.problems) - len(problems))
        self._send_letters(unit, problems)

    def letters_written(self, timeout: float) -> bool:
        """No snapshot may pass a bad record before its dead letter is acknowledged."""
        wait(self._unsent, timeout)
        self._forget_sent()
        return not self._unsent

    def _faults(self, problems: dict[int, Problem]) -> dict[int, Problem]:
        """In a topic that holds both kinds and has no filter, a record without a label is a request."""
        if not self._shares_topic:
            return problems
        return {row: problem for row, problem in problems.items() if problem.reason != "no_label"}

    def _send_letters(self, unit: InputBatch, problems: dict[int, Problem]) -> None:
        delivery = self._writer.send_all(self._letters.sends(unit, problems))
        self._unsent.append(delivery)
        self._forget_sent()
        unit.finish_with(delivery)

    def _forget_sent(self) -> None:
        while self._unsent and self._unsent[0].done() and not self._unsent[0].exception():
            self._unsent.popleft()

    def _count(self, lesson: LearnResult, skipped: int) -> None:
        metrics = self._metrics
        metrics.model_samples.set(self._model.learned)
        if lesson.learned:
            metrics.learned.inc(lesson.learned)
            metrics.last_learned.set_to_current_time()
        if lesson.evicted:
            metrics.evicted.inc(lesson.evicted)
        if skipped:
            metrics.skipped.labels("labeled").inc(skipped)
        for outcome, count in lesson.keys.items():
            if count:
                metrics.keyed.labels(outcome).inc(count)
