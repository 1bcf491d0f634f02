"""Batches of input records, and the limit on how many of one topic's are in flight."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, get_args

import numpy as np

from streamnb.process import Heap
from streamnb.samples.batch import Positions
from streamnb.samples.packed import Problem
from streamnb.transport import Fetched, Member, Offsets, Records, UnreadableBatch

Job = Literal["labeled", "unlabeled", "feedback"]
"""What an input topic is for, by its key in [topics]."""

JOBS: tuple[Job, ...] = get_args(Job)

MAX_RECORDS = 16_384
MAX_BYTES = 4 * 2**20
MAX_FEEDBACK = 1000
"""Fewer, since each grows into a whole sample."""

MAX_IN_FLIGHT = 3
"""Enough batches to keep the loop and the producer busy. Any more would only add delay."""


def is_in_flight_limit_reached(under_way: int, heap: Heap) -> bool:
    """Whether the next batch must wait. While memory is tight, the limit is one."""
    return under_way >= MAX_IN_FLIGHT or (under_way > 0 and heap.is_tight())


@dataclass(slots=True)
class Assignment:
    """A group member's right to its partitions, from one positioning until it lapses."""

    member: Member
    ending: bool = False
    """Its intake fetches no more, and waits for the batches in flight."""
    lapsed: bool = False


@dataclass(slots=True)
class InputBatch:
    """Records of one input topic that are worked on together, and where they take the reader."""

    job: Job
    records: Records
    next_offsets: Offsets
    unreadable: dict[tuple[int, int], UnreadableBatch]
    behind: bool
    """More records were already waiting."""
    assignment: Assignment | None = None
    worked: threading.Event = field(default_factory=threading.Event)
    """Set once the loop has learned or answered it."""
    done: Future[None] = field(default_factory=Future)
    """Set once all that it gave rise to is acknowledged, and cancelled if it must be read again."""
    partly_done: Offsets = field(default_factory=dict)
    """Where its unfinished records start, while it goes through the loop in parts."""

    def part(self, first: int, stop: int) -> "InputBatch":
        """Some of its records as a batch of their own. The last part's offsets are the whole's."""
        records = self.records.take(slice(first, stop))
        if stop < self.records.size:
            return InputBatch(self.job, records, records.next_offsets(), self.unreadable, True, self.assignment)
        return InputBatch(self.job, records, self.next_offsets, self.unreadable, self.behind, self.assignment)

    def split(self, size: int) -> list["InputBatch"]:
        """Its first `size` records, and then the rest if there are any."""
        return [self] if size >= self.records.size else [self.part(0, size), self.part(size, self.records.size)]

    def unreadable_rows(self) -> dict[int, UnreadableBatch]:
        """The rows whose empty record stands for one of Kafka's batches that could not be read."""
        if not self.unreadable:
            return {}
        empty = np.flatnonzero(self.records.values.lengths == 0).tolist()
        places = {row: self.records.position(row) for row in empty}
        return {row: self.unreadable[place] for row, place in places.items() if place in self.unreadable}

    def problems(self) -> dict[int, Problem]:
        """The problem of each row that stands for an unreadable batch."""
        return {
            row: Problem(
                "unreadable_batch",
                f"the batch of {unreadable.records:,} records from here to offset {unreadable.last_offset} is damaged, "
                "or too large once decompressed: send smaller batches, or raise kafka.max_batch_size",
            )
            for row, unreadable in self.unreadable_rows().items()
        }

    def positions(self) -> Positions:
        return Positions(self.records.partitions, self.records.offsets, self.records.timestamps)

    def finish_with(self, delivery: Future[None]) -> None:
        """Makes the batch end as `delivery` does: done, failed or cancelled."""

        # A future keeps its callbacks, so one that held the batch would keep its records until a full collection.
        delivery.add_done_callback(partial(_copy_outcome, self.done))


def _copy_outcome(target: Future[None], source: Future[None]) -> None:
    if source.cancelled():
        target.cancel()
    elif error := source.exception():
        target.set_exception(error)
    else:
        target.set_result(None)


def batches_of(job: Job, fetched: Fetched, behind: bool, assignment: Assignment | None) -> Iterator[InputBatch]:
    """Cuts a poll into batches. One that moved only over markers or aborted records gives an empty batch."""
    rest = [InputBatch(job, fetched.records, fetched.next_offsets, fetched.unreadable, behind, assignment)]
    while rest and fetched.next_offsets:
        first, *rest = rest[0].split(_first_batch_size(job, rest[0].records))
        yield first


def _first_batch_size(job: Job, records: Records) -> int:
    most = MAX_FEEDBACK if job == "feedback" else MAX_RECORDS
    if records.values.data.size <= MAX_BYTES:
        return most
    ends = np.cumsum(records.values.lengths[:most])
    return min(int(ends.searchsorted(MAX_BYTES)) + 1, most)


class InFlight:
    """The batches handed on and not yet done. One thread uses it; `wake` rouses that thread."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self.finished: Offsets = {}
        """Everything before these offsets is done."""
        self._batches: deque[InputBatch] = deque()
        self._wake = wake
        self._awaited = False

    def __len__(self) -> int:
        return len(self._batches)

    def add(self, batch: InputBatch) -> None:
        self._batches.append(batch)
        batch.done.add_done_callback(self._notify)

    def settle(self) -> None:
        """Takes note of the batches that are done, in order, and raises the error of one that failed."""
        while self._batches:
            batch = self._batches[0]
            if not batch.done.done():
                self.finished = self.finished | batch.partly_done
                return
            if batch.done.cancelled():
                self.finished = self.finished | batch.partly_done
            else:
                batch.done.result()
                self.finished = self.finished | batch.next_offsets
            self._batches.popleft()

    def await_oldest(self, idle: Callable[[], None]) -> None:
        """Calls `idle` once unless the oldest batch is done, and has `wake` cut that short when any is."""
        self._awaited = True
        if not self._batches[0].done.done():
            idle()
        self._awaited = False
        self.settle()

    def _notify(self, _: object) -> None:
        if self._awaited:
            self._wake()
