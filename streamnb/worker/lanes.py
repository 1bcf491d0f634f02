"""Units go through the loop a batch at a time, and the topics take turns."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future

from streamnb.process import Heap
from streamnb.samples.batch import Samples
from streamnb.samples.packed import PackedRows
from streamnb.worker.inputs.batches import InputBatch, is_window_full


class Lane:
    """One topic's units, in their order. Most are read as one batch, and the others in parts.

    A batch waits while the writes of WINDOW earlier ones are unacknowledged, so however much a unit gives rise to,
    little of it is in memory.
    """

    def __init__(
        self,
        read: Callable[[PackedRows], Iterator[Samples]],
        work: Callable[[InputBatch, Samples], None],
        wake: Callable[[], None],
        heap: Heap,
        may_work: Callable[[], bool] = lambda: True,
    ) -> None:
        self._read = read
        self._work = work
        self._wake = wake
        self._may_work = may_work
        self._heap = heap
        self._tasks: deque[_Task] = deque()
        self._unacknowledged: list[Future[None]] = []

    def add(self, unit: InputBatch, packed: PackedRows) -> None:
        self._tasks.append(_Task(unit, self._read(packed)))

    def is_ready(self) -> bool:
        self._unacknowledged = [done for done in self._unacknowledged if not done.done()]
        return bool(self._tasks) and not is_window_full(len(self._unacknowledged), self._heap) and self._may_work()

    def take_turn(self) -> None:
        """Works on the next batch, if there is one and it may."""
        if not self.is_ready():
            return
        task = self._tasks[0]
        part, samples = task.next_part()
        self._work(part, samples)
        self._unacknowledged.append(part.done)
        part.done.add_done_callback(self._wake_if_waiting)
        if task.is_read:
            self._tasks.popleft().unit.worked.set()

    def _wake_if_waiting(self, _: object) -> None:
        if self._tasks:
            self._wake()


class _Task:
    """A unit with the batches that it is read into. The unit is done when all of its parts are."""

    def __init__(self, unit: InputBatch, batches: Iterator[Samples]) -> None:
        self.unit = unit
        self._batches = batches
        self._rows_read = 0
        self._open_parts: deque[InputBatch] = deque()
        self._failure: Future[None] | None = None
        self._lock = threading.Lock()

    @property
    def is_read(self) -> bool:
        return self._rows_read == self.unit.records.size

    def next_part(self) -> tuple[InputBatch, Samples]:
        samples = next(self._batches)
        with self._lock:
            first = self._rows_read
            self._rows_read = self._rows_read + samples.size
            if samples.size == self.unit.records.size:
                return self.unit, samples
            part = self.unit.part(first, self._rows_read)
            self._open_parts.append(part)
        part.done.add_done_callback(self._settle)
        return part, samples

    def _settle(self, _: object) -> None:
        """Takes note of the parts that are done, in order, on whichever thread finished one."""
        with self._lock:
            while self._open_parts and self._open_parts[0].done.done():
                part = self._open_parts.popleft()
                if not self._failure and (part.done.cancelled() or part.done.exception()):
                    self._failure = part.done
                if not self._failure:
                    self.unit.partly_done = self.unit.partly_done | part.next_offsets
                if self.is_read and not self._open_parts:
                    self.unit.finish_with(self._failure or part.done)
