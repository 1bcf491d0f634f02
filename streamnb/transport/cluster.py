"""Questions about topics and groups, and the making of topics."""

import difflib
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from kafka import errors
from kafka.admin import ConfigResource, OffsetSpec
from kafka.protocol.consumer import IsolationLevel
from kafka.structs import TopicPartition

from streamnb.errors import StreamnbError, Unavailable
from streamnb.settings.service import KafkaSettings
from streamnb.transport import seams
from streamnb.transport.faults import translated
from streamnb.transport.options import client_options
from streamnb.transport.records import Offsets, Topic

_SETTLING_SECONDS = 10


class Cluster(AbstractContextManager["Cluster"]):
    """Any thread may ask. Every call raises `Unavailable` or `Refused` rather than wait long."""

    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        options = {"request_timeout_ms": 5000} | client_options(settings)
        with translated(f"reach Kafka at {settings.bootstrap} (kafka.bootstrap)"):
            self._admin = seams.open_admin(options)

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._admin.close()

    def id(self) -> str:
        with self._asking("describe the cluster"):
            return str(seams.describe(self._admin, [])["cluster_id"])

    def topic(self, name: str) -> Topic | None:
        with self._asking(f"describe the topic {name!r}"):
            (found,) = seams.describe(self._admin, [name])["topics"]
            if found["error_code"] == errors.UnknownTopicOrPartitionError.errno:
                return None
            _raise_for(errors.for_code(found["error_code"]))
        operations = frozenset(found.get("authorized_operations") or ()) or None
        return Topic(name, str(found["topic_id"]), len(found["partitions"]), operations)

    def require(self, name: str, setting: str) -> Topic:
        if topic := self.topic(name):
            return topic
        with self._asking("list the topics"):
            names = [other for other in self._admin.list_topics() if not other.startswith("__")]
        nearest = difflib.get_close_matches(name, names, n=1, cutoff=0)
        hint = f" (the nearest is {nearest[0]!r})" if nearest else ""
        raise StreamnbError(f"the topic {name!r} does not exist{hint}: create it, or correct {setting}")

    def ensure(self, name: str, partitions: int = 1, config: Mapping[str, str] | None = None) -> Topic:
        """The topic, created with the broker's replication factor if it is missing."""
        if topic := self.topic(name):
            return topic
        wanted = {name: {"num_partitions": partitions, "configs": config or {}}}
        with self._asking(f"create the missing topic {name!r}"), suppress(errors.TopicAlreadyExistsError):
            self._admin.create_topics(wanted)
        deadline = time.monotonic() + _SETTLING_SECONDS
        while time.monotonic() < deadline:
            with suppress(Unavailable):
                if (topic := self.topic(name)) and self.end_offsets(topic):
                    return topic
            time.sleep(0.02)
        raise Unavailable(f"the new topic {name!r} has no leader yet")

    def config(self, name: str) -> dict[str, str]:
        """The topic's settings, or none without the permission to describe them."""
        with self._asking(f"read the settings of the topic {name!r}"):
            found = self._admin.describe_configs([ConfigResource("topic", name)], config_filter="all")
        return {key: entry["value"] for key, entry in found["topic"][name].items()}

    def first_offsets(self, topic: Topic) -> Offsets:
        return self._offsets(topic, OffsetSpec.EARLIEST)

    def end_offsets(self, topic: Topic) -> Offsets:
        """Where committed records end: before the first open transaction."""
        return self._offsets(topic, OffsetSpec.LATEST)

    def committed(self, group: str, topic: Topic) -> Offsets:
        with self._asking(f"read the offsets of the group {group!r}"):
            found = self._admin.list_group_offsets({group: _places(topic)})[group]
        return seams.offsets_in(topic, found)

    def start_group(self, group: str, topic: Topic, offsets: Offsets) -> None:
        """Commits a group's first offsets. The broker declines once the group has a member."""
        with self._asking(f"commit offsets for the group {group!r}"):
            for outcome in self._admin.alter_group_offsets(group, seams.commits(topic, offsets)).values():
                if issubclass(outcome, errors.AuthorizationError | errors.RetriableError):
                    raise outcome()

    def _offsets(self, topic: Topic, spec: Any) -> Offsets:
        with self._asking(f"read the offsets of the topic {topic.name!r}"):
            found = self._admin.list_partition_offsets(
                dict.fromkeys(_places(topic), spec), IsolationLevel.READ_COMMITTED
            )
        return {place.partition: found[place].offset for place in sorted(found)}

    @contextmanager
    def _asking(self, action: str) -> Iterator[None]:
        try:
            with translated(action):
                yield
        except Unavailable as outage:
            seams.forget_coordinators(self._admin)
            raise seams.refusal_of(self._admin) or outage from outage.__cause__


def _places(topic: Topic) -> list[Any]:
    return [TopicPartition(topic.name, partition) for partition in range(topic.partitions)]


def _raise_for(outcome: Any) -> None:
    if outcome is not errors.NoError:
        raise outcome()
