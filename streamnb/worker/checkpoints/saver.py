"""Writes snapshots to one store, one at a time and off the loop's thread."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from streamnb.errors import StreamnbError
from streamnb.snapshots import Offsets, Progress
from streamnb.threads import WatchedThread, start_thread

logger = logging.getLogger(__name__)


_RETRY_WITHIN = 30.0


class SaveStatus(NamedTuple):
    """How one store's snapshots stand, for the metrics."""

    age: float
    """For how many seconds learned labels have gone unsaved."""
    size: int
    written: int
    failures: int
    offsets: Offsets
    """The next offsets of the last snapshot."""


class Saver:
    """Keeps one store's schedule and its record of writes. Times are those of `time.monotonic`."""

    def __init__(self, kind: str, every: float) -> None:
        self.kind = kind
        self.every = every
        self._saved: Progress | None = None
        self._thread: WatchedThread[None] | None = None
        self._due_at = 0.0
        self._unsaved_since: float | None = None
        self._size = 0
        self._written = 0
        self._failures = 0

    def resume(self, saved: Progress | None, delay: float, now: float) -> None:
        """Takes `saved` as stored. The next write is due after `delay`, or after a period if that is less."""
        self._saved = saved
        self._due_at = now + min(self.every, delay)

    def lacks(self, progress: Progress) -> bool:
        saved = self._saved
        return saved is None or (saved.lineage, saved.rank) != (progress.lineage, progress.rank)

    def due(self, progress: Progress, now: float) -> bool:
        """Says whether a write should start, and notes since when there has been something to write."""
        if not self.lacks(progress):
            self.rest()
            return False
        if self._unsaved_since is None:
            self._unsaved_since = now
        return now >= self._due_at and self.finish(timeout=0)

    def rest(self) -> None:
        """Notes that nothing is waiting to be written."""
        self._unsaved_since = None

    def start(self, progress: Progress, write: Callable[[], int | None], now: float) -> None:
        """Runs `write` in a thread. It returns how many bytes it stored, or None if it had reason to store nothing."""
        self._due_at = now + self.every
        self._thread = start_thread(f"snapshot to {self.kind}", partial(self._run, progress, write, now))

    def _run(self, progress: Progress, write: Callable[[], int | None], started: float) -> None:
        try:
            size = write()
        except (StreamnbError, OSError) as error:
            self._failures += 1
            self._due_at = min(self._due_at, time.monotonic() + _RETRY_WITHIN)
            logger.warning("a snapshot was not saved to %s, and will be tried again: %s", self.kind, error)
            return
        self._saved = progress
        self._unsaved_since = started
        if size is not None:
            self._size = size
            self._written += 1
            logger.debug("saved snapshot %s to %s: %d bytes", progress.id, self.kind, size)

    def finish(self, timeout: float | None) -> bool:
        """Waits for the last write, and says whether it has ended. If it met a bug, that is raised here."""
        thread = self._thread
        if thread is None:
            return True
        if not thread.join(timeout):
            return False
        thread.result()
        return True

    def abandon(self) -> None:
        """Leaves the last write to itself. A bug that it meets is logged."""
        if self._thread:
            self._thread.log_failure()

    def status(self, now: float) -> SaveStatus:
        since = self._unsaved_since
        saved = self._saved
        age = 0.0 if since is None else max(now - since, 0.0)
        return SaveStatus(age, self._size, self._written, self._failures, saved.next if saved else {})
