"""Units of work, and the window that bounds how many of one topic's are under way."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np

from streamnb.samples.batch import Positions
from streamnb.transport import Fetched, Member, Offsets, Records

Job = Literal["labeled", "unlabeled", "feedback"]
"""What an input topic is for, by its key in [topics]."""

JOBS: tuple[Job, ...] = get_args(Job)

MAX_RECORDS, MAX_BYTES = 16_384, 4 * 2**20
MAX_FEEDBACK = 1000
"""Fewer, since each grows into a whole sample."""

WINDOW = 3
"""Enough units to keep the loop and the producer busy. Any more would only add delay."""


@dataclass(slots=True)
class Share:
    """A group member's right to its partitions, from one positioning until it lapses."""

    member: Member
    lapsed: bool = False


@dataclass(slots=True)
class Unit:
    job: Job
    records: Records
    next_offsets: Offsets
    unreadable: dict[tuple[int, int], int]
    behind: bool
    """More records were already waiting."""
    share: Share | None = None
    worked: threading.Event = field(default_factory=threading.Event)
    done: Future[None] = field(default_factory=Future)
    """Set once all that it gave rise to is acknowledged, and cancelled if it must be read again."""

    def positions(self) -> Positions:
        return Positions(self.records.partitions, self.records.offsets, self.records.timestamps)

    def finish_with(self, delivery: Future[None]) -> None:
        def finish(_: object) -> None:
            if error := delivery.exception():
                self.done.set_exception(error)
            else:
                self.done.set_result(None)

        delivery.add_done_callback(finish)


def units_of(job: Job, fetched: Fetched, behind: bool, share: Share | None) -> Iterator[Unit]:
    """A poll that moved only over markers or aborted records is still a unit, with no record."""
    rest = fetched.records
    while (size := _first_unit(job, rest)) < rest.size:
        head, rest = rest.take(slice(size)), rest.take(slice(size, None))
        yield Unit(job, head, head.next_offsets(), fetched.unreadable, True, share)
    if fetched.next_offsets:
        yield Unit(job, rest, fetched.next_offsets, fetched.unreadable, behind, share)


def _first_unit(job: Job, records: Records) -> int:
    if job == "feedback":
        return MAX_FEEDBACK
    if records.values.data.size <= MAX_BYTES:
        return MAX_RECORDS
    return int(np.cumsum(records.values.lengths[:MAX_RECORDS]).searchsorted(MAX_BYTES)) + 1


class Window:
    """The units handed on and not yet done. One thread uses it; `wake` rouses that thread."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self.finished: Offsets = {}
        """Everything before these offsets is done."""
        self._units: deque[tuple[Future[None], Offsets]] = deque()
        self._wake, self._awaited = wake, False

    def __len__(self) -> int:
        return len(self._units)

    def add(self, unit: Unit) -> None:
        self._units.append((unit.done, unit.next_offsets))
        unit.done.add_done_callback(self._notify)

    def settle(self) -> None:
        """Takes note of the units that are done, in order, and raises the error of one that failed."""
        while self._units and self._units[0][0].done():
            done, offsets = self._units[0]
            if not done.cancelled():
                done.result()
                self.finished = self.finished | offsets
            self._units.popleft()

    def await_oldest(self, idle: Callable[[], None]) -> None:
        self._awaited = True
        if not self._units[0][0].done():
            idle()
        self._awaited = False
        self.settle()

    def _notify(self, _: object) -> None:
        if self._awaited:
            self._wake()
