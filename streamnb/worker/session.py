"""One session of work, from a restored model to its last snapshot: the parts, wired together.

labeled ───▶ intake ─┐                     ┌─▶ dead letters, snapshots
                     ├─▶ loop (the model) ─┤
unlabeled ─▶ intake ─┘                     └─▶ predictions, then the commit
feedback ──▶ intake ───▶ feedback ───────────▶ labeled
"""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from streamnb.model import Model
from streamnb.process import Heap, tuned_for_streaming
from streamnb.samples.encoding.encoder import encoder_bytes
from streamnb.settings import Settings
from streamnb.threads import start_thread
from streamnb.transport import Cluster, GroupReader, Offsets, RecordDecoder, Topic, TopicReader, Writer
from streamnb.worker.checkpoints.checkpoints import Checkpoints
from streamnb.worker.feedback.feedback import Feedback
from streamnb.worker.feedback.lookup import Lookup
from streamnb.worker.inputs.batches import InputBatch, Job
from streamnb.worker.inputs.group import GroupIntake
from streamnb.worker.inputs.intake import HandOn, Intake
from streamnb.worker.inputs.topics import StartOffsets, establish_groups, find_inputs, make_outputs
from streamnb.worker.loop import Loop
from streamnb.worker.monitoring.metrics import Metrics
from streamnb.worker.monitoring.watch import Watch
from streamnb.worker.steps.dead_letters import DeadLetters
from streamnb.worker.steps.delivery import AtLeastOnce, Delivery
from streamnb.worker.steps.learning import Learning
from streamnb.worker.steps.replying import Replying
from streamnb.worker.steps.transactions import Transactions
from streamnb.worker.threads import TICK, Background, Stopping, ThreadGroup
from streamnb.worker.warming import compile_kernels


