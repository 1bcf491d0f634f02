"""Looks at the topics every few seconds: are they in reach, still the same, and how far ahead?"""

import logging
import threading
import time
from collections.abc import Sequence

from streamnb.errors import Unavailable
from streamnb.transport import Cluster, Offsets, Topic
from streamnb.worker.checkpoints.checkpoints import Checkpoints
from streamnb.worker.inputs.intake import Intake
from streamnb.worker.inputs.topics import unchanged
from streamnb.worker.monitoring.metrics import Metrics

logger = logging.getLogger(__name__)

WATCH_EVERY = 2.0
STALLED_AFTER = 30.0


class Watch:
    """Measures lag and headroom, notices outages and stalls, and raises `LogChanged` when a topic is replaced."""

    def __init__(
        self,
        cluster: Cluster,
        intakes: Sequence[Intake],
        outputs: Sequence[Topic],
        checkpoints: Checkpoints,
        metrics: Metrics,
    ) -> None:
        self.in_reach = True
        self.stalled: dict[str, str] = {}
        """For each job that has had records waiting and finished none for a while, a sentence that says so."""
        self._last_moves: dict[str, tuple[Offsets, float]] = {}
        self._cluster = cluster
        self._intakes = intakes
        self._outputs = outputs
        self._checkpoints = checkpoints
        self._metrics = metrics

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            outage = self._look(time.monotonic())
            self._note_reach(outage)
            stopping.wait(WATCH_EVERY)

    def _look(self, now: float) -> Unavailable | None:
        """Checks every topic once, and returns the outage that cut that short, if any."""
        try:
            for intake in self._intakes:
                self._measure(intake, now)
            for topic in self._outputs:
                unchanged(self._cluster, topic)
        except Unavailable as outage:
            return outage
        return None

    def _note_reach(self, outage: Unavailable | None) -> None:
        if outage and self.in_reach:
            logger.warning("%s; not ready until Kafka is back", outage)
        elif not outage and not self.in_reach:
            logger.info("Kafka is back")
        self.in_reach = outage is None

    def _measure(self, intake: Intake, now: float) -> None:
        reached = intake.finished()
        topic = unchanged(self._cluster, intake.topic)
        ends = self._cluster.end_offsets(topic)
        if intake.job == "labeled":
            self._checkpoints.confirm(reached)
            self._measure_headroom(topic, ends)
        finished = intake.finished()
        self._metrics.partitions.labels(intake.job).set(len(finished))
        lag = sum(max(ends.get(p, 0) - at, 0) for p, at in finished.items())
        self._metrics.lag.labels(intake.job).set(lag)
        self._note_progress(intake, finished, is_idle=not lag or not intake.may_fetch(), now=now)

    def _note_progress(self, intake: Intake, finished: Offsets, *, is_idle: bool, now: float) -> None:
        before, moved_at = self._last_moves.get(intake.job, (None, now))
        if is_idle or finished != before or not self.in_reach:
            self._last_moves[intake.job] = finished, now
            self.stalled = {job: why for job, why in self.stalled.items() if job != intake.job}
        elif now - moved_at > STALLED_AFTER:
            why = f"no record of {intake.topic.name} has been finished for {now - moved_at:.0f} seconds"
            self.stalled = self.stalled | {intake.job: why}
            logger.warning("%s: look at this client's quota, and at the topics that it writes", why)

    def _measure_headroom(self, topic: Topic, ends: Offsets) -> None:
        saved = self._checkpoints.save_statuses()["disk"].offsets
        self._metrics.headroom.set(headroom(self._cluster.first_offsets(topic), saved, ends))


def headroom(first: Offsets, saved: Offsets, ends: Offsets) -> float:
    """The share of the log that `saved` has passed, in the worst partition that retention has ever trimmed."""
    trimmed = [partition for partition, end in ends.items() if 0 < first[partition] < end]
    shares = [(saved.get(p, 0) - first[p]) / (ends[p] - first[p]) for p in trimmed]
    return max(0.0, min([1.0, *shares]))
