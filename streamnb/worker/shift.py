"""One spell of work, from a restored model to its last snapshot: the parts, wired together.

labeled ───▶ intake ─┐                     ┌─▶ dead letters, snapshots
                     ├─▶ loop (the model) ─┤
unlabeled ─▶ intake ─┘                     └─▶ predictions, then the commit
feedback ──▶ intake ───▶ feedback ───────────▶ labeled
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from streamnb.model import Model
from streamnb.process import tuned_for_streaming
from streamnb.samples.decoding import Decoder
from streamnb.settings import Settings
from streamnb.transport import Cluster, GroupReader, Offsets, Reader, Send, Topic, Writer
from streamnb.worker.answering import Answering, Deliver
from streamnb.worker.checkpoints import Checkpoints
from streamnb.worker.crew import TICK, Crew
from streamnb.worker.dead_letters import DeadLetters
from streamnb.worker.feedback import Feedback
from streamnb.worker.group import Bookmarks, GroupIntake
from streamnb.worker.intake import Intake
from streamnb.worker.learning import Learning
from streamnb.worker.lookup import Lookup
from streamnb.worker.loop import Loop
from streamnb.worker.metrics import Metrics
from streamnb.worker.transactions import Transactions
from streamnb.worker.units import Job, Unit
from streamnb.worker.warming import compile_kernels
from streamnb.worker.watch import Watch


class Shift:
    """`run` starts the parts in order, and stops them in reverse: intakes first, the last snapshot last."""

    def __init__(
        self, settings: Settings, checkpoints: Checkpoints, crew: Crew, metrics: Metrics, *, repeatable: bool
    ) -> None:
        self._settings, self._checkpoints, self._crew, self._metrics = settings, checkpoints, crew, metrics
        self._repeatable, self._patiently = repeatable, crew.patiently
        self._held = ExitStack()
        self._intakes: dict[Job, Intake] = {}
        self._requests: GroupIntake | None = None
        self._caught_up = threading.Event()
        self._watch: Watch | None = None

    def unready(self) -> str | None:
        if self._crew.stopping.is_set():
            return "stopping"
        if self._watch is None:
            return "starting"
        if not self._watch.in_reach:
            return "Kafka is out of reach"
        return None if self._caught_up.is_set() else "catching up with the labeled topic"

    def labeled_offsets(self) -> Offsets:
        return self._intakes["labeled"].finished() if self._intakes else {}

    def run(self) -> None:
        with self._held:
            self._patiently(self._connect)
            self._patiently(self._find_topics)
            compile_kernels(self._settings)
            model, offsets = self._patiently(self._checkpoints.restore)
            self._patiently(partial(self._establish_groups, model))
            self._start_loop(model, offsets)
            self._start_intakes(offsets)
            self._crew.stopping.wait()

    def _connect(self) -> None:
        self._cluster = self._held.enter_context(Cluster(self._settings.kafka))

    def _find_topics(self) -> None:
        """An input topic must exist, since a missing one is most likely misspelt."""
        names, cluster = self._settings.topics, self._cluster
        jobs: list[Job] = ["labeled", "unlabeled", "feedback"]
        self._topics: dict[Job, Topic] = {
            job: cluster.require(name, f"topics.{job}") for job in jobs if (name := getattr(names, job))
        }
        cluster.ensure(names.predictions, self._topics["unlabeled"].partitions)
        cluster.ensure(names.dead_letters)

    def _establish_groups(self, model: Model) -> None:
        name, exactly_once = self._settings.name, self._settings.kafka.delivery == "exactly-once"
        self._bookmarks = {
            "unlabeled": Bookmarks(self._cluster, name, self._topics["unlabeled"], exactly_once=exactly_once)
        }
        has_run = model.learned > self._checkpoints.lineage.inherited
        self._bookmarks["unlabeled"].establish(
            from_latest=self._settings.topics.start == "latest", has_run=has_run
        )
        if topic := self._topics.get("feedback"):
            self._bookmarks["feedback"] = Bookmarks(
                self._cluster, f"{name}-feedback", topic, exactly_once=False
            )
            self._bookmarks["feedback"].establish(from_latest=False, has_run=False)

    def _start_loop(self, model: Model, offsets: Offsets) -> None:
        names, metrics = self._settings.topics, self._metrics
        writer = self._writer = self._held.enter_context(self._patiently(partial(Writer, self._cluster)))
        sources = {str(job): topic.name for job, topic in self._topics.items()}
        self._letters = DeadLetters(names.dead_letters, self._room(names.dead_letters), sources, metrics)
        metrics.generation.set(self._checkpoints.lineage.generation)
        self._loop = Loop(
            model,
            Learning(model, offsets, self._letters, writer, metrics),
            Answering(model, self._room(names.predictions), self._letters, self._delivery(), metrics),
            self._checkpoints,
            metrics,
            self._crew,
            fits=None if self._repeatable else self._held.enter_context(ThreadPoolExecutor(1, "fits")),
            backlog=self._patiently(partial(self._cluster.end_offsets, self._topics["labeled"])),
            is_publisher=lambda: bool(self._requests and self._requests.owns_first_partition),
            caught_up=self._caught_up,
        )
        self._held.enter_context(tuned_for_streaming())
        self._start("loop", self._loop.run, self._loop.line.close)

    def _room(self, topic: str) -> int:
        return self._patiently(partial(self._writer.room, topic))

    def _delivery(self) -> Deliver:
        if self._settings.kafka.delivery == "at-least-once":
            return self._deliver_plainly
        transactions = Transactions(self._settings.name, self._cluster, self._crew, self._metrics)
        self._start("transactions", transactions.run, transactions.line.close)
        return transactions.deliver

    def _deliver_plainly(self, unit: Unit, sends: list[Send]) -> None:
        unit.finish_with(self._writer.send_all(sends))

    def _start_intakes(self, offsets: Offsets) -> None:
        reader = self._patiently(partial(Reader, self._settings.kafka, self._topics["labeled"], offsets))
        labels = Intake(
            "labeled", reader, partial(self._hand_labels, Decoder(self._settings.samples)), self._crew
        )
        self._intakes["labeled"] = labels
        if "feedback" in self._topics:
            self._start_feedback()
        self._start("labeled", labels.run)
        hand_requests = partial(self._hand_to_loop, Decoder(self._settings.samples))
        self._requests = self._start_group("unlabeled", hand_requests, self._loop.trained)
        self._watch = Watch(self._cluster, self._checkpoints, self._crew, self._metrics)
        outputs = self._settings.topics.predictions, self._settings.topics.dead_letters
        self._start("watch", partial(self._watch.run, list(self._intakes.values()), outputs))

    def _start_feedback(self) -> None:
        self._room(self._settings.topics.labeled)
        lookup = self._patiently(partial(Lookup, self._cluster, self._topics["unlabeled"]))
        feedback = Feedback(self._settings, lookup, self._letters, self._writer, self._crew, self._metrics)
        self._start("lookup", feedback.run, feedback.line.close)
        self._start_group("feedback", feedback.line.put, self._caught_up)

    def _start_group(self, job: Job, hand_on: Callable[[Unit], None], gate: threading.Event) -> GroupIntake:
        bookmarks = self._bookmarks[job]
        reader = self._patiently(
            partial(GroupReader, self._settings.kafka, self._topics[job], bookmarks.group)
        )
        intake = self._intakes[job] = GroupIntake(
            job, reader, hand_on, self._crew, bookmarks, gate, self._metrics
        )

        def run() -> None:
            while not (self._caught_up.wait(TICK) or self._crew.stopping.is_set()):
                pass  # A replica that joined now would take partitions that it cannot yet answer.
            intake.run()

        self._start(job, run)
        return intake

    def _hand_labels(self, decoder: Decoder, unit: Unit) -> None:
        undone = self._checkpoints.skipped(unit.records.partitions, unit.records.offsets)
        if undone is not None:
            unit.records = unit.records.take(~undone)
            self._metrics.skipped.labels("labeled").inc(int(undone.sum()))
        self._hand_to_loop(decoder, unit)

    def _hand_to_loop(self, decoder: Decoder, unit: Unit) -> None:
        self._loop.line.put((unit, decoder.decode(unit.records.values)))

    def _start(self, name: str, work: Callable[[], None], end: Callable[[], None] = lambda: None) -> None:
        thread = self._crew.start(name, work)

        def stop() -> None:
            self._crew.stopping.set()
            end()
            thread.join()

        self._held.callback(stop)
