"""The intake of a topic that the replicas share: it also joins the group, and commits what is finished."""

import logging
import threading
import time

from streamnb.process import Heap
from streamnb.transport import Commit, GroupReader, Offsets, OutOfRange
from streamnb.worker.inputs.batches import Assignment, Job, batches_of
from streamnb.worker.inputs.intake import HandOn, Intake
from streamnb.worker.inputs.topics import StartOffsets
from streamnb.worker.monitoring.metrics import Metrics
from streamnb.worker.threads import TICK, ThreadGroup

logger = logging.getLogger(__name__)

COMMIT_EVERY = 0.5
_COMMIT_SECONDS = 3.0
_PAUSED_SECONDS = 0.02


class GroupIntake(Intake):
    """Joins at once, but fetches only while `may_fetch` is set. Under exactly-once it commits nothing itself."""

    _reader: GroupReader

    def __init__(
        self,
        job: Job,
        reader: GroupReader,
        hand_on: HandOn,
        threads: ThreadGroup,
        heap: Heap,
        start_offsets: StartOffsets,
        may_fetch: threading.Event,
        metrics: Metrics,
    ) -> None:
        super().__init__(job, reader, hand_on, threads, heap)
        self._start_offsets = start_offsets
        self._may_fetch = may_fetch
        self._metrics = metrics
        self._commit: Commit | None = None
        self._committed: Offsets = {}
        self._commit_at = 0.0

    def may_fetch(self) -> bool:
        return self._may_fetch.is_set()

    def _turn(self) -> None:
        if self._reader.must_join():
            self._join()
        elif self._assignment is None or self._assignment.lapsed:
            self._take_assignment()
        elif self._may_fetch.is_set():
            self._feed()
            self._commit_if_due()
        else:
            self._reader.idle(_PAUSED_SECONDS)
            self._commit_if_due()

    def _join(self) -> None:
        self._wind_down()
        if self._reader.join(TICK):
            self._metrics.rebalances.labels(self.job).inc()
            logger.info("reading partitions %s of %s", self._reader.partitions(), self.topic.name)

    def _take_assignment(self) -> None:
        """Starts from the group's offsets, once no earlier batch can still change them."""
        if self._in_flight:
            self._in_flight.await_oldest(self._idle)
            return
        committed = self._reader.committed()
        starts = self._start_offsets.starts(self._reader.partitions(), committed)
        self._fetched.clear()
        self._reader.seek(starts)
        self._in_flight.finished = starts
        self._committed = committed
        self._commit = None
        self._assignment = Assignment(self._reader.member())

    def _handle_out_of_range(self, error: OutOfRange) -> None:
        start = self._threads.retrying(self._start_offsets.earliest, error)
        self._metrics.lost.labels(self.job).inc(max(start - error.offset, 0))
        self._reader.seek({error.partition: start})
        moved = self._reader.nothing._replace(next_offsets={error.partition: start})
        self._fetched.extend(batches_of(self.job, moved, False, self._assignment))  # So that the move is committed.

    def _commit_if_due(self) -> None:
        if time.monotonic() >= self._commit_at and not self._committing():
            self._start_commit()

    def _committing(self) -> bool:
        if self._commit and self._commit.done():
            self._committed = self._commit.offsets if self._commit.succeeded() else self._committed
            self._commit = None
        return self._commit is not None

    def _start_commit(self) -> None:
        if self._in_flight.finished != self._committed and not self._start_offsets.exactly_once:
            self._commit = self._reader.commit(self._in_flight.finished)
            self._commit_at = time.monotonic() + COMMIT_EVERY

    def _wind_down(self) -> None:
        """Finishes and commits what it can, so that the partitions' next owner repeats nothing."""
        if self._assignment is None or self._assignment.lapsed:
            return
        self._drain()
        self._assignment.lapsed = True
        self._start_commit()
        self._idle_while(self._committing, _COMMIT_SECONDS)
