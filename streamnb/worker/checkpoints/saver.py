"""Writes snapshots to one store, one at a time and off the loop's thread."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import NamedTuple, TypeVar

from streamnb.errors import StreamnbError
from streamnb.snapshots import Offsets, Progress

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

_RETRY_WITHIN = 30.0


class SaveStatus(NamedTuple):
    age: float
    """For how many seconds learned labels have gone unsaved."""
    size: int
    written: int
    failures: int
    offsets: Offsets
    """The next offsets of the last snapshot."""


class Saver:
    def __init__(self, kind: str, every: float) -> None:
        self.kind = kind
        self.every = every
        self._saved: Progress | None = None
        self._job: Future[None] = Future()
        self._job.set_result(None)
        self._due_at = 0.0
        self._unsaved_since: float | None = None
        self._size = self._written = self._failures = 0

    def resume(self, saved: Progress | None, delay: float) -> None:
        """`saved` needs no writing, and the next write is due after `delay`, or a period if that is less."""
        self._saved = saved
        self._due_at = time.monotonic() + min(self.every, delay)

    def lacks(self, progress: Progress) -> bool:
        saved = self._saved
        return saved is None or (saved.lineage, saved.rank) != (progress.lineage, progress.rank)

    def due(self, progress: Progress) -> bool:
        now = time.monotonic()
        if not self.lacks(progress):
            self.rest()
            return False
        if self._unsaved_since is None:
            self._unsaved_since = now
        return now >= self._due_at and self.finish(timeout=0)

    def rest(self) -> None:
        self._unsaved_since = None

    def start(self, progress: Progress, write: Callable[[], int | None]) -> None:
        """`write` returns how many bytes it stored, or None if it had reason to store nothing."""
        self._due_at = time.monotonic() + self.every
        self._job = in_background(f"snapshot to {self.kind}", lambda: self._run(progress, write))

    def _run(self, progress: Progress, write: Callable[[], int | None]) -> None:
        started = time.monotonic()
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
            self._written = self._written + 1
            logger.debug("saved snapshot %s to %s: %d bytes", progress.id, self.kind, size)

    def finish(self, timeout: float | None) -> bool:
        """Whether the last write has ended. If it met a bug, that is raised here."""
        if not wait([self._job], timeout).done:
            return False
        self._job.result()
        return True

    def status(self) -> SaveStatus:
        since = self._unsaved_since
        saved = self._saved
        age = 0.0 if since is None else time.monotonic() - since
        return SaveStatus(age, self._size, self._written, self._failures, saved.next if saved else {})


def in_background(name: str, work: Callable[[], Result]) -> Future[Result]:
    """Unlike an executor's, this thread does not hold up the exit while the brokers are away."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return future
