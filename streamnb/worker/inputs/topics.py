"""The worker's topics and groups, found or made at a start."""

import logging

from streamnb.errors import StreamnbError
from streamnb.settings import Settings
from streamnb.settings.service import TopicSettings
from streamnb.topic_ids import may_be_same_topic
from streamnb.transport import Cluster, LogChanged, NewTopic, Offsets, OutOfRange, Topic
from streamnb.worker.inputs.batches import JOBS, Job

logger = logging.getLogger(__name__)


class StartOffsets:
    """Decides where a group reads when its committed offsets do not say."""

    def __init__(self, cluster: Cluster, group: str, topic: Topic, *, exactly_once: bool) -> None:
        self.group = group
        self.exactly_once = exactly_once
        self._cluster = cluster
        self.topic = topic
        self._had_offsets: set[int] = set()

    def establish(self, *, from_latest: bool, has_run: bool) -> None:
        """Commits a new group's start before anyone joins, so that no rebalance can move it."""
        cluster = self._cluster
        topic = self.topic
        if not cluster.committed(self.group, topic):
            first = cluster.first_offsets(topic)
            end = cluster.end_offsets(topic)
            if has_run and first != end:
                self._allow_repeats("has no offsets any more")
            cluster.start_group(self.group, topic, end if from_latest and not has_run else first)
        self._had_offsets = set(cluster.committed(self.group, topic))

    def starts(self, partitions: list[int], committed: Offsets) -> Offsets:
        """Where to read each partition. One that never had an offset was added, and is read from its beginning."""
        missing = [partition for partition in partitions if partition not in committed]
        if self._had_offsets.intersection(missing):
            self._allow_repeats("has no offsets any more")
        first = self._cluster.first_offsets(unchanged(self._cluster, self.topic)) if missing else {}
        self._had_offsets |= committed.keys()
        return committed | {partition: first[partition] for partition in missing}

    def earliest(self, place: OutOfRange) -> int:
        """Where to go on when a position has left the log."""
        first = self._cluster.first_offsets(unchanged(self._cluster, self.topic))[place.partition]
        if place.offset < first:
            logger.warning("%s: going on from offset %d", place, first)
        else:
            self._allow_repeats(f"is past the end of partition {place.partition}")
        return first

    def _allow_repeats(self, state: str) -> None:
        """Warns that requests may be answered again, or under exactly-once refuses to go on."""
        cause = f"the group {self.group!r} {state} in the topic {self.topic.name!r}"
        if self.exactly_once:
            raise StreamnbError(
                f"{cause}, so going on could repeat answers. Set its offsets with "
                '`kafka-consumer-groups.sh`, or run once with kafka.delivery = "at-least-once"'
            )
        logger.warning("%s: reading from the earliest record that remains", cause)


def unchanged(cluster: Cluster, known: Topic) -> Topic:
    """The topic as it is now, which may have more partitions. Raises `LogChanged` if it is another topic."""
    topic = cluster.topic(known.name)
    if topic is None or not may_be_same_topic(topic.id, known.id):
        raise LogChanged(f"the topic {known.name!r} was deleted, or the cluster is another")
    return topic


def find_inputs(cluster: Cluster, names: TopicSettings) -> dict[Job, Topic]:
    """Finds the input topics. None is created, since a missing one is most likely misspelt."""
    return {job: cluster.require(name, f"topics.{job}") for job in JOBS if (name := getattr(names, job))}


def output_topics(names: TopicSettings, requests: Topic) -> list[NewTopic]:
    """The predictions and dead-letter topics, as they are created if they are missing."""
    return [
        NewTopic(names.predictions, requests.partitions, requests.replicas),
        NewTopic(names.dead_letters, 1, requests.replicas),
    ]


def make_outputs(cluster: Cluster, names: TopicSettings, requests: Topic) -> list[Topic]:
    return [cluster.ensure(wanted) for wanted in output_topics(names, requests)]


def feedback_group(settings: Settings) -> str:
    return f"{settings.name}-feedback"


def establish_groups(
    cluster: Cluster, settings: Settings, inputs: dict[Job, Topic], *, has_run: bool
) -> dict[Job, StartOffsets]:
    """Starts the worker's groups. Feedback has its own, so that its rebalances never stop the answers."""
    exactly_once = settings.kafka.delivery == "exactly-once"
    requests = StartOffsets(cluster, settings.name, inputs["unlabeled"], exactly_once=exactly_once)
    requests.establish(from_latest=settings.topics.start == "latest", has_run=has_run)
    if "feedback" not in inputs:
        return {"unlabeled": requests}
    feedback = StartOffsets(cluster, feedback_group(settings), inputs["feedback"], exactly_once=False)
    feedback.establish(from_latest=False, has_run=False)
    return {"unlabeled": requests, "feedback": feedback}
