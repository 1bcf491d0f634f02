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
    """Reads the partitions that its group assigns it, and commits what is finished.

    It joins at once, but fetches only while `may_fetch` is set. Under exactly-once it commits nothing itself.
    """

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
        else:
            self._feed_if_allowed()
            self._commit_if_due(time.monotonic())

    def _feed_if_allowed(self) -> None:
        if self._may_fetch.is_set():
            self._feed()
        else:
            self._reader.idle(_PAUSED_SECONDS)

    def _join(self) -> None:
        self._wind_down()
        if self._reader.join(TICK):
            self._metrics.rebalances.labels(self.job).inc()
            logger.info("reading partitions %s of %s", self._reader.partitions(), self.topic.name)

    def _take_assignment(self) -> None:
        """Starts from the group's offsets, once no earlier batch can still change them."""
        if self._in_flight:
            self._await_oldest()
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
        """Goes on from the earliest record that remains, and counts those that were lost."""
        start = self._threads.retrying(self._start_offsets.earliest, error)
        self._metrics.lost.labels(self.job).inc(max(start - error.offset, 0))
        self._reader.seek({error.partition: start})
        moved = self._reader.nothing._replace(next_offsets={error.partition: start})
        self._fetched.extend(batches_of(self.job, moved, False, self._assignment))  # So that the move is committed.

    def _commit_if_due(self, now: float) -> None:
        if now >= self._commit_at and not self._committing():
            self._start_commit(now)

    def _committing(self) -> bool:
        """Takes note of a commit that has ended, and says whether one is still under way."""
        if self._commit and self._commit.done():
            if self._commit.succeeded():
                self._committed = self._commit.offsets
            self._commit = None
        return self._commit is not None

    def _start_commit(self, now: float) -> None:
        if self._in_flight.finished != self._committed and not self._start_offsets.exactly_once:
            self._commit = self._reader.commit(self._in_flight.finished)
            self._commit_at = now + COMMIT_EVERY

    def _wind_down(self) -> None:
        """Finishes and commits what it can, so that the partitions' next owner repeats nothing."""
        if self._assignment is None or self._assignment.lapsed:
            return
        self._assignment.ending = True
        self._drain()
        self._assignment.lapsed = True
        self._start_commit(time.monotonic())
        self._repeat_while(self._committing, self._idle, _COMMIT_SECONDS)
