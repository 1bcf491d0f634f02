"""A topic's intake: the thread that polls it and hands batches on, no faster than they are finished."""

import logging
import time
from collections import deque
from collections.abc import Callable

from streamnb.errors import Unavailable
from streamnb.process import Heap
from streamnb.transport import Offsets, OutOfRange, TopicReader
from streamnb.worker.inputs.batches import Assignment, InFlight, InputBatch, Job, batches_of, is_in_flight_limit_reached
from streamnb.worker.threads import TICK, ThreadGroup

logger = logging.getLogger(__name__)

DRAIN_SECONDS = 5.0
_RETRY_SECONDS = 1.0

HandOn = Callable[[InputBatch], list[InputBatch]]
"""Hands on a batch or its first part, and returns that and then any rest. After `Unavailable` it is tried again."""


class Intake:
    """Reads every partition of a topic, outside any group."""

    def __init__(self, job: Job, reader: TopicReader, hand_on: HandOn, threads: ThreadGroup, heap: Heap) -> None:
        self.job = job
        self.topic = reader.topic
        self._reader = reader
        self._hand_on = hand_on
        self._threads = threads
        self._heap = heap
        self._in_flight = InFlight(reader.wake)
        self._in_flight.finished = reader.positions
        self._fetched: deque[InputBatch] = deque()
        self._assignment: Assignment | None = None

    def finished(self) -> Offsets:
        """Where the unfinished records start, in each partition that it reads. For any thread."""
        return self._in_flight.finished

    def may_fetch(self) -> bool:
        """Whether it is meant to be fetching. For any thread."""
        return True

    def run(self) -> None:
        with self._reader:
            while not self._threads.stopping.is_set():
                self._threads.beat()
                self._try_turn()
            self._wind_down()

    def _try_turn(self) -> None:
        try:
            self._in_flight.settle()
            self._turn()
        except Unavailable as outage:
            logger.warning("%s; trying again", outage)
            self._repeat_while(lambda: not self._threads.stopping.is_set(), self._idle, _RETRY_SECONDS)
        except OutOfRange as error:
            self._handle_out_of_range(error)

    def _turn(self) -> None:
        self._follow_new_partitions()
        self._feed()

    def _follow_new_partitions(self) -> None:
        known = self._reader.positions
        count = self._reader.partition_count()
        if count > len(known):
            logger.info("the topic %s now has %d partitions", self.topic.name, count)
            self._reader.assign(dict.fromkeys(range(count), 0) | known)

    def _feed(self) -> None:
        """Takes one step: waits for room, hands on a fetched batch, or polls for more."""
        if is_in_flight_limit_reached(len(self._in_flight), self._heap):
            self._await_oldest()
        elif self._fetched:
            handed_on, *rest = self._hand_on(self._fetched[0])
            self._in_flight.add(handed_on)
            self._fetched.popleft()
            self._fetched.extendleft(rest)
        else:
            fetched = self._reader.poll(TICK)
            self._fetched.extend(batches_of(self.job, fetched, self._reader.behind, self._assignment))

    def _handle_out_of_range(self, error: OutOfRange) -> None:
        """Ends the session, since only the checks of a start can decide what a gap in the labels means."""
        raise error

    def _wind_down(self) -> None:
        self._drain()

    def _drain(self) -> None:
        self._repeat_while(lambda: len(self._in_flight) > 0, self._await_oldest, DRAIN_SECONDS)

    def _await_oldest(self) -> None:
        self._in_flight.await_oldest(self._idle)

    def _idle(self) -> None:
        self._reader.idle(TICK)

    def _repeat_while(self, condition: Callable[[], bool], step: Callable[[], None], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while condition() and time.monotonic() < deadline:
            self._threads.beat()
            step()