class Session:
    """Starts the worker's parts in order, and stops them in reverse: intakes first, the last snapshot last."""

    _heap: Heap
    _cluster: Cluster
    _inputs: dict[Job, Topic]
    _writer: Writer
    _dead_letters: DeadLetters
    _loop: Loop

    def __init__(
        self, settings: Settings, checkpoints: Checkpoints, threads: ThreadGroup, metrics: Metrics, *, repeatable: bool
    ) -> None:
        self._settings = settings
        self._checkpoints = checkpoints
        self._threads = threads
        self._metrics = metrics
        self._repeatable = repeatable
        self._retrying = threads.retrying
        self._resources = ExitStack()
        self._intakes: dict[Job, Intake] = {}
        self._watch: Watch | None = None

    def unready(self) -> str | None:
        """Says why the worker is not ready, or None if it is."""
        if self._threads.stopping.is_set():
            return "stopping"
        if self._watch is None:
            return "starting"
        if not self._watch.in_reach:
            return "Kafka is out of reach"
        if stalled := self._watch.stalled:
            return "; ".join(stalled.values())
        return None if self._loop.caught_up.is_set() else "catching up with the labeled topic"

    @property
    def loop(self) -> Loop | None:
        """The loop, once it has started. For any thread."""
        return self._loop if self._watch else None

    def labeled_offsets(self) -> Offsets:
        return self._intakes["labeled"].finished() if self._intakes else {}

    def run(self) -> None:
        with self._resources:
            self._heap = Heap(self._settings.model.max_bytes + self._load_encoder())
            outputs = self._find_topics()
            compile_kernels()
            model, offsets = self._retrying(self._checkpoints.restore)
            groups = self._establish_groups(model)
            self._open_writer()
            self._start_loop(model, offsets)
            self._start_labels(offsets)
            self._start_group("unlabeled", groups["unlabeled"], self._to_loop(), self._loop.trained)
            if "feedback" in groups:
                self._start_feedback(groups["feedback"])
            self._start_watch(outputs)
            self._threads.stopping.wait()

    def _load_encoder(self) -> int:
        """Returns how much memory the encoder takes, if there is one. A stop does not wait for its download."""
        loading = start_thread("encoder", partial(encoder_bytes, self._settings.model.encoder))
        while not loading.join(TICK):
            if self._threads.stopping.is_set():
                loading.log_failure()
                raise Stopping
        return loading.result()

    def _find_topics(self) -> list[Topic]:
        self._cluster = self._resources.enter_context(self._retrying(Cluster, self._settings.kafka))
        self._inputs = self._retrying(find_inputs, self._cluster, self._settings.topics)
        return self._retrying(make_outputs, self._cluster, self._settings.topics, self._inputs["unlabeled"])

    def _establish_groups(self, model: Model) -> dict[Job, StartOffsets]:
        has_run = model.learned > self._checkpoints.lineage.inherited
        return self._retrying(establish_groups, self._cluster, self._settings, self._inputs, has_run=has_run)

    def _open_writer(self) -> None:
        self._writer = self._resources.enter_context(self._retrying(Writer, self._cluster))
        names = self._settings.topics
        self._dead_letters = DeadLetters(names, self._room(names.dead_letters), self._metrics)

    def _room(self, topic: str) -> int:
        return self._retrying(self._writer.room, topic)

    def _start_loop(self, model: Model, offsets: Offsets) -> None:
        room = self._room(self._settings.topics.predictions)
        metrics = self._metrics
        fits = Background("fits", self._threads, lambda: model.is_overdue, lambda: self._loop.wake())
        self._loop = Loop(
            model,
            Learning(model, offsets, self._dead_letters, self._writer, metrics),
            Replying(self._settings, room, self._dead_letters, self._delivery(), metrics),
            self._checkpoints,
            metrics,
            self._threads,
            self._heap,
            fits=None if self._repeatable else fits,
            backlog=self._retrying(self._cluster.end_offsets, self._inputs["labeled"]),
            is_publisher=self._is_publisher,
        )
        metrics.generation.set(self._checkpoints.lineage.generation)
        metrics.show_lost_labels(self._checkpoints.lost)
        self._resources.enter_context(tuned_for_streaming())
        self._start("loop", self._loop.run, self._loop.queue.close)

    def _is_publisher(self) -> bool:
        """Whether this replica publishes the snapshots, as the owner of the first request partition does."""
        return "unlabeled" in self._intakes and 0 in self._intakes["unlabeled"].finished()

    def _delivery(self) -> Delivery:
        if self._settings.kafka.delivery == "at-least-once":
            return AtLeastOnce(self._writer)
        transactions = Transactions(self._settings.name, self._cluster, self._threads, self._metrics)
        self._start("transactions", transactions.run, transactions.queue.close)
        return transactions

    def _to_loop(self) -> HandOn:
        """Makes the step by which an intake decodes a batch, in its own thread, and gives it to the loop."""
        decoder = RecordDecoder(self._settings)

        def hand_on(batch: InputBatch) -> list[InputBatch]:
            packed = decoder.decode(batch.records)
            parts = batch.split(packed.size)
            packed.problems |= parts[0].problems()
            self._loop.hand_on(parts[0], packed)
            return parts

        return hand_on

    def _start_labels(self, offsets: Offsets) -> None:
        reader = self._retrying(TopicReader, self._settings.kafka, self._inputs["labeled"], offsets)
        reader.trust_positions()
        to_loop = self._to_loop()

        def hand_on(batch: InputBatch) -> list[InputBatch]:
            return to_loop(self._without_undone(batch))

        intake = Intake("labeled", reader, hand_on, self._threads, self._heap)
        self._intakes["labeled"] = intake
        self._start("labeled", intake.run)

    def _without_undone(self, batch: InputBatch) -> InputBatch:
        """Drops the labels that a rewind excluded."""
        undone = self._checkpoints.skipped(batch.records.partitions, batch.records.offsets)
        if undone is not None:
            batch.records = batch.records.take(~undone)
            self._metrics.skipped.labels("labeled").inc(int(undone.sum()))
        return batch

    def _start_feedback(self, group: StartOffsets) -> None:
        self._room(self._settings.topics.labeled)  # Asked here, where an outage is waited out.
        lookup = self._retrying(Lookup, self._cluster, self._inputs["unlabeled"], "topics.unlabeled")
        feedback = Feedback(self._settings, lookup, self._dead_letters, self._writer, self._threads, self._metrics)
        self._start("lookup", feedback.run, feedback.queue.close)
        self._start_group("feedback", group, feedback.hand_on, self._loop.caught_up)

    def _start_group(self, job: Job, group: StartOffsets, hand_on: HandOn, may_fetch: threading.Event) -> None:
        reader = self._retrying(GroupReader, self._settings.kafka, group.topic, group.group)
        intake = GroupIntake(job, reader, hand_on, self._threads, self._heap, group, may_fetch, self._metrics)
        self._intakes[job] = intake

        def run() -> None:
            while not (self._loop.caught_up.wait(TICK) or self._threads.stopping.is_set()):
                pass  # A replica that joined now would take partitions that it cannot yet answer.
            intake.run()

        self._start(job, run)

    def _start_watch(self, outputs: list[Topic]) -> None:
        intakes = list(self._intakes.values())
        self._watch = Watch(self._cluster, intakes, outputs, self._checkpoints, self._metrics)
        self._start("watch", partial(self._watch.run, self._threads.stopping))

    def _start(self, name: str, work: Callable[[], None], end: Callable[[], None] = lambda: None) -> None:
        """Starts a thread. As the session ends, `end` is called and the thread is waited for."""
        thread = self._threads.start(name, work)

        def stop() -> None:
            self._threads.stopping.set()
            end()
            thread.join()

        self._resources.callback(stop)
