"""The one object through which the loop restores and saves its model.

A model and its next offsets are always saved together, which is why each labeled record counts once.
"""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial

import numpy as np
from msgspec.structs import replace

from streamnb.arrays.jit import Flags, Ints
from streamnb.errors import Unavailable
from streamnb.model import Model
from streamnb.model.learning.provenance import MAX_AHEAD
from streamnb.settings import Settings
from streamnb.settings.values import seconds
from streamnb.snapshots import Lineage, Marks, Offsets, Progress, Snapshot
from streamnb.snapshots.folder import StateFolder
from streamnb.snapshots.format import encode
from streamnb.snapshots.spool import Encoded, spooled
from streamnb.snapshots.start import choose_start
from streamnb.snapshots.store import Store, furthest, progress_of, prune
from streamnb.snapshots.topic import SnapshotTopic
from streamnb.threads import start_thread
from streamnb.topic_ids import may_be_same_topic
from streamnb.transport import Cluster, Records
from streamnb.worker.checkpoints.labeled_log import labeled_log, marks_after
from streamnb.worker.checkpoints.saver import Saver, SaveStatus

logger = logging.getLogger(__name__)

_LOOKUP_TIMEOUT = 2.0
LAST_PUBLISH_TIMEOUT = 15.0
_CLOSE_TIMEOUT = 5.0


