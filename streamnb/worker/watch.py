"""Looks at the topics every few seconds: are they in reach, still the same, and how far ahead?"""

import logging
from collections.abc import Sequence

from streamnb.errors import Unavailable
from streamnb.transport import Cluster, Offsets, Topic
from streamnb.worker.checkpoints import Checkpoints
from streamnb.worker.crew import Crew
from streamnb.worker.intake import Intake, LogChanged
from streamnb.worker.metrics import Metrics

logger = logging.getLogger(__name__)

WATCH_EVERY = 2.0


class Watch:
    def __init__(self, cluster: Cluster, checkpoints: Checkpoints, crew: Crew, metrics: Metrics) -> None:
        self.in_reach = True
        self._cluster, self._checkpoints, self._crew, self._metrics = cluster, checkpoints, crew, metrics

    def run(self, intakes: Sequence[Intake], outputs: Sequence[str]) -> None:
        while not self._crew.stopping.is_set():
            self._look(intakes, outputs)
            self._crew.stopping.wait(WATCH_EVERY)

    def _look(self, intakes: Sequence[Intake], outputs: Sequence[str]) -> None:
        try:
            for intake in intakes:
                self._measure(intake)
            for name in outputs:
                if self._cluster.topic(name) is None:
                    raise LogChanged(f"the topic {name!r} was deleted")
        except Unavailable as outage:
            if self.in_reach and not self._crew.stopping.is_set():
                logger.warning("%s; not ready until Kafka is back", outage)
            self.in_reach = False
        else:
            if not self.in_reach:
                logger.info("Kafka is back")
            self.in_reach = True

    def _measure(self, intake: Intake) -> None:
        reached, topic = intake.finished(), self._cluster.topic(intake.topic.name)
        if topic is None or topic.id != intake.topic.id:
            raise LogChanged(f"the topic {intake.topic.name!r} was deleted, or the cluster is another")
        ends = self._cluster.end_offsets(topic)
        if intake.job == "labeled":
            self._checkpoints.confirm(reached)
            self._measure_headroom(topic, ends)
        finished = intake.finished()
        self._metrics.partitions.labels(intake.job).set(len(finished))
        self._metrics.lag.labels(intake.job).set(
            sum(max(ends.get(p, 0) - at, 0) for p, at in finished.items())
        )

    def _measure_headroom(self, topic: Topic, ends: Offsets) -> None:
        saved = self._checkpoints.standings()["disk"].offsets
        self._metrics.headroom.set(headroom(self._cluster.first_offsets(topic), saved, ends))


def headroom(first: Offsets, saved: Offsets, ends: Offsets) -> float:
    """A partition that has never been trimmed is in no known danger."""
    trimmed = [partition for partition, end in ends.items() if 0 < first[partition] < end]
    shares = [(saved.get(p, 0) - first[p]) / (ends[p] - first[p]) for p in trimmed]
    return max(0.0, min([1.0, *shares]))
