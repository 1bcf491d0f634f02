"""A topic: its partitions, and the settings that rule what they accept and keep."""

import re
import uuid
from collections.abc import Mapping

from kafka import errors

from streamnb.testing.broker.batches import StoredBatch, now_ms
from streamnb.testing.broker.log import Log

DAY_MS = 86_400_000

# Kafka's own defaults, but for retention.bytes: these logs are in memory.
DEFAULTS = {
    "cleanup.policy": "delete",
    "delete.retention.ms": str(DAY_MS),
    "max.message.bytes": "1048588",
    "message.timestamp.type": "CreateTime",
    "min.insync.replicas": "1",
    "retention.bytes": str(256 * 2**20),
    "retention.ms": str(7 * DAY_MS),
}
_NUMBERS = ("delete.retention.ms", "max.message.bytes", "retention.bytes", "retention.ms")


class StoredTopic:
    """A log for each partition, under the topic's `config`: its `overrides` on top of DEFAULTS."""

    def __init__(self, name: str, partitions: int, overrides: Mapping[str, str]) -> None:
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name) or name in (".", ".."):
            raise errors.InvalidTopicError("A topic's name is 1 to 249 letters, digits, '.', '_' and '-'.")
        self.name = name
        self.id = uuid.uuid4()
        self.overrides = dict(overrides)
        self.config = _checked(DEFAULTS | self.overrides)
        self.logs: list[Log] = []
        self.grow(partitions)

    def check_growth(self, partitions: int) -> None:
        if partitions <= len(self.logs):
            raise errors.InvalidPartitionsError(f"{self.name} needs more than {len(self.logs)} partitions.")

    def grow(self, partitions: int) -> None:
        self.check_growth(partitions)
        self.logs += [Log() for _ in range(partitions - len(self.logs))]

    def log(self, partition: int) -> Log:
        if not 0 <= partition < len(self.logs):
            raise errors.UnknownTopicOrPartitionError(f"{self.name} has no partition {partition}.")
        return self.logs[partition]

    def has_policy(self, policy: str) -> bool:
        return policy in self.config["cleanup.policy"]

    def append(self, partition: int, batch: StoredBatch) -> StoredBatch:
        log = self.log(partition)
        self._check(batch)
        if self.config["message.timestamp.type"] == "LogAppendTime":
            batch = batch.with_append_time()
        stored = log.append(batch)
        limit = int(self.config["retention.bytes"])
        if self.has_policy("delete") and 0 <= limit < log.size:
            log.trim_to_size(limit * 9 // 10)  # A tenth at a time, since trimming walks the log.
        return stored

    def clean(self) -> None:
        """Does what Kafka's retention thread and log cleaner do from time to time."""
        now = now_ms()
        retention = int(self.config["retention.ms"])
        for log in self.logs:
            log.forget_producers(now - DAY_MS)
            if self.has_policy("delete") and retention >= 0:
                log.trim_to_time(now - retention)
        if self.has_policy("compact"):
            self.compact(tombstones_before=now - int(self.config["delete.retention.ms"]))

    def compact(self, *, tombstones_before: int) -> None:
        for log in self.logs:
            log.compact(tombstones_before=tombstones_before)

    def _check(self, batch: StoredBatch) -> None:
        if batch.size > int(self.config["max.message.bytes"]):
            raise errors.MessageSizeTooLargeError
        if self.has_policy("compact") and any(record.key is None for record in batch.records()):
            raise errors.InvalidRecordError("A compacted topic takes no record without a key.")


def _checked(config: dict[str, str]) -> dict[str, str]:
    for key in _NUMBERS:
        if not re.fullmatch(r"-?\d+", config[key] or ""):
            raise errors.InvalidConfigurationError(f"{key} must be a whole number.")
    return config
