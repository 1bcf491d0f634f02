"""Answers on their way to the predictions topic."""

import time
from concurrent.futures import Future
from functools import partial

import msgspec
import numpy as np

from streamnb import members
from streamnb.arrays.jit import Flags, Ints
from streamnb.samples.batch import Samples
from streamnb.samples.packed import Problem
from streamnb.settings import Settings
from streamnb.transport import HeaderFilter, Messages, Send
from streamnb.worker.inputs.batches import InputBatch
from streamnb.worker.monitoring.metrics import Metrics
from streamnb.worker.steps.answering import Answered
from streamnb.worker.steps.dead_letters import DeadLetters
from streamnb.worker.steps.delivery import Delivery

TRACE_HEADERS = (
    *("traceparent", "tracestate", "b3", "x-b3-*", "uber-trace-id", "sentry-trace", "x-amzn-trace-id"),
    *("x-datadog-trace-id", "x-datadog-parent-id", "x-datadog-sampling-priority", "x-request-id"),
    *("correlation-id", "correlation_id", "correlationid", "x-correlation-id", "kafka_correlationid"),
)

WORKER_HEADER = "__streamnb.worker"


_TOO_LARGE = Problem(
    "answer_too_large",
    "with its id, key, headers and echoed fields the answer is too large for the predictions topic: "
    "shorten them, or raise the topic's max.message.bytes",
)


class Replying:
    """Turns a batch's answers into Kafka messages, and hands them to the delivery."""

    def __init__(
        self, settings: Settings, room: int, dead_letters: DeadLetters, delivery: Delivery, metrics: Metrics
    ) -> None:
        """`room` is the size of the largest message that the predictions topic takes."""
        self._room = room
        self._dead_letters = dead_letters
        self._delivery = delivery
        self._metrics = metrics
        self.max_rows = delivery.max_rows
        self._signature = WORKER_HEADER, settings.name.encode()
        self._topic = settings.topics.predictions
        self._headers = HeaderFilter([*TRACE_HEADERS, *settings.predictions.headers], self._signature)

    def reply(self, batch: InputBatch, samples: Samples, answered: Answered) -> None:
        """Sends each answer with its request's key and headers, and a dead letter for each bad request."""
        records = batch.records
        skipped = samples.skipped
        messages = Messages(answered.json, records.keys, self._headers.apply(records.headers))
        asked_at = records.timestamps
        if skipped.any():
            messages = messages.take(~skipped)
            asked_at = asked_at[~skipped]
            self._metrics.skipped.labels("unlabeled").inc(records.size - messages.size)
        sends, problems = self._sends(batch, messages, skipped)
        sends += self._dead_letters.sends(batch, samples.problems | problems)
        batch.done.add_done_callback(partial(self._count_acknowledged, asked_at))
        self._delivery.deliver(batch, sends)

    def _sends(self, batch: InputBatch, messages: Messages, skipped: Flags) -> tuple[list[Send], dict[int, Problem]]:
        """Returns the sends of these answers, and a problem for each row whose answer the topic would refuse.

        Such an answer is replaced by a bare one, or it would stop every replica.
        """
        too_large = messages.sizes() > self._room
        if not too_large.any():
            return [Send(self._topic, messages)], {}
        rows = np.flatnonzero(~skipped)[too_large].tolist()
        values = [_bare_answer(*batch.records.position(row)) for row in rows]
        bare = Messages.of(values, headers=[[self._signature]] * len(rows))
        sends = [Send(self._topic, messages.take(~too_large)), Send(self._topic, bare)]
        return sends, dict.fromkeys(rows, _TOO_LARGE)

    def _count_acknowledged(self, asked_at: Ints, done: Future[None]) -> None:
        if asked_at.size and not done.cancelled() and not done.exception():
            self._metrics.predictions.inc(asked_at.size)
            self._metrics.latency.observe(np.maximum(time.time() - asked_at[asked_at > 0] / 1000, 0))


def _bare_answer(partition: int, offset: int) -> bytes:
    return msgspec.json.encode({members.LABEL: None, members.REASON: "invalid", members.REF: f"{partition}:{offset}"})
