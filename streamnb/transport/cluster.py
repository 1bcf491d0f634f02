"""Questions about topics and groups, and the making of topics."""

import difflib
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, NamedTuple

from kafka import errors
from kafka.admin import ConfigResource, OffsetSpec
from kafka.protocol.consumer import IsolationLevel
from kafka.structs import TopicPartition

from streamnb.errors import StreamnbError, Unavailable
from streamnb.settings.service import KafkaSettings
from streamnb.transport import kafka_internals
from streamnb.transport.faults import Refused, connecting, translated
from streamnb.transport.options import client_options
from streamnb.transport.records import Offsets, Topic

_SETTLING_SECONDS = 10


class NewTopic(NamedTuple):
    """A topic to create."""

    name: str
    partitions: int = 1
    replicas: int = 1
    config: Mapping[str, str] = {}
    optional_config: Mapping[str, str] = {}
    """Settings that help, and that some brokers do not allow."""


class Cluster(AbstractContextManager["Cluster"]):
    """Describes and creates topics, and reads and starts groups' offsets, for any thread.

    Every call raises `Unavailable` or `Refused` rather than wait long.
    """

    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        options = {"request_timeout_ms": 5000} | client_options(settings)
        with connecting(settings.bootstrap):
            self._admin = kafka_internals.AdminClient(options)

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._admin.public.close()

    def id(self) -> str:
        with self._asking("describe the cluster"):
            return str(self._admin.describe([])["cluster_id"])

    def topic(self, name: str) -> Topic | None:
        with self._asking(f"describe the topic {name!r}"):
            (found,) = self._admin.describe([name])["topics"]
            if found["error_code"] == errors.UnknownTopicOrPartitionError.errno:
                return None
            if found["error_code"] != errors.NoError.errno:
                raise errors.for_code(found["error_code"])()
        operations = frozenset(found.get("authorized_operations") or ()) or None
        replicas = min((len(partition["replica_nodes"]) for partition in found["partitions"]), default=1)
        id = kafka_internals.id_as_text(found.get("topic_id"))
        return Topic(name, id, len(found["partitions"]), max(replicas, 1), operations)

    def require(self, name: str, setting: str) -> Topic:
        """The topic, which must exist. `setting` is the one that names it, for the error."""
        if topic := self.topic(name):
            return topic
        with self._asking("list the topics"):
            names = [other for other in self._admin.public.list_topics() if not other.startswith("__")]
        nearest = difflib.get_close_matches(name, names, n=1, cutoff=0)
        hint = f" (the nearest is {nearest[0]!r})" if nearest else ""
        raise StreamnbError(f"the topic {name!r} does not exist{hint}: create it, or correct {setting}")

    def ensure(self, wanted: NewTopic) -> Topic:
        """The topic, created if it is missing."""
        name = wanted.name
        if topic := self.topic(name):
            return topic
        self.create(wanted)
        deadline = time.monotonic() + _SETTLING_SECONDS
        while time.monotonic() < deadline:
            with suppress(Unavailable):
                if (topic := self.topic(name)) and self.end_offsets(topic):
                    return topic
            time.sleep(0.02)
        raise Unavailable(f"the new topic {name!r} has no leader yet")

    def create(self, wanted: NewTopic, *, validate_only: bool = False) -> None:
        """Asks for the topic, and again without its optional settings if the broker refuses those."""
        action = f"create the missing topic {wanted.name!r}"
        for config in ({**wanted.config, **wanted.optional_config}, dict(wanted.config)):
            request = {"num_partitions": wanted.partitions, "replication_factor": wanted.replicas, "configs": config}
            with self._asking(action):
                reply = self._admin.public.create_topics(
                    {wanted.name: request}, None, validate_only, raise_errors=False
                )
                (outcome,) = reply["topics"]
                error = errors.for_code(outcome["error_code"])
                if error in (errors.NoError, errors.TopicAlreadyExistsError):
                    return
                cause = outcome.get("error_message") or error.__name__
                if error is errors.InvalidReplicationFactorError:  # Some of the input topic's brokers are away.
                    raise Unavailable(f"cannot {action}: {cause}")
                if issubclass(error, errors.AuthorizationError | errors.RetriableError):
                    raise error(cause)
        settings = "".join(f", {key}={value}" for key, value in wanted.config.items())
        remedy = f"create it yourself, with {wanted.partitions} partition(s){settings}"
        raise Refused(f"cannot {action} ({cause.rstrip('.')}): {remedy}")

    def config(self, name: str) -> dict[str, str]:
        """The topic's settings, or none if the broker may not or cannot describe them."""
        with self._asking(f"read the settings of the topic {name!r}"):
            try:
                found = self._admin.public.describe_configs([ConfigResource("topic", name)], config_filter="all")
            except (errors.IncompatibleBrokerVersion, errors.UnsupportedVersionError):
                return {}
        return {key: entry["value"] for key, entry in found["topic"][name].items()}

    def first_offsets(self, topic: Topic) -> Offsets:
        return self._offsets(topic, OffsetSpec.EARLIEST)

    def end_offsets(self, topic: Topic) -> Offsets:
        """Where committed records end: before the first open transaction."""
        return self._offsets(topic, OffsetSpec.LATEST)

    def offsets_since(self, topic: Topic, milliseconds: int) -> Offsets:
        """The first offset with that timestamp or a later one, in the partitions that have any."""
        return {partition: offset for partition, offset in self._offsets(topic, milliseconds).items() if offset >= 0}

    def committed(self, group: str, topic: Topic) -> Offsets:
        with self._asking(f"read the offsets of the group {group!r}"):
            found = self._admin.public.list_group_offsets({group: _places(topic)})[group]
        return kafka_internals.offsets_in(topic, found)

    def start_group(self, group: str, topic: Topic, offsets: Offsets) -> None:
        """Commits a group's first offsets. The broker declines once the group has a member."""
        with self._asking(f"commit offsets for the group {group!r}"):
            outcomes = self._admin.public.alter_group_offsets(group, kafka_internals.commits(topic, offsets))
            for outcome in outcomes.values():
                if issubclass(outcome, errors.AuthorizationError | errors.RetriableError):
                    raise outcome()

    def _offsets(self, topic: Topic, spec: Any) -> Offsets:
        with self._asking(f"read the offsets of the topic {topic.name!r}"):
            wanted = dict.fromkeys(_places(topic), spec)
            found = self._admin.public.list_partition_offsets(wanted, IsolationLevel.READ_COMMITTED)
        return {place.partition: found[place].offset for place in sorted(found)}

    @contextmanager
    def _asking(self, action: str) -> Iterator[None]:
        """Translates a request's errors, and reports a refused sign-in in place of the outage that it looks like."""
        try:
            with translated(action):
                yield
        except Unavailable as outage:
            self._admin.forget_coordinators()
            raise self._admin.refusal() or outage from outage.__cause__


def _places(topic: Topic) -> list[Any]:
    return [TopicPartition(topic.name, partition) for partition in range(topic.partitions)]
