"""All that the broker knows. It outlives an outage."""

import itertools
import secrets
import time
from collections import defaultdict
from collections.abc import Mapping

from kafka import errors

from streamnb.testing.broker.faults import Faults
from streamnb.testing.broker.groups import Group
from streamnb.testing.broker.log import Log
from streamnb.testing.broker.topics import StoredTopic
from streamnb.testing.broker.transactions import Transaction

HOST = "127.0.0.1"
NODE_ID = 1
CLEANING_INTERVAL = 300  # seconds, as log.retention.check.interval.ms


class BrokerState:
    """The topics, groups, transactions and faults that requests act on."""

    def __init__(self, port: int, *, auto_create: bool, version: tuple[int, ...] | None) -> None:
        self.version = version
        """The release of Kafka whose protocol it speaks, or None for the newest that it can."""
        self.forbidden_settings: set[str] = set()
        self.id = secrets.token_urlsafe(16)
        self.port = port
        self.auto_create = auto_create
        self.topics: dict[str, StoredTopic] = {}
        self.groups: defaultdict[str, Group] = defaultdict(Group)
        self.transactions: dict[str, Transaction] = {}
        self.producer_ids = itertools.count()
        self.faults = Faults()
        self._cleaned = time.monotonic()

    def topic(self, name: str) -> StoredTopic:
        if name not in self.topics:
            raise errors.UnknownTopicOrPartitionError(f"There is no topic {name!r}.")
        return self.topics[name]

    def log(self, topic: str, partition: int) -> Log:
        return self.topic(topic).log(partition)

    def transaction(self, transactional_id: str) -> Transaction:
        if transactional_id not in self.transactions:
            raise errors.InvalidProducerIdMappingError
        return self.transactions[transactional_id]

    def create_topic(
        self, name: str, partitions: int, config: Mapping[str, str], *, validate_only: bool = False
    ) -> StoredTopic:
        if name in self.topics:
            raise errors.TopicAlreadyExistsError(f"Topic {name!r} already exists.")
        if forbidden := self.forbidden_settings.intersection(config):
            raise errors.PolicyViolationError(f"A topic may not set {min(forbidden)}.")
        topic = StoredTopic(name, partitions, config)
        if not validate_only:
            self.topics[name] = topic
        return topic

    def delete_topic(self, name: str) -> None:
        for partition, log in enumerate(self.topic(name).logs):
            log.wake_readers()
            for group in self.groups.values():
                group.offsets.pop((name, partition), None)
        del self.topics[name]

    def run_timers(self, now: float) -> None:
        """Ends the sessions and transactions that have timed out, and cleans the logs when that is due."""
        for group in self.groups.values():
            group.expel_silent(now)
        for transaction in self.transactions.values():
            transaction.abort_if_overdue(now)
        if now > self._cleaned + CLEANING_INTERVAL:
            self._cleaned = now
            for topic in self.topics.values():
                topic.clean()
