"""The intake of a topic that the replicas share: it also joins the group, and commits what is finished."""

import logging
import threading
import time
from collections.abc import Callable

from streamnb.errors import StreamnbError
from streamnb.transport import Cluster, Commit, GroupReader, Offsets, OutOfRange, Topic
from streamnb.worker.crew import TICK, Crew
from streamnb.worker.intake import Intake, LogChanged
from streamnb.worker.metrics import Metrics
from streamnb.worker.units import Job, Share, Unit, units_of

logger = logging.getLogger(__name__)

COMMIT_EVERY = 0.5
_COMMIT_SECONDS = 3.0
_GATE_SECONDS = 0.02


class Bookmarks:
    """Decides where a group reads when its committed offsets do not say."""

    def __init__(self, cluster: Cluster, group: str, topic: Topic, *, exactly_once: bool) -> None:
        self.group, self.exactly_once = group, exactly_once
        self._cluster, self._topic = cluster, topic
        self._marked: set[int] = set()

    def establish(self, *, from_latest: bool, has_run: bool) -> None:
        """Commits a new group's start before anyone joins, so that no rebalance can move it."""
        cluster, topic = self._cluster, self._topic
        if not cluster.committed(self.group, topic):
            first, end = cluster.first_offsets(topic), cluster.end_offsets(topic)
            if has_run and first != end:
                self._allow_repeats("has no offsets any more")
            cluster.start_group(self.group, topic, end if from_latest and not has_run else first)
        self._marked = set(cluster.committed(self.group, topic))

    def starts(self, partitions: list[int], committed: Offsets) -> Offsets:
        """A partition that never had an offset was added, and is read from its beginning."""
        missing = [partition for partition in partitions if partition not in committed]
        if self._marked.intersection(missing):
            self._allow_repeats("has no offsets any more")
        first = self._cluster.first_offsets(self._current()) if missing else {}
        self._marked |= committed.keys()
        return committed | {partition: first[partition] for partition in missing}

    def earliest(self, place: OutOfRange) -> int:
        first = self._cluster.first_offsets(self._current())[place.partition]
        if place.offset < first:
            logger.warning("%s: going on from offset %d", place, first)
        else:
            self._allow_repeats(f"is past the end of partition {place.partition}")
        return first

    def _current(self) -> Topic:
        topic = self._cluster.topic(self._topic.name)
        if topic is None or topic.id != self._topic.id:
            raise LogChanged(f"the topic {self._topic.name!r} was deleted")
        return topic

    def _allow_repeats(self, state: str) -> None:
        cause = f"the group {self.group!r} {state} in the topic {self._topic.name!r}"
        if self.exactly_once:
            raise StreamnbError(
                f"{cause}, so going on could repeat answers. Set its offsets with "
                '`kafka-consumer-groups.sh`, or run once with kafka.delivery = "at-least-once"'
            )
        logger.warning("%s: reading from the earliest record that remains", cause)


class GroupIntake(Intake):
    """Joins at once, but fetches only while `gate` is set. Under exactly-once it commits nothing itself."""

    _reader: GroupReader

    def __init__(
        self,
        job: Job,
        reader: GroupReader,
        hand_on: Callable[[Unit], None],
        crew: Crew,
        bookmarks: Bookmarks,
        gate: threading.Event,
        metrics: Metrics,
    ) -> None:
        super().__init__(job, reader, hand_on, crew)
        self.owns_first_partition = False
        self._bookmarks, self._gate, self._metrics = bookmarks, gate, metrics
        self._commit: Commit | None = None
        self._committed: Offsets = {}
        self._commit_at = 0.0

    def _turn(self) -> None:
        if self._reader.must_join():
            self._join()
        elif self._share is None or self._share.lapsed:
            self._take_share()
        elif self._gate.is_set():
            self._feed()
            self._commit_if_due()
        else:
            self._reader.idle(_GATE_SECONDS)
            self._commit_if_due()

    def _join(self) -> None:
        self._wind_down()
        if self._reader.join(TICK):
            self._metrics.rebalances.labels(self.job).inc()
            logger.info("reading partitions %s of %s", self._reader.partitions(), self.topic.name)

    def _take_share(self) -> None:
        """Starts from the group's offsets, once no earlier unit can still change them."""
        if self._window:
            self._window.await_oldest(self._idle)
            return
        committed = self._reader.committed()
        starts = self._bookmarks.starts(self._reader.partitions(), committed)
        self._fetched.clear()
        self._reader.seek(starts)
        self._window.finished, self._committed, self._commit = starts, committed, None
        self._share = Share(self._reader.member())
        self.owns_first_partition = 0 in starts

    def _find_place(self, error: OutOfRange) -> None:
        start = self._crew.patiently(lambda: self._bookmarks.earliest(error))
        self._metrics.lost.labels(self.job).inc(max(start - error.offset, 0))
        self._reader.seek({error.partition: start})
        moved = self._reader.nothing._replace(next_offsets={error.partition: start})
        self._fetched.extend(units_of(self.job, moved, False, self._share))  # So that the move is committed.

    def _commit_if_due(self) -> None:
        if time.monotonic() >= self._commit_at and not self._committing():
            self._start_commit()

    def _committing(self) -> bool:
        if self._commit and self._commit.done():
            self._committed = self._commit.offsets if self._commit.succeeded() else self._committed
            self._commit = None
        return self._commit is not None

    def _start_commit(self) -> None:
        if self._window.finished != self._committed and not self._bookmarks.exactly_once:
            self._commit = self._reader.commit(self._window.finished)
            self._commit_at = time.monotonic() + COMMIT_EVERY

    def _wind_down(self) -> None:
        """Finishes and commits what it can, so that the partitions' next owner repeats nothing."""
        if self._share is None or self._share.lapsed:
            return
        self._drain()
        self._share.lapsed = True
        self._start_commit()
        self._idle_while(self._committing, _COMMIT_SECONDS)
