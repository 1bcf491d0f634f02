"""The batches that wait in the loop. It works on one part of a batch at a time, and the topics take turns."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future

from streamnb.process import Heap
from streamnb.samples.batch import Samples
from streamnb.samples.packed import PackedRows
from streamnb.worker.inputs.batches import InputBatch, is_in_flight_limit_reached


class TopicQueue:
    """One topic's batches, in their order. Most are read whole, and large ones in several parts.

    A part waits while the writes of MAX_IN_FLIGHT earlier ones are unacknowledged, so however much a batch
    gives rise to, little of it is in memory.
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
        self._waiting: deque[_BatchInParts] = deque()
        self._unacknowledged: list[Future[None]] = []

    def add(self, batch: InputBatch, packed: PackedRows) -> None:
        self._waiting.append(_BatchInParts(batch, self._read(packed)))

    def is_ready(self) -> bool:
        """Whether a part waits, and may be worked on now."""
        self._unacknowledged = [done for done in self._unacknowledged if not done.done()]
        if not self._waiting or is_in_flight_limit_reached(len(self._unacknowledged), self._heap):
            return False
        return self._may_work()

    def take_turn(self) -> None:
        """Works on the next part, if there is one and it may."""
        if not self.is_ready():
            return
        oldest = self._waiting[0]
        part, samples = oldest.next_part()
        self._work(part, samples)
        self._unacknowledged.append(part.done)
        part.done.add_done_callback(self._wake_if_waiting)
        if oldest.is_read:
            self._waiting.popleft().batch.worked.set()

    def drop(self, is_unwanted: Callable[[InputBatch], bool]) -> None:
        """Cancels what is still unread of the oldest batches, for as long as they are unwanted."""
        while self._waiting and is_unwanted(self._waiting[0].batch):
            self._waiting.popleft().cancel_rest()

    def _wake_if_waiting(self, _: object) -> None:
        if self._waiting:
            self._wake()


class _BatchInParts:
    """A batch with the parts that it is read into. The batch is done when all of its parts are."""

    def __init__(self, batch: InputBatch, parts: Iterator[Samples]) -> None:
        self.batch = batch
        self._parts = parts
        self._rows_read = 0
        self._open_parts: deque[InputBatch] = deque()
        self._failure: Future[None] | None = None
        self._lock = threading.Lock()

    @property
    def is_read(self) -> bool:
        return self._rows_read == self.batch.records.size

    def next_part(self) -> tuple[InputBatch, Samples]:
        """Reads the next part, which for most batches is the batch itself."""
        samples = next(self._parts)
        return self._open(samples.size), samples

    def cancel_rest(self) -> None:
        """Leaves the unread records to be fetched again. The parts before them still count."""
        self._open(self.batch.records.size - self._rows_read).done.cancel()
        self.batch.worked.set()

    def _open(self, size: int) -> InputBatch:
        """Makes a part of the next records."""
        with self._lock:
            first = self._rows_read
            self._rows_read += size
            if size == self.batch.records.size:
                return self.batch
            part = self.batch.part(first, self._rows_read)
            self._open_parts.append(part)
        part.done.add_done_callback(self._settle)
        return part

    def _settle(self, _: object) -> None:
        """Takes note of the parts that are done, in order, on whichever thread finished one."""
        with self._lock:
            while self._open_parts and self._open_parts[0].done.done():
                part = self._open_parts.popleft()
                if not self._failure and (part.done.cancelled() or part.done.exception()):
                    self._failure = part.done
                if not self._failure:
                    self.batch.partly_done = self.batch.partly_done | part.next_offsets
                if self.is_read and not self._open_parts:
                    self.batch.finish_with(self._failure or part.done)
