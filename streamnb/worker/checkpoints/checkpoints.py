"""The one object through which the loop restores and saves its model.

A model and its next offsets are always saved together, which is why each labeled record counts once.
"""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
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
from streamnb.snapshots.store import Store, prune
from streamnb.snapshots.topic import SnapshotTopic
from streamnb.topic_ids import may_be_same_topic
from streamnb.transport import Cluster, Records
from streamnb.worker.checkpoints.labeled_log import labeled_log, marks_after
from streamnb.worker.checkpoints.saver import Saver, SaveStatus, in_background

logger = logging.getLogger(__name__)

_LOOKUP_TIMEOUT = 2.0
_LAST_PUBLISH_TIMEOUT = 15.0
_CLOSE_TIMEOUT = 5.0


class Checkpoints:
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

    @property
    def lineage(self) -> Lineage:
        return self._start.lineage

    @property
    def lost(self) -> int:
        """How many offsets of the labeled topic the model has gone on without."""
        return self._start.lost

    def restore(self) -> tuple[Model, Offsets]:
        """The best model there is, and its next offset in each partition of the labeled topic."""
        cluster = self._connect()
        on_disk = self._folder.entries()
        in_topic = self._snapshot_topic.entries() if self._snapshot_topic else []
        # The log is measured last, or a snapshot published meanwhile would seem to lie past its end.
        start = choose_start(on_disk + in_topic, labeled_log(cluster, self._settings), self._settings)
        self._start = start.progress
        self._confirmed = start.progress.next
        self._marks = start.progress.marks
        start.model.forget_positions(after=1000 * time.time() + MAX_AHEAD)
        self._schedule(None if start.model.learned or self.lineage.generation else start.progress)
        logger.info("starting from %s, with %d samples learned", start.source, start.model.learned)
        return start.model, dict(start.progress.next)

    def _connect(self) -> Cluster:
        if self._cluster is None:
            self._cluster = self._resources.enter_context(closing(Cluster(self._settings.kafka)))
        if self._settings.topics.snapshots:
            self._snapshot_topic = SnapshotTopic(self._settings, self._cluster)
            self._snapshot_topic.prepare()
        return self._cluster

    def _schedule(self, blank: Progress | None) -> None:
        """Replicas that come and go keep to one publishing schedule, and a new lineage is published soon."""
        self._disk_saver.resume(self._furthest_in(self._folder) or blank, self._disk_saver.every)
        published = self._furthest_in(self._snapshot_topic) if self._snapshot_topic else None
        wait = published.time + self._topic_saver.every - time.time() if published else 0
        self._topic_saver.resume(published or blank, max(wait, self._disk_saver.every))

    def _furthest_in(self, store: Store) -> Progress | None:
        held = [entry.progress for entry in store.entries() if entry.progress]
        return max((p for p in held if p.lineage == self.lineage), key=lambda p: p.rank, default=None)

    def skipped(self, partitions: Ints, offsets: Ints) -> Flags | None:
        """The rows that a rewind excluded, or None if there is none."""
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

    def due(self, offsets: Offsets, *, publisher: bool) -> bool:
        return bool(self._due(offsets, publisher))

    def is_reading_model(self) -> bool:
        """If so, the model must not learn yet: a snapshot reads its own arrays, so as not to double its memory."""
        return not all(copied.done() for copied in self._copies)

    def tick(self, model: Model, offsets: Offsets, *, publisher: bool, wake: Callable[[], None] = lambda: None) -> None:
        """Starts whichever snapshots are due, without waiting. `wake` is called as each is done reading the model."""
        self._begin(self._due(offsets, publisher), model, offsets)
        for copied in self._copies:
            copied.add_done_callback(lambda _: wake())

    def save(self, model: Model, offsets: Offsets, *, publisher: bool) -> None:
        """Saves whatever is unsaved, and waits. A failure is logged: the next start then relearns more."""
        savers = self._savers(publisher)
        progress = self._progress(offsets)
        idle = [saver for saver in savers if self._wait(saver)]
        begun = [saver for saver in idle if saver.lacks(progress)]
        self._begin(begun, model, offsets)
        for saver in begun:
            self._wait(saver)

    def save_statuses(self) -> dict[str, SaveStatus]:
        savers = [self._disk_saver, self._topic_saver] if self._settings.topics.snapshots else [self._disk_saver]
        return {saver.kind: saver.status() for saver in savers}

    def close(self) -> None:
        with self._resources:
            if not self._disk_saver.finish(_CLOSE_TIMEOUT):
                logger.warning("stopped waiting for the disk, which keeps an earlier snapshot")

    def _savers(self, publisher: bool) -> list[Saver]:
        if publisher and self._snapshot_topic:
            return [self._disk_saver, self._topic_saver]
        self._topic_saver.rest()
        return [self._disk_saver]

    def _due(self, offsets: Offsets, publisher: bool) -> list[Saver]:
        progress = self._progress(offsets)
        return [saver for saver in self._savers(publisher) if saver.due(progress)]

    def _wait(self, saver: Saver) -> bool:
        if not (done := saver.finish(None if saver is self._disk_saver else _LAST_PUBLISH_TIMEOUT)):
            logger.warning("stopped waiting for the snapshots topic, which keeps an earlier snapshot")
        return done

    def _progress(self, offsets: Offsets) -> Progress:
        return replace(self._start, next=dict(offsets), marks=self._marks)

    def _begin(self, savers: list[Saver], model: Model, offsets: Offsets) -> None:
        if not savers:
            return
        progress = replace(self._progress(offsets), learned=model.learned, time=time.time())
        snapshot = Snapshot(model.state(keep_samples=True), progress)
        self._copies = [copied for copied in self._copies if not copied.done()]
        for saver in savers:
            snapshot_topic = self._snapshot_topic if saver is self._topic_saver else None
            write = partial(self._publish, snapshot_topic) if snapshot_topic else partial(self._store, self._folder)
            self._copies.append(Future())
            saver.start(progress, partial(self._copy_and_write, snapshot, partial(write, progress), self._copies[-1]))

    def _copy_and_write(
        self, snapshot: Snapshot, write: Callable[[Encoded], int | None], copied: Future[None]
    ) -> int | None:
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
        """A publish can outlive its wait, so it keeps to its own `snapshot_topic` while the next restore has another."""
        snapshot_topic.remove_abandoned(time.time())
        others = [entry.progress for entry in snapshot_topic.entries() if entry.progress]
        if any(other.lineage.generation > progress.lineage.generation for other in others):
            logger.warning("a newer lineage has been published: restart this replica to join it")
            return None
        if any(other.lineage == progress.lineage and other.rank >= progress.rank for other in others):
            return None
        return self._store(snapshot_topic, progress, encoded)

    def _store(self, store: Store, progress: Progress, encoded: Encoded) -> int | None:
        try:
            if in_background("topic id", partial(self._mixes_topics, progress)).result(_LOOKUP_TIMEOUT):
                logger.warning("no snapshot is taken, since the labeled topic was replaced")
                return None
        except (Unavailable, TimeoutError):
            logger.debug("saving without knowing whether the labeled topic is still the same")
        store.put(progress, encoded)
        prune(store, progress, self._settings.snapshots)
        return encoded.size

    def _mixes_topics(self, progress: Progress) -> bool:
        """Whether the model may have read on into a topic that was deleted and made again."""
        assert self._cluster is not None
        topic = self._cluster.topic(self._settings.topics.labeled)
        if topic is None or may_be_same_topic(topic.id, progress.lineage.topic_id):
            return False
        ends = self._cluster.end_offsets(topic)
        return any(self._confirmed.get(p, 0) < at <= ends.get(p, 0) for p, at in progress.next.items())
