"""Looks at the topics every few seconds: are they in reach, still the same, and how far ahead?"""

import logging
import threading
from collections.abc import Sequence

from streamnb.errors import Unavailable
from streamnb.transport import Cluster, Offsets, Topic
from streamnb.worker.checkpoints import Checkpoints
from streamnb.worker.intake import Intake
from streamnb.worker.metrics import Metrics
from streamnb.worker.topics import unchanged

logger = logging.getLogger(__name__)

WATCH_EVERY = 2.0


class Watch:
    def __init__(
        self,
        cluster: Cluster,
        intakes: Sequence[Intake],
        outputs: Sequence[Topic],
        checkpoints: Checkpoints,
        metrics: Metrics,
    ) -> None:
        self.in_reach = True
        self._cluster, self._intakes, self._outputs = cluster, intakes, outputs
        self._checkpoints, self._metrics = checkpoints, metrics

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            self._note(self._look())
            stopping.wait(WATCH_EVERY)

    def _look(self) -> Unavailable | None:
        try:
            for intake in self._intakes:
                self._measure(intake)
            for topic in self._outputs:
                unchanged(self._cluster, topic)
        except Unavailable as outage:
            return outage
        return None

    def _note(self, outage: Unavailable | None) -> None:
        if outage and self.in_reach:
            logger.warning("%s; not ready until Kafka is back", outage)
        elif not outage and not self.in_reach:
            logger.info("Kafka is back")
        self.in_reach = outage is None

    def _measure(self, intake: Intake) -> None:
        reached, topic = intake.finished(), unchanged(self._cluster, intake.topic)
        ends = self._cluster.end_offsets(topic)
        if intake.job == "labeled":
            self._checkpoints.confirm(reached)
            self._measure_headroom(topic, ends)
        finished = intake.finished()
        self._metrics.partitions.labels(intake.job).set(len(finished))
        self._metrics.lag.labels(intake.job).set(sum(max(ends.get(p, 0) - at, 0) for p, at in finished.items()))

    def _measure_headroom(self, topic: Topic, ends: Offsets) -> None:
        saved = self._checkpoints.standings()["disk"].offsets
        self._metrics.headroom.set(headroom(self._cluster.first_offsets(topic), saved, ends))


def headroom(first: Offsets, saved: Offsets, ends: Offsets) -> float:
    """A partition that has never been trimmed is in no known danger."""
    trimmed = [partition for partition, end in ends.items() if 0 < first[partition] < end]
    shares = [(saved.get(p, 0) - first[p]) / (ends[p] - first[p]) for p in trimmed]
    return max(0.0, min([1.0, *shares]))
