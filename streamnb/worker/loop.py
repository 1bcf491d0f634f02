"""The one thread that owns the model. Its kernels release the GIL, so the intakes decode beside it."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from streamnb.model import Model
from streamnb.process import Heap
from streamnb.samples.batch import Samples
from streamnb.samples.encoding.slices import Pace
from streamnb.samples.packed import PackedRows
from streamnb.samples.unmet_names import Reminder
from streamnb.transport import Offsets
from streamnb.worker.checkpoints.checkpoints import Checkpoints
from streamnb.worker.inputs.batches import InputBatch, Job
from streamnb.worker.monitoring.metrics import Metrics
from streamnb.worker.steps.answering import answer
from streamnb.worker.steps.learning import Learning
from streamnb.worker.steps.replying import Replying
from streamnb.worker.threads import TICK, ThreadGroup, WorkQueue
from streamnb.worker.topic_queue import TopicQueue

logger = logging.getLogger(__name__)

_UPKEEP_EVERY = 0.1
_DEAD_LETTER_SECONDS = 0.05
_SNAPSHOT_RETRY = 2.0

_FIT_BYTES = 100 * 2**20
"""The most that a fit takes. With less room than this, batches wait for it instead of adding to it."""

_LABEL_PAUSE = 0.03
"""While requests flow, labels are fetched no oftener than this: each batch of them empties the caches."""

_TURN = Pace(seconds=0.1)
"""How long an encoder may work for one topic, before the other has its turn."""

_REVIEW_PAUSE = 0.5
"""Reviews of drift are due every few hundred labels, which in a flood would be all the time."""


class Arrival(NamedTuple):
    """A batch with its decoded values."""

    batch: InputBatch
    packed: PackedRows


@dataclass
class Loop:
    """Learns and answers the batches that the intakes hand on, and between them starts fits and snapshots."""

    model: Model
    learning: Learning
    replying: Replying
    checkpoints: Checkpoints
    metrics: Metrics
    threads: ThreadGroup
    heap: Heap
    fits: Executor | None
    """Without one, fits run in the loop and only before an answer, so that a replay repeats exactly."""
    backlog: Offsets
    """Where the labeled topic ended at the start."""
    is_publisher: Callable[[], bool]
    queue: WorkQueue[Arrival | tuple[()]] = field(default_factory=WorkQueue)
    """Batches to work on. An empty item only wakes the loop."""
    caught_up: threading.Event = field(default_factory=threading.Event)
    """Set once the model has learned the backlog."""
    trained: threading.Event = field(default_factory=threading.Event)
    """Set while the model knows enough to answer."""
    _reminder: Reminder = field(init=False)
    _upkeep_at: float = 0.0
    _snapshot_after: float = 0.0
    _answered_at: float = 0.0
    _review_at: float = 0.0

    def run(self) -> None:
        """Works until its queue is closed, and then takes a last snapshot."""
        self._show_model()
        self._signal_readiness()
        topics = self._topic_queues()
        for first in self.queue:
            self.threads.beat()
            # All are taken at once, or a batch and the end of the queue would wait a turn for each wake before them.
            for arrival in (first, *self.queue.waiting()):
                if arrival:
                    topics[arrival.batch.job].add(arrival.batch, arrival.packed)
            if self.model.settings.model.encoder:
                for topic in topics.values():
                    topic.drop(self._holds_up_a_handover)
            self._take_turns(topics["labeled"], topics["unlabeled"], time.monotonic())
            self._do_upkeep_if_due(time.monotonic())
        self._save()

    def hand_on(self, batch: InputBatch, packed: PackedRows) -> None:
        """Queues a batch, from an intake's thread.

        An intake that has caught up is held back, so that what arrives meanwhile becomes one batch instead of a
        queue of small ones, each with its own fixed costs.
        """
        self.queue.put(Arrival(batch, packed))
        if not batch.behind:
            batch.worked.wait(TICK)
            if batch.job == "labeled" and time.monotonic() - self._answered_at < _LABEL_PAUSE:
                time.sleep(_LABEL_PAUSE)

    def wake(self) -> None:
        """Makes the loop look for work, from any thread."""
        self.queue.put(())

    def _topic_queues(self) -> dict[Job, TopicQueue]:
        reader = self.model.reader()
        self._reminder = Reminder(lambda: reader.unmet_names(self.model.classes))
        read_labels = partial(reader.read, labeled=True, is_tight=self.heap.is_tight, pace=_TURN)

        def read_requests(packed: PackedRows) -> Iterator[Samples]:
            batches = reader.read(packed, labeled=False, is_tight=self.heap.is_tight, pace=_TURN)
            return self.model.answerable(batches, self.replying.max_rows)

        def may_answer() -> bool:
            return not self.model.is_overdue

        def may_learn() -> bool:
            return may_answer() and not self.checkpoints.is_reading_model()

        return {
            "labeled": TopicQueue(read_labels, self._learn, self.wake, self.heap, may_learn),
            "unlabeled": TopicQueue(read_requests, self._answer, self.wake, self.heap, may_answer),
        }

    def _holds_up_a_handover(self, batch: InputBatch) -> bool:
        """Whether a stop or a rebalance waits for the batch, over which an encoder could take minutes."""
        assignment = batch.assignment
        return self.threads.stopping.is_set() or (assignment is not None and (assignment.ending or assignment.lapsed))

    def _take_turns(self, labels: TopicQueue, requests: TopicQueue, now: float) -> None:
        """Works on one batch of each topic. Both wait while the model is overdue, and the end of its fit wakes them."""
        if self.model.is_overdue:
            self._tune(now)
            requests.take_turn()  # Before the next labels, which could make it overdue again.
        labels.take_turn()
        if requests.is_ready():
            self._tune(now)
            requests.take_turn()
        if labels.is_ready() or requests.is_ready():
            self.wake()
        self.metrics.busy.inc(time.monotonic() - now)

    def _learn(self, batch: InputBatch, samples: Samples) -> None:
        self.checkpoints.mark(batch.records)
        self.learning.learn(batch, samples)
        for warning in self._reminder.after(int((samples.labels >= 0).sum())):
            logger.warning("%s", warning)
        self._signal_readiness()

    def _answer(self, batch: InputBatch, samples: Samples) -> None:
        self._answered_at = time.monotonic()
        answered = answer(self.model, samples, batch.positions())
        self.replying.reply(batch, samples, answered)
        self.metrics.count_answers(answered.answers, samples.skipped)

    def _do_upkeep_if_due(self, now: float) -> None:
        if now < self._upkeep_at:
            return
        self._keep_tuned(now)
        self._snapshot_if_due(now)
        self._show_model()
        self.heap.adapt()
        self._upkeep_at = now + _UPKEEP_EVERY

    def _signal_readiness(self) -> None:
        """Sets `caught_up` once the backlog is learned, and from then on keeps `trained` up to date."""
        if not self.caught_up.is_set():
            if any(self.learning.offsets.get(partition, 0) < end for partition, end in self.backlog.items()):
                return
            logger.info("ready, with %d samples learned", self.model.learned)
            self.learning.behind = False
        self._hold_requests_until_trained()
        self.caught_up.set()

    def _hold_requests_until_trained(self) -> None:
        model = self.model
        least = model.settings.predictions.min_learned
        if least == 0 or (model.learned >= least and model.class_count >= 2):
            if not self.trained.is_set():
                self.trained.set()
                self.metrics.waiting.set(0)
        elif self.trained.is_set() or not self.caught_up.is_set():
            self.trained.clear()
            self.metrics.waiting.set(1)
            logger.info(
                "requests wait in Kafka until the model has 2 classes and %d samples "
                "(predictions.min_learned); it has %d and %d",
                least,
                model.class_count,
                model.learned,
            )

    def _keep_tuned(self, now: float) -> None:
        """Starts a fit if one is due, so that a request after a quiet spell and the quality scores find a fresh one."""
        if self.fits and self.trained.is_set() and not self.learning.behind:
            self._tune(now)

    def _tune(self, now: float) -> None:
        """Adopts a fit or review that has ended, and starts one that is due."""
        if not self.model.needs_tuning:
            return
        may_review = self.fits is None or now >= self._review_at
        is_urgent = self.heap.room() < _FIT_BYTES
        if self.model.tune(self.fits, review=may_review, urgent=is_urgent) and may_review:
            self._review_at = now + _REVIEW_PAUSE

    def _snapshot_if_due(self, now: float) -> None:
        offsets = self.learning.offsets
        publisher = self.is_publisher()
        if now < self._snapshot_after or not self.checkpoints.due(offsets, now, publisher=publisher):
            return
        if self.learning.dead_letters_written(_DEAD_LETTER_SECONDS):
            self.checkpoints.start_due(self.model, offsets, now, publisher=publisher, wake=self.wake)
        else:
            self._snapshot_after = now + _SNAPSHOT_RETRY

    def _save(self) -> None:
        """Takes the last snapshot. Not reached after an error, which may have left the model between two offsets."""
        if self.learning.dead_letters_written(_DEAD_LETTER_SECONDS):
            self.checkpoints.save(self.model, self.learning.offsets, publisher=self.is_publisher())
        else:
            logger.warning("no last snapshot is taken, since dead letters of labels are still unwritten")

    def _show_model(self) -> None:
        metrics = self.metrics
        gauges = self.model.gauges()
        metrics.model_samples.set(self.model.learned)
        metrics.model_classes.set(gauges.classes)
        metrics.model_fields.set(gauges.fields)
        metrics.model_tokens.set(gauges.tokens)
        metrics.model_bytes.set(gauges.bytes)
        metrics.model_keys.set(gauges.keys)
        metrics.oldest_key.set(math.nan if gauges.oldest_key_ms is None else gauges.oldest_key_ms / 1000)
        metrics.drift.set(gauges.drift)
