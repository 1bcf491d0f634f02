"""The worker as its caller sees it, and the supervision of its threads."""

import gc
import logging
import time
from contextlib import closing

from streamnb.errors import StreamnbError
from streamnb.settings import Settings
from streamnb.settings.values import seconds
from streamnb.transport import LogChanged, Offsets, client_options
from streamnb.worker.checkpoints.checkpoints import Checkpoints
from streamnb.worker.http.endpoints import serving
from streamnb.worker.monitoring.metrics import Metrics
from streamnb.worker.session import Session
from streamnb.worker.threads import TICK, ThreadGroup

logger = logging.getLogger(__name__)

_WATCHDOG_TICK = 0.1


class Hung(StreamnbError):
    """A thread has made no progress for so long that only a restart can help."""


class Worker:
    """Learns from one topic and answers another, from `run` until `stop`.

    With `repeatable`, fits run in the loop, so that the same records always give the same answers.
    """

    def __init__(self, settings: Settings, *, repeatable: bool = False) -> None:
        client_options(settings.kafka)  # A bad setting is refused before anything starts.
        self.settings = settings
        self.metrics = Metrics()
        self.metrics_address = ""
        """Set once it listens."""
        self._repeatable = repeatable
        self._watchdog = seconds(settings.metrics.watchdog, "metrics.watchdog")
        self._session: Session | None = None
        self._stopped = False
        self._silence = (0.0, "")
        self.metrics.ready.set_function(lambda: self.ready)
        self.metrics.model_limit.set(settings.model.max_bytes)

    @property
    def ready(self) -> bool:
        return self._unready() is None

    @property
    def labeled_offsets(self) -> Offsets:
        """The offsets before which every labeled record is learned, or has its dead letter."""
        return self._session.labeled_offsets() if self._session else {}

    def stop(self) -> None:
        """Makes `run` finish its work and return. Safe in any thread and in a signal handler."""
        self._stopped = True

    def run(self) -> None:
        """Works until it is stopped or fails. It starts a new session whenever a topic changes under it."""
        probes = {"/healthz": self._unhealthy, "/readyz": self._unready}
        with (
            closing(Checkpoints(self.settings)) as checkpoints,
            serving(self.settings.metrics, self.metrics.registry, probes, self.stop) as self.metrics_address,
        ):
            self.metrics.save_statuses = checkpoints.save_statuses
            while not self._stopped:
                try:
                    self._run_session(checkpoints)
                except LogChanged as change:
                    logger.warning("%s: going through the checks of a start again", change)
                    time.sleep(TICK)

    def _run_session(self, checkpoints: Checkpoints) -> None:
        """Runs one session and watches it. Returns or raises only when it has ended, unless a thread hangs."""
        threads = ThreadGroup()
        self._session = Session(self.settings, checkpoints, threads, self.metrics, repeatable=self._repeatable)
        gc.collect()  # The last session's model is held by cycles.
        thread = threads.start("session", self._session.run)
        try:
            while not thread.done():
                if self._stopped:
                    threads.stopping.set()
                thread.join(_WATCHDOG_TICK)
                self._check_progress(threads)
        finally:
            threads.stopping.set()
        if threads.failures:
            raise min(threads.failures, key=lambda error: isinstance(error, LogChanged))  # That is the mildest.

    def _check_progress(self, threads: ThreadGroup) -> None:
        self._silence = threads.age(_WATCHDOG_TICK)
        silence, name = self._silence
        if silence > self._watchdog:
            raise Hung(
                f"the {name} thread has made no progress for {silence:.0f} seconds: restart the worker, "
                "and raise metrics.watchdog if its work really takes that long"
            )

    def _unhealthy(self) -> str | None:
        silence, name = self._silence
        return f"the {name} thread is stuck" if silence > self._watchdog / 2 else None

    def _unready(self) -> str | None:
        return self._session.unready() if self._session else "starting"