class Checkpoints:
    """Restores the model at a start, and saves it to the disk and the snapshots topic on their schedules.

    It holds the state folder's lock until it is closed. `now` is always a time of `time.monotonic`, and `publisher`
    says whether this is the replica that writes to the snapshots topic.
    """

    _start: Progress
    _cluster: Cluster | None = None
    _snapshot_topic: SnapshotTopic | None = None
    """After a restore, only the publishing thread uses it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._folder = StateFolder(settings.snapshots.dir)
        self._resources = self._folder.claim()
        self._disk_saver = Saver("disk", seconds(settings.snapshots.every, "snapshots.every"))
        self._topic_saver = Saver("topic", seconds(settings.snapshots.publish_every, "snapshots.publish_every"))
        self._confirmed: Offsets = {}
        self._marks: Marks = {}
        self._copies: list[Future[None]] = []
        """For each snapshot under way, a future that is done once it no longer reads the model."""

    @property
    def lineage(self) -> Lineage:
        return self._start.lineage

    @property
    def lost(self) -> int:
        """How many offsets of the labeled topic the model has gone on without."""
        return self._start.lost

    def restore(self) -> tuple[Model, Offsets]:
        """Loads the best model there is. Returns it with its next offset in each labeled partition."""
        cluster = self._connect()
        on_disk = self._folder.entries()
        in_topic = self._snapshot_topic.entries() if self._snapshot_topic else []
        # The log is measured last, or a snapshot published meanwhile would seem to lie past its end.
        log = labeled_log(cluster, self._settings)
        start = choose_start(on_disk + in_topic, log, self._settings)
        self._start = start.progress
        self._confirmed = start.progress.next
        self._marks = start.progress.marks
        start.model.forget_positions(after=1000 * time.time() + MAX_AHEAD)
        is_blank = not start.model.learned and not self.lineage.generation
        self._schedule(start.progress if is_blank else None, time.monotonic())
        logger.info("starting from %s, with %d samples learned", start.source, start.model.learned)
        return start.model, dict(start.progress.next)

    def _connect(self) -> Cluster:
        if self._cluster is None:
            self._cluster = self._resources.enter_context(closing(Cluster(self._settings.kafka)))
        if self._settings.topics.snapshots:
            self._snapshot_topic = SnapshotTopic(self._settings, self._cluster)
            self._snapshot_topic.prepare()
        return self._cluster

    def _schedule(self, blank: Progress | None, now: float) -> None:
        """Sets when each store is next due. A `blank` start needs no saving.

        Replicas that come and go keep to one publishing schedule, and a new lineage is published soon.
        """
        disk = self._disk_saver
        topic = self._topic_saver
        disk.resume(self._furthest_in(self._folder) or blank, disk.every, now)
        published = self._furthest_in(self._snapshot_topic) if self._snapshot_topic else None
        wait = published.time + topic.every - time.time() if published else 0
        topic.resume(published or blank, max(wait, disk.every), now)

    def _furthest_in(self, store: Store) -> Progress | None:
        return furthest(progress for progress in progress_of(store.entries()) if progress.lineage == self.lineage)

    def skipped(self, partitions: Ints, offsets: Ints) -> Flags | None:
        """Flags the rows that a rewind excluded, or returns None if there is none."""
        if not self.lineage.skips:
            return None
        rows = np.zeros(offsets.size, np.bool_)
        for skip in self.lineage.skips:
            rows |= (partitions == skip.partition) & (offsets >= skip.first) & (offsets <= skip.last)
        return rows if rows.any() else None

    def mark(self, records: Records) -> None:
        """Notes the records that the model has just read, so that a later start can tell if the log lost them."""
        self._marks = marks_after(records, self._marks)

    def confirm(self, offsets: Offsets) -> None:
        """Notes that the labeled topic still had its id after the model had reached `offsets`."""
        self._confirmed = dict(offsets)

    def due(self, offsets: Offsets, now: float, *, publisher: bool) -> bool:
        return bool(self._due(offsets, now, publisher))

    def is_reading_model(self) -> bool:
        """Whether a snapshot still reads the model's own arrays, so that the model must not learn yet."""
        return not all(copied.done() for copied in self._copies)

    def start_due(
        self, model: Model, offsets: Offsets, now: float, *, publisher: bool, wake: Callable[[], None] = lambda: None
    ) -> None:
        """Starts whichever snapshots are due, without waiting. `wake` is called as each is done reading the model."""
        self._begin(self._due(offsets, now, publisher), model, offsets, now)
        for copied in self._copies:
            copied.add_done_callback(lambda _: wake())

    def save(self, model: Model, offsets: Offsets, *, publisher: bool) -> None:
        """Saves whatever is unsaved, and waits. A failure is logged: the next start then relearns more."""
        savers = self._savers(publisher)
        progress = self._progress(offsets)
        idle = [saver for saver in savers if self._wait(saver)]
        begun = [saver for saver in idle if saver.lacks(progress)]
        self._begin(begun, model, offsets, time.monotonic())
        for saver in begun:
            self._wait(saver)

    def save_statuses(self) -> dict[str, SaveStatus]:
        savers = [self._disk_saver, self._topic_saver] if self._settings.topics.snapshots else [self._disk_saver]
        now = time.monotonic()
        return {saver.kind: saver.status(now) for saver in savers}

    def close(self) -> None:
        with self._resources:
            self._topic_saver.abandon()
            if not self._disk_saver.finish(_CLOSE_TIMEOUT):
                logger.warning("stopped waiting for the disk, which keeps an earlier snapshot")
                self._disk_saver.abandon()

    def _savers(self, publisher: bool) -> list[Saver]:
        if publisher and self._snapshot_topic:
            return [self._disk_saver, self._topic_saver]
        self._topic_saver.rest()
        return [self._disk_saver]

    def _due(self, offsets: Offsets, now: float, publisher: bool) -> list[Saver]:
        progress = self._progress(offsets)
        return [saver for saver in self._savers(publisher) if saver.due(progress, now)]

    def _wait(self, saver: Saver) -> bool:
        done = saver.finish(None if saver is self._disk_saver else LAST_PUBLISH_TIMEOUT)
        if not done:
            logger.warning("stopped waiting for the snapshots topic, which keeps an earlier snapshot")
        return done

    def _progress(self, offsets: Offsets) -> Progress:
        return replace(self._start, next=dict(offsets), marks=self._marks)

    def _begin(self, savers: list[Saver], model: Model, offsets: Offsets, now: float) -> None:
        """Takes one snapshot, and starts each saver on it."""
        if not savers:
            return
        progress = replace(self._progress(offsets), learned=model.learned, time=time.time())
        snapshot = Snapshot(model.state(keep_samples=True), progress)
        self._copies = [copied for copied in self._copies if not copied.done()]
        for saver in savers:
            if saver is self._topic_saver and self._snapshot_topic:
                write = partial(self._publish, self._snapshot_topic, progress)
            else:
                write = partial(self._store, self._folder, progress)
            copied: Future[None] = Future()
            self._copies.append(copied)
            saver.start(progress, partial(self._copy_and_write, snapshot, write, copied), now)

    def _copy_and_write(
        self, snapshot: Snapshot, write: Callable[[Encoded], int | None], copied: Future[None]
    ) -> int | None:
        """Copies the snapshot aside, so that the model may learn again, and writes the copy.

        With no room for a copy, it writes from the model's own arrays, and sets `copied` only afterwards.
        """
        try:
            pieces = encode(snapshot)
            with spooled(pieces, self._folder.path) as copy:
                if copy:
                    copied.set_result(None)
                return write(copy or Encoded.of(pieces))
        finally:
            if not copied.done():
                copied.set_result(None)

    def _publish(self, snapshot_topic: SnapshotTopic, progress: Progress, encoded: Encoded) -> int | None:
        """Stores the snapshot in the topic, unless that has a better one.

        A publish can outlive its wait, so it keeps to its own `snapshot_topic` while the next restore has another.
        """
        snapshot_topic.remove_abandoned(time.time())
        others = progress_of(snapshot_topic.entries())
        if any(other.lineage.generation > progress.lineage.generation for other in others):
            logger.warning("a newer lineage has been published: restart this replica to join it")
            return None
        if any(other.lineage == progress.lineage and other.rank >= progress.rank for other in others):
            return None
        return self._store(snapshot_topic, progress, encoded)

    def _store(self, store: Store, progress: Progress, encoded: Encoded) -> int | None:
        if self._is_known_to_mix_topics(progress):
            logger.warning("no snapshot is taken, since the labeled topic was replaced")
            return None
        store.put(progress, encoded)
        prune(store, progress, self._settings.snapshots)
        return encoded.size

    def _is_known_to_mix_topics(self, progress: Progress) -> bool:
        """Asks the cluster for a short while only, so that the disk is saved during an outage too."""

        def ask() -> bool | None:
            with suppress(Unavailable):
                return self._mixes_topics(progress)
            return None

        lookup = start_thread("topic id", ask)
        if not lookup.join(_LOOKUP_TIMEOUT):
            lookup.log_failure()
        elif (mixes := lookup.result()) is not None:
            return mixes
        logger.debug("saving without knowing whether the labeled topic is still the same")
        return False

    def _mixes_topics(self, progress: Progress) -> bool:
        """Whether the model may have read on into a topic that was deleted and made again."""
        assert self._cluster is not None
        topic = self._cluster.topic(self._settings.topics.labeled)
        if topic is None or may_be_same_topic(topic.id, progress.lineage.topic_id):
            return False
        ends = self._cluster.end_offsets(topic)
        return any(self._confirmed.get(p, 0) < at <= ends.get(p, 0) for p, at in progress.next.items())
