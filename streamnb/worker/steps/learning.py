"""A batch of labeled records into the model."""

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
    """Teaches the model each batch, moves its offsets in the same step, and sends bad records to the dead letters."""

    def __init__(
        self, model: Model, offsets: Offsets, dead_letters: DeadLetters, writer: Writer, metrics: Metrics
    ) -> None:
        self.offsets = offsets
        """The model holds everything before these. The dict is replaced, never changed."""
        self.behind = True
        self._model = model
        self._dead_letters = dead_letters
        self._writer = writer
        self._metrics = metrics
        self._quality = Quality(model, metrics)
        self._unsent: deque[Future[None]] = deque()
        topics = model.settings.topics
        samples = model.settings.samples
        self._shares_topic = topics.labeled == topics.unlabeled and not samples.labeled_when

    def learn(self, batch: InputBatch, samples: Samples) -> None:
        self._quality.score(samples)
        result = self._model.learn(samples, batch.positions())
        self.offsets = self.offsets | batch.next_offsets
        self.behind = batch.behind
        problems = self._without_requests(result.problems)
        requests = len(result.problems) - len(problems)
        self._count(result, skipped=int(np.count_nonzero(samples.skipped)) + requests)
        self._send_dead_letters(batch, problems)

    def dead_letters_written(self, timeout: float) -> bool:
        """Waits for the dead letters, and says whether all are acknowledged, as a snapshot needs."""
        wait(self._unsent, timeout)
        self._forget_sent()
        return not self._unsent

    def _without_requests(self, problems: dict[int, Problem]) -> dict[int, Problem]:
        """Drops the records that only lack a label, if one topic holds both kinds and has no filter."""
        if not self._shares_topic:
            return problems
        return {row: problem for row, problem in problems.items() if problem.reason != "no_label"}

    def _send_dead_letters(self, batch: InputBatch, problems: dict[int, Problem]) -> None:
        delivery = self._writer.send_all(self._dead_letters.sends(batch, problems))
        self._unsent.append(delivery)
        self._forget_sent()
        batch.finish_with(delivery)

    def _forget_sent(self) -> None:
        while self._unsent and self._unsent[0].done() and not self._unsent[0].exception():
            self._unsent.popleft()

    def _count(self, result: LearnResult, skipped: int) -> None:
        metrics = self._metrics
        metrics.model_samples.set(self._model.learned)
        if result.learned:
            metrics.learned.inc(result.learned)
            metrics.last_learned.set_to_current_time()
        if result.evicted:
            metrics.evicted.inc(result.evicted)
        if skipped:
            metrics.skipped.labels("labeled").inc(skipped)
        for outcome, count in result.keys.items():
            if count:
                metrics.keyed.labels(outcome).inc(count)
