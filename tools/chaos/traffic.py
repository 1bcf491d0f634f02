"""Load for the workers, and their answers. It all goes through librdkafka, a client that they do not use."""

import json
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from typing import Any, Self

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from streamnb.threads import start_thread

PARTITIONS = 6
PATIENCE = 180  # seconds


class Stalled(Exception):
    """Something that should have happened by itself did not."""


def client_settings(address: str) -> dict[str, Any]:
    quiet = logging.Logger("librdkafka", logging.CRITICAL + 1)  # Lost brokers are the point here.
    return {"bootstrap.servers": address, "reconnect.backoff.max.ms": 500, "logger": quiet}


def create_topics(address: str, names: list[str]) -> None:
    admin = AdminClient(client_settings(address))
    for created in admin.create_topics([NewTopic(name, PARTITIONS) for name in names]).values():
        created.result()


class Feed:
    """Sends `sample(0)`, `sample(1)`... at a steady rate, to the partitions in turn.

    Though its producer is idempotent, a batch can land twice when brokers are killed. `Observer.resent` counts those.
    """

    def __init__(self, address: str, topic: str, rate: float, sample: Callable[[int], dict[str, Any]]) -> None:
        self.topic = topic
        self.sent = 0
        self._rate = rate
        self._sample = sample
        self._failures: list[KafkaError] = []
        self._producer = Producer(
            client_settings(address) | {"enable.idempotence": True, "message.timeout.ms": 0},
            on_delivery=lambda failure, _: failure and self._failures.append(failure),
        )
        self._stopping = threading.Event()

    def __enter__(self) -> Self:
        self._thread = start_thread(f"feed of {self.topic}", self._run)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.result()
        if self._producer.flush(PATIENCE) or self._failures:
            raise Stalled(f"the cluster did not take all that was sent to {self.topic}: {self._failures[:1]}")

    def end_offsets(self) -> dict[int, int]:
        return {partition: len(range(partition, self.sent, PARTITIONS)) for partition in range(PARTITIONS)}

    def _run(self) -> None:
        began = time.monotonic()
        while not self._stopping.wait(0.1):
            while self.sent < (time.monotonic() - began) * self._rate:
                value = json.dumps(self._sample(self.sent))
                self._producer.produce(self.topic, value, partition=self.sent % PARTITIONS)
                self.sent += 1
            self._producer.poll(0)


class Observer:
    """Looks at a group and its answers without joining it."""

    def __init__(self, address: str, group: str) -> None:
        self._settings = client_settings(address) | {"group.id": group, "enable.auto.commit": False}
        self._uncommitted = Consumer(self._settings | {"isolation.level": "read_uncommitted"})

    def close(self) -> None:
        self._uncommitted.close()

    def has_committed(self, topic: str, offsets: dict[int, int]) -> bool:
        try:
            found = self._uncommitted.committed([TopicPartition(topic, p) for p in offsets], timeout=5)
        except KafkaException:
            return False
        return all(max(place.offset, 0) >= offsets[place.partition] for place in found)

    def answered_ids(self, topic: str) -> Counter[int]:
        """How often a `read_committed` consumer sees each id, once every transaction has ended."""
        return Counter(json.loads(message.value())["id"] for message in self._messages(topic))

    def resent(self, topic: str, ends: Mapping[int, int] | None = None) -> int:
        """How many of a topic's records, before `ends` if they are given, repeat an earlier one."""
        values = [
            message.value()
            for message in self._messages(topic)
            if ends is None or message.offset() < ends.get(message.partition(), 0)
        ]
        return len(values) - len(set(values))

    def _messages(self, topic: str) -> Iterator[Any]:
        """All the committed records that a topic has now."""
        places = [TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in range(PARTITIONS)]
        unread = {}
        for place in places:
            _, unread[place.partition] = self._uncommitted.get_watermark_offsets(place, PATIENCE)
        settings = {"isolation.level": "read_committed", "enable.partition.eof": True}
        with closing(Consumer(self._settings | settings)) as reader:
            reader.assign(places)
            while unread:
                if (message := reader.poll(PATIENCE)) is None:
                    raise Stalled(f"a transaction stays open in partitions {sorted(unread)} of {topic}")
                if not message.error():
                    yield message
                elif _reached_end(message, unread):
                    del unread[message.partition()]


def _reached_end(event: Any, ends: dict[int, int]) -> bool:
    is_end = event.error().code() == KafkaError._PARTITION_EOF
    return is_end and event.partition() in ends and event.offset() >= ends[event.partition()]
