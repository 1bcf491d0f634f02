"""librdkafka, through confluent-kafka and kcat."""

import shutil
import subprocess
from contextlib import closing

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from tests.clusters import eventually, unique


def group_member(cluster, topic, group, **settings):
    defaults = {"auto.offset.reset": "earliest", "enable.auto.commit": False, "heartbeat.interval.ms": 100}
    consumer = Consumer({"bootstrap.servers": cluster.address, "group.id": group, **defaults, **settings})
    consumer.subscribe([topic])
    return closing(consumer)


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_confluent_kafka_produces(cluster, codec):
    topic = cluster.new_topic(max_message_bytes=1000)  # So the value fits only if it is compressed.
    producer = Producer({"bootstrap.servers": cluster.address, "compression.type": codec, "enable.idempotence": True})
    producer.produce(topic, b"v" * 5000, b"key", headers=[("h", b"1")])
    assert producer.flush(60) == 0
    assert [(r.key, r.value, r.headers) for r in cluster.read(topic)] == [(b"key", b"v" * 5000, [("h", b"1")])]


@pytest.mark.parametrize("assignor", ["range", "cooperative-sticky"])
def test_confluent_kafka_shares_partitions_in_a_group(cluster, assignor):
    topic = cluster.new_topic(4)
    group = unique("group")
    settings = {"partition.assignment.strategy": assignor}

    def shares(*consumers):
        for consumer in consumers:
            consumer.poll(0.01)
        return [len(consumer.assignment()) for consumer in consumers]

    with group_member(cluster, topic, group, **settings) as first:
        eventually(lambda: shares(first) == [4])
        with group_member(cluster, topic, group, **settings) as second:
            eventually(lambda: shares(first, second) == [2, 2])
        eventually(lambda: shares(first) == [4])


def test_confluent_kafka_transforms_in_a_transaction(cluster):
    source = cluster.new_topic()
    sink = cluster.new_topic()
    cluster.send(source, [b"a"])
    producer = Producer({"bootstrap.servers": cluster.address, "transactional.id": unique("writer")})
    producer.init_transactions(60)
    with group_member(cluster, source, unique("group")) as consumer:
        message = consumer.poll(60)
        producer.begin_transaction()
        producer.produce(sink, message.value().upper())
        producer.send_offsets_to_transaction([TopicPartition(source, 0, 1)], consumer.consumer_group_metadata())
        producer.commit_transaction(60)
        assert consumer.committed([TopicPartition(source, 0)], 60)[0].offset == 1
    assert eventually(lambda: cluster.read(sink))[0].value == b"A"


@pytest.mark.skipif(not shutil.which("kcat"), reason="kcat is not installed")
def test_kcat_produces_to_a_new_topic_and_consumes_alone_and_in_a_group(cluster):
    def kcat(*arguments, text=""):
        command = ["kcat", "-q", "-b", cluster.address, *arguments]
        return subprocess.run(command, input=text, capture_output=True, text=True, check=True, timeout=60).stdout

    topic = unique("topic")
    in_group = ["-G", unique("group"), "-X", "auto.offset.reset=earliest", "-e", topic]
    kcat("-P", "-t", topic, text="a\nb\n")
    assert kcat("-C", "-t", topic, "-e") == "a\nb\n"
    assert kcat(*in_group) == "a\nb\n"
    kcat("-P", "-t", topic, text="c\n")
    assert kcat(*in_group) == "c\n"
