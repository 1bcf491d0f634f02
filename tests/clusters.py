"""Fixtures for tests that need Kafka: `broker` is the embedded one, and `cluster` is each kind in turn."""

import os
import time
import uuid
from contextlib import closing
from functools import cached_property

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

from streamnb.testing import Broker

APACHE_KAFKA = os.environ.get("STREAMNB_TEST_KAFKA")


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:12]}"


def eventually(condition, seconds=60):
    """The first true result of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return result


class Cluster:
    """A cluster seen through stock clients alone. `client` holds their TLS and SASL settings."""

    def __init__(self, address, **client):
        self.address = address
        self._settings = {"bootstrap_servers": address, **client}
        self._clients = []

    def close(self):
        for client in self._clients:
            client.close(**({"timeout": 0} if isinstance(client, KafkaProducer) else {}))

    @cached_property
    def admin(self):
        return self._open(KafkaAdminClient)

    def producer(self, **settings):
        return self._open(KafkaProducer, **settings)

    def consumer(self, *topics, **settings):
        defaults = {
            "auto_offset_reset": "earliest",
            "enable_auto_commit": False,
            "fetch_max_wait_ms": 50,
            "isolation_level": "read_committed",
        }
        return self._open(KafkaConsumer, *topics, **defaults | settings)

    def new_topic(self, partitions=1, *, name=None, **config):
        """`config` holds Kafka's topic settings, with underscores for dots."""
        name = name or unique("topic")
        configs = {key.replace("_", "."): str(value) for key, value in config.items()}
        self.admin.create_topics({name: {"num_partitions": partitions, "configs": configs}}, wait_for_metadata=True)
        return name

    def send(self, topic, values, **record):
        """Returns once every value is acknowledged. `record` may give the key, partition or headers."""
        futures = [self._sender.send(topic, value, **record) for value in values]
        self._sender.flush()
        return [future.get() for future in futures]

    def read(self, topic, **settings):
        """Every record that the topic holds now, partition by partition."""
        with closing(self.consumer(**settings)) as consumer:
            partitions = [TopicPartition(topic, index) for index in consumer.partitions_for_topic(topic)]
            consumer.assign(partitions)
            ends = consumer.end_offsets(partitions)
            records = []
            while any(consumer.position(partition) < end for partition, end in ends.items()):
                records += [record for batch in consumer.poll(50, 100_000).values() for record in batch]
        return sorted(records, key=lambda record: (record.partition, record.offset))

    @cached_property
    def _sender(self):
        return self.producer()

    def _open(self, kind, *args, **settings):
        self._clients.append(kind(*args, **self._settings | settings))
        return self._clients[-1]


@pytest.fixture
def broker():
    with Broker() as broker:
        yield broker


@pytest.fixture
def embedded(broker):
    """The `broker` fixture behind the same helpers as `cluster`."""
    with closing(Cluster(broker.address)) as cluster:
        yield cluster


@pytest.fixture(params=["embedded", *([pytest.param("apache", marks=pytest.mark.kafka)] if APACHE_KAFKA else [])])
def cluster(request):
    address = APACHE_KAFKA if request.param == "apache" else request.getfixturevalue("broker").address
    with closing(Cluster(address)) as cluster:
        yield cluster
