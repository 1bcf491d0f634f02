"""The one way to start a thread, so that none fails unnoticed.

A thread is also the future of its work. Whoever starts one does one of three things: takes its `result`,
which raises its failure; passes `on_failure`; or, when nobody will wait for it, calls `log_failure`.
"""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, wait
from functools import partial
from queue import SimpleQueue
from typing import ParamSpec, TypeVar

logger = logging.getLogger(__name__)

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")
OnFailure = Callable[[BaseException], None]


class WatchedThread(Future[Result]):
    """A running thread, as the future of what it returns or raises."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def join(self, timeout: float | None = None) -> bool:
        """Waits for the work to end, and says whether it has. A failure is left for `result` to raise."""
        return bool(wait([self], timeout).done)

    def log_failure(self) -> None:
        """Has its failure logged, now or whenever it comes."""
        self.add_done_callback(self._log_if_failed)

    def _log_if_failed(self, _: object) -> None:
        if error := self.exception():
            logger.error("the %s thread failed", self.name, exc_info=error)


def start_thread(name: str, work: Callable[[], Result], on_failure: OnFailure | None = None) -> WatchedThread[Result]:
    """Runs `work` in a daemon thread, which cannot keep the process alive if it hangs.

    `on_failure` is called in that thread, before anyone who waits for it goes on.
    """
    thread: WatchedThread[Result] = WatchedThread(name)
    thread.set_running_or_notify_cancel()
    threading.Thread(target=_run, args=(work, thread, on_failure), name=name, daemon=True).start()
    return thread


def _run(work: Callable[[], Result], outcome: Future[Result], on_failure: OnFailure | None = None) -> None:
    try:
        result = work()
    except BaseException as error:
        try:
            if on_failure:
                on_failure(error)
        finally:
            outcome.set_exception(error)
    else:
        outcome.set_result(result)


class SerialExecutor(Executor):
    """Runs jobs in their order in one thread. Unlike a pool's, that is not waited for at the exit."""

    def __init__(self, name: str) -> None:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._thread = start_thread(name, self._run_jobs)
        self._thread.log_failure()

    def submit(
        self, job: Callable[Arguments, Result], /, *args: Arguments.args, **named: Arguments.kwargs
    ) -> Future[Result]:
        outcome: Future[Result] = Future()
        outcome.set_running_or_notify_cancel()
        self._jobs.put(partial(_run, partial(job, *args, **named), outcome))
        return outcome

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Ends the thread after the jobs that it has."""
        self._jobs.put(None)
        if wait:
            self._thread.join()

    def _run_jobs(self) -> None:
        for job in iter(self._jobs.get, None):
            job()
            del job  # Its arguments can be large.
