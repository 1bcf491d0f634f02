"""The worker's threads, and the little that they share: how to wait, to fail and to show progress."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from queue import Empty, SimpleQueue
from typing import Generic, ParamSpec, TypeVar

from streamnb.errors import Unavailable
from streamnb.process import yield_to_other_threads

logger = logging.getLogger(__name__)

Item = TypeVar("Item")
Arguments = ParamSpec("Arguments")

TICK = 0.25
"""No thread waits longer than this, in seconds, before it looks around."""


class Stopping(Exception):
    """Ends a thread that was waiting for something when the worker began to stop."""


class ThreadGroup:
    """The threads are daemons, so that one that hangs cannot keep the process alive."""

    def __init__(self) -> None:
        self.stopping = threading.Event()
        self.failures: list[BaseException] = []
        self._clock = 0.0
        self._beats: dict[str, float] = {}

    def start(self, name: str, work: Callable[[], None]) -> threading.Thread:
        def run() -> None:
            try:
                work()
            except Stopping:
                pass
            except BaseException as error:
                self.failures.append(error)
                self.stopping.set()
            finally:
                self._beats.pop(name, None)

        thread = threading.Thread(target=run, name=name, daemon=True)
        thread.start()
        return thread

    def beat(self) -> None:
        """Shows that this thread is making progress. From its first beat on, it is watched."""
        self._beats[threading.current_thread().name] = self._clock

    def age(self, seconds: float) -> tuple[float, str]:
        """Lets time pass, and returns the longest silence with its thread's name.

        Counting ticks, not reading a clock, means that a process that was paused is not taken for hung.
        """
        self._clock += seconds
        return max(((self._clock - at, name) for name, at in self._beats.copy().items()), default=(0.0, ""))

    def retrying(self, call: Callable[Arguments, Item], *args: Arguments.args, **named: Arguments.kwargs) -> Item:
        """Tries until whatever is out of reach comes back."""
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
    """Runs each job in a watched thread of low priority. Unlike a pool's, none is waited for at the exit."""

    def __init__(self, name: str, threads: ThreadGroup) -> None:
        self._name = name
        self._threads = threads

    def submit(
        self, job: Callable[Arguments, Item], /, *args: Arguments.args, **named: Arguments.kwargs
    ) -> Future[Item]:
        future: Future[Item] = Future()

        def run() -> None:
            self._threads.beat()
            yield_to_other_threads()
            try:
                future.set_result(job(*args, **named))
            except Exception as error:
                future.set_exception(error)

        self._threads.start(self._name, run)
        return future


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
        """Each item until the queue is closed, and None after each quiet tick."""
        while True:
            try:
                if (item := self._items.get(timeout=TICK)) is None:
                    return
            except Empty:
                item = None
            yield item
