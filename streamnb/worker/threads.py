"""A session's threads, and the little that they share: how to wait, to fail and to show progress."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from queue import Empty, SimpleQueue
from typing import Generic, ParamSpec, TypeVar

from streamnb.errors import Unavailable
from streamnb.process import yield_to_other_threads
from streamnb.threads import WatchedThread, start_thread

logger = logging.getLogger(__name__)

Item = TypeVar("Item")
Arguments = ParamSpec("Arguments")

TICK = 0.25
"""No thread waits longer than this, in seconds, before it looks around."""


class Stopping(Exception):
    """Ends a thread that was waiting for something when the worker began to stop."""


class ThreadGroup:
    """Threads that stop together: when asked, or when one of them fails. It also tells when one hangs."""

    def __init__(self) -> None:
        self.stopping = threading.Event()
        self.failures: list[BaseException] = []
        self._clock = 0.0
        self._beats: dict[str, float] = {}

    def start(self, name: str, work: Callable[[], Item]) -> WatchedThread[Item]:
        """Starts a thread whose failure stops the whole group."""

        def run() -> Item:
            try:
                return work()
            finally:
                self._beats.pop(name, None)

        return start_thread(name, run, self._note_failure)

    def _note_failure(self, error: BaseException) -> None:
        if not isinstance(error, Stopping):
            self.failures.append(error)
            self.stopping.set()

    def beat(self) -> None:
        """Shows that this thread is making progress. From its first beat on, a long silence counts as a hang."""
        self._beats[threading.current_thread().name] = self._clock

    def age(self, seconds: float) -> tuple[float, str]:
        """Lets time pass, and returns the longest silence with its thread's name.

        Counting ticks, not reading a clock, means that a process that was paused is not taken for hung.
        """
        self._clock += seconds
        silences = [(self._clock - at, name) for name, at in self._beats.copy().items()]
        return max(silences, default=(0.0, ""))

    def retrying(self, call: Callable[Arguments, Item], *args: Arguments.args, **named: Arguments.kwargs) -> Item:
        """Calls again until whatever is out of reach comes back, or the group is stopping."""
        while True:
            try:
                return call(*args, **named)
            except Unavailable as outage:
                logger.warning("%s; trying again", outage)
            if threading.current_thread().name in self._beats:
                self.beat()
            if self.stopping.wait(2 * TICK):
                raise Stopping


class Background(Executor):
    """Runs each job in a new thread of the group. None is waited for at the exit."""

    def __init__(
        self, name: str, threads: ThreadGroup, is_awaited: Callable[[], bool], on_done: Callable[[], None]
    ) -> None:
        """A job has a low priority, unless it `is_awaited` as it starts."""
        self._name = name
        self._threads = threads
        self._is_awaited = is_awaited
        self._on_done = on_done

    def submit(
        self, job: Callable[Arguments, Item], /, *args: Arguments.args, **named: Arguments.kwargs
    ) -> Future[Item]:
        is_awaited = self._is_awaited()

        def run() -> Item:
            self._threads.beat()
            if not is_awaited:
                yield_to_other_threads()
            return job(*args, **named)

        thread = self._threads.start(self._name, run)
        thread.add_done_callback(lambda _: self._on_done())
        return thread


class WorkQueue(Generic[Item]):
    """A queue that one thread works through."""

    def __init__(self) -> None:
        self._items: SimpleQueue[Item | None] = SimpleQueue()

    def put(self, item: Item) -> None:
        self._items.put(item)

    def close(self) -> None:
        self._items.put(None)

    def waiting(self) -> list[Item]:
        """Takes whatever else is there now."""
        items = [self._items.get() for _ in range(self._items.qsize())]
        if any(item is None for item in items):
            self.close()
        return [item for item in items if item is not None]

    def __iter__(self) -> Iterator[Item | None]:
        """Yields each item until the queue is closed, and None after each quiet tick."""
        while True:
            try:
                item = self._items.get(timeout=TICK)
                if item is None:
                    return
            except Empty:
                item = None
            yield item
