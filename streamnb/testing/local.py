"""The real worker on an embedded broker, driven step by step."""

import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Self

import msgspec
from msgspec.structs import replace

from streamnb import members
from streamnb.admin.send import encoder
from streamnb.arrays.slices import Slices
from streamnb.errors import StreamnbError
from streamnb.samples.decoding import Decoder
from streamnb.samples.reader import SampleReader
from streamnb.settings import Settings
from streamnb.settings.service import KafkaSettings, TopicSettings
from streamnb.testing.broker import Broker, Record
from streamnb.threads import start_thread
from streamnb.transport import Cluster, Messages, TopicReader, Writer
from streamnb.worker import Worker

Sample = Mapping[str, Any] | bytes
"""A dict, or a message exactly as it would be sent."""

TOPICS = TopicSettings(dead_letters="dead-letters", snapshots="")
_TIMEOUT = 600.0
_MAX_MESSAGE_BYTES = 2**26


class LocalWorker:
    """Runs a worker under the given settings, but with a broker, topics and state folder of its own.

    While `repeatable`, the model fits its weights in step with the samples, as `evaluate` does.
    """

    def __init__(self, settings: Settings, *, repeatable: bool = True) -> None:
        self.settings = settings
        self._repeatable = repeatable
        self.broker = Broker()
        self._labels_sent = 0
        self._requests_sent = 0

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._start_broker(stack)
            self._start_worker(stack)
            cluster = stack.enter_context(Cluster(self.settings.kafka))
            predictions = cluster.require(TOPICS.predictions, "topics.predictions")
            self._writer = stack.enter_context(Writer(cluster))
            self._answers = stack.enter_context(TopicReader(self.settings.kafka, predictions, {0: 0}))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _start_broker(self, stack: ExitStack) -> None:
        stack.enter_context(self.broker)
        for topic in (TOPICS.labeled, TOPICS.unlabeled, TOPICS.predictions, TOPICS.dead_letters):
            self.broker.create_topic(topic, max_message_bytes=_MAX_MESSAGE_BYTES)
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="streamnb-"))
        self.settings = replace(
            self.settings,
            kafka=KafkaSettings(bootstrap=self.broker.address, delivery=self.settings.kafka.delivery),
            topics=TOPICS,
            snapshots=replace(self.settings.snapshots, dir=folder),
        )

    def _start_worker(self, stack: ExitStack) -> None:
        self._worker = Worker(self.settings, repeatable=self._repeatable)
        self._running = start_thread("worker", self._worker.run)
        stack.callback(self._running.result)
        stack.callback(self._worker.stop)
        self._wait_until(lambda: self._worker.ready, "start")

    @property
    def metrics_address(self) -> str:
        return self._worker.metrics_address

    def learn(self, samples: Sequence[Sample] | Slices) -> None:
        """Sends labeled samples, and returns once the worker has learned them or made dead letters of them."""
        self.send_labels(samples)
        self._wait_until(lambda: self._worker.labeled_offsets.get(0, 0) >= self._labels_sent, "learn")

    def predict(self, samples: Sequence[Sample] | Slices) -> list[dict[str, Any] | None]:
        """Sends requests, and returns each one's prediction, or None if the settings' filters pass it over."""
        values = self._encode(samples)
        first = self._requests_sent
        refs = [f"0:{first + row}" for row in range(values.size)]
        awaited = {ref for ref, skip in zip(refs, self._skipped(values), strict=True) if not skip}
        answers: dict[str, dict[str, Any]] = {}

        def answered() -> bool:
            answers.update((answer[members.REF], answer) for answer in self.answers(timeout=0.25))
            return awaited <= answers.keys()

        self.send_requests(values)
        if awaited:
            self._wait_until(answered, "answer")
        return [answers.get(ref) for ref in refs]

    def _skipped(self, values: Slices) -> list[bool]:
        """Says of each request whether the worker will pass it over, so that no answer is to be awaited."""
        packed = Decoder(self.settings.samples).decode(values)
        batches = SampleReader(self.settings).read(packed, labeled=False)
        return [skipped for samples in batches for skipped in samples.skipped]

    def dead_letters(self) -> list[Record]:
        """Returns the dead letters so far, which cover every call of `learn` and `predict` that has returned."""
        self._wait_until(self._has_committed, "commit")
        return self.broker.records(TOPICS.dead_letters)

    def _has_committed(self) -> bool:
        sent = self._requests_sent
        return not sent or self.broker.committed(self.settings.name, TOPICS.unlabeled).get(0, 0) >= sent

    def send_labels(self, samples: Sequence[Sample] | Slices) -> None:
        """Sends labeled samples without waiting for the worker."""
        self._labels_sent += self._send(TOPICS.labeled, samples)

    def send_requests(self, samples: Sequence[Sample] | Slices) -> None:
        """Sends requests without waiting for the worker. `answers` has their predictions."""
        self._requests_sent += self._send(TOPICS.unlabeled, samples)

    def answers(self, timeout: float) -> Iterator[dict[str, Any]]:
        """Returns the predictions that have arrived since the last call."""
        self._require_running()
        values = self._answers.poll(timeout).records.values
        return (msgspec.json.decode(value) for value in values.items() if value)

    def _send(self, topic: str, samples: Sequence[Sample] | Slices) -> int:
        values = self._encode(samples)
        if values.size:
            self._writer.send(topic, Messages(values), 0).result(_TIMEOUT)
        return values.size

    def _encode(self, samples: Sequence[Sample] | Slices) -> Slices:
        if isinstance(samples, Slices):
            return samples
        format = self.settings.samples.format
        return Slices.of([each if isinstance(each, bytes) else encoder(format)(each) for each in samples])

    def _wait_until(self, condition: Callable[[], bool], task: str) -> None:
        started = time.monotonic()
        while not condition():
            self._require_running()
            waited = time.monotonic() - started
            if waited > _TIMEOUT:
                raise TimeoutError(f"the worker did not {task} within {_TIMEOUT:.0f} s")
            time.sleep(min(0.0002 + waited / 10, 0.05))

    def _require_running(self) -> None:
        if self._running.done():
            self._running.result()
            raise StreamnbError("the worker has stopped")
