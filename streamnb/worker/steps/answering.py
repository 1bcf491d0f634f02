"""A batch of requests to its predictions."""

import math
import time
from concurrent.futures import Future
from functools import partial
from typing import Protocol

import msgspec
import numpy as np

from streamnb.arrays.jit import Flags, Ints
from streamnb.model import REASONS, Answers, Model
from streamnb.model.answers.json import encode_answers
from streamnb.samples.batch import Samples
from streamnb.samples.packed import Problem
from streamnb.transport import HeaderFilter, Messages, Send, Writer
from streamnb.worker.inputs.batches import InputBatch
from streamnb.worker.monitoring.metrics import Metrics
from streamnb.worker.steps.dead_letters import DeadLetters

TRACE_HEADERS = (
    *("traceparent", "tracestate", "b3", "x-b3-*", "uber-trace-id", "sentry-trace", "x-amzn-trace-id"),
    *("x-datadog-trace-id", "x-datadog-parent-id", "x-datadog-sampling-priority", "x-request-id"),
    *("correlation-id", "correlation_id", "correlationid", "x-correlation-id", "kafka_correlationid"),
)

WORKER_HEADER = "__streamnb.worker"


class Delivery(Protocol):
    def deliver(self, batch: InputBatch, sends: list[Send]) -> None:
        """Writes what a batch gave rise to, and sees to it that the batch is then done."""

    def max_rows(self) -> float:
        """How many requests it can take at once."""


class AtLeastOnce:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer

    def deliver(self, batch: InputBatch, sends: list[Send]) -> None:
        batch.finish_with(self._writer.send_all(sends))

    def max_rows(self) -> float:
        return math.inf


_TOO_LARGE = Problem(
    "answer_too_large",
    "with its id, key, headers and echoed fields the answer is too large for the predictions topic: "
    "shorten them, or raise the topic's max.message.bytes",
)


class Answering:
    def __init__(
        self, model: Model, room: int, dead_letters: DeadLetters, delivery: Delivery, metrics: Metrics
    ) -> None:
        """`room` is the size of the largest message that the predictions topic takes."""
        self._model = model
        self._room = room
        self._dead_letters = dead_letters
        self._delivery = delivery
        self._metrics = metrics
        self.max_rows = delivery.max_rows
        self._signature = WORKER_HEADER, model.settings.name.encode()
        self._topic = model.settings.topics.predictions
        self._headers = HeaderFilter([*TRACE_HEADERS, *model.settings.predictions.headers], self._signature)

    def answer(self, batch: InputBatch, samples: Samples) -> None:
        records = batch.records
        answers = self._model.predict(samples)
        values = encode_answers(samples, answers, batch.positions())
        messages = Messages(values, records.keys, self._headers.apply(records.headers))
        asked_at = records.timestamps
        if samples.skipped.any():
            messages = messages.take(~samples.skipped)
            asked_at = asked_at[~samples.skipped]
        sends, problems = self._sends(batch, messages, samples.skipped)
        batch.done.add_done_callback(partial(self._count_acknowledged, asked_at))
        self._delivery.deliver(batch, sends + self._dead_letters.sends(batch, samples.problems | problems))
        self._count(answers, samples.skipped)

    def _sends(self, batch: InputBatch, messages: Messages, skipped: Flags) -> tuple[list[Send], dict[int, Problem]]:
        """An answer that the topic would refuse is replaced by a bare one, or it would stop every replica."""
        too_large = messages.sizes() > self._room
        if not too_large.any():
            return [Send(self._topic, messages)], {}
        rows = np.flatnonzero(~skipped)[too_large].tolist()
        bare = Messages.of(
            [_bare_answer(*batch.records.position(row)) for row in rows], None, [[self._signature]] * len(rows)
        )
        sends = [Send(self._topic, messages.take(~too_large)), Send(self._topic, bare)]
        return sends, dict.fromkeys(rows, _TOO_LARGE)

    def _count(self, answers: Answers, skipped: Flags) -> None:
        metrics = self._metrics
        labeled = (answers.labels >= 0) & ~skipped
        metrics.predicted.add(answers.classes, answers.labels[labeled])
        metrics.confidence.observe(answers.confidence[labeled])
        metrics.tokens.inc(answers.tokens)
        metrics.unknown_tokens.inc(answers.unknown_tokens)
        if answers.reasons.any():
            for reason, count in zip(REASONS, np.bincount(answers.reasons[~skipped]).tolist(), strict=False):
                if reason and count:
                    metrics.reasons.labels(reason).inc(count)
        if passed_over := np.count_nonzero(skipped):
            metrics.skipped.labels("unlabeled").inc(int(passed_over))

    def _count_acknowledged(self, asked_at: Ints, done: Future[None]) -> None:
        if asked_at.size and not done.cancelled() and not done.exception():
            self._metrics.predictions.inc(asked_at.size)
            self._metrics.latency.observe(np.maximum(time.time() - asked_at[asked_at > 0] / 1000, 0))


def _bare_answer(partition: int, offset: int) -> bytes:
    return msgspec.json.encode({"label": None, "reason": "invalid", "_ref": f"{partition}:{offset}"})
