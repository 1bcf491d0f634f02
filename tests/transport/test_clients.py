"""The seams into kafka-python, against each kind of cluster."""

import threading
import time

import confluent_kafka
import pytest
from kafka import errors

from streamnb.errors import Unavailable
from streamnb.settings.service import KafkaSettings
from streamnb.transport import (
    Cluster,
    GroupReader,
    Messages,
    NewTopic,
    OutOfRange,
    Refused,
    Send,
    TopicReader,
    TransactionAborted,
    TransactionalWriter,
    Writer,
)
from tests.clusters import eventually, unique
from tools.kafka import NEEDS_ZOOKEEPER


@pytest.fixture
def admin(cluster):
    with Cluster(KafkaSettings(cluster.address, client={"heartbeat_interval_ms": 100})) as admin:
        yield admin


def everything(admin, topic):
    with TopicReader(admin.settings, topic, admin.first_offsets(topic)) as reader:
        return [value for records in reader.read_to(admin.end_offsets(topic)) for value in records.values.items()]


def test_a_stock_consumer_reads_what_the_writer_sends(cluster, admin):
    name = admin.ensure(NewTopic(unique("topic"), 3, config={"max.message.bytes": "5000"})).name
    values = [b"%d" % number * 100 for number in range(300)]
    with Writer(admin) as writer:
        writer.send(name, Messages.of(values)).result(60)
        writer.send(name, Messages.of([None], [b"key"], [[("a", b"1")]]), partition=2).result(60)
        writer.send(name, Messages.of([bytes(writer.room(name) - 2)]), partition=0).result(60)
        with pytest.raises(Refused, match=r"max\.message\.bytes"):
            writer.send(name, Messages.of([bytes(5000)]))
    records = cluster.read(name)
    assert {record.value for record in records if record.value and record.value[0]} == set(values)
    assert len(records) == 302
    assert {record.partition for record in records} == {0, 1, 2}
    assert (records[-1].key, records[-1].value, records[-1].headers) == (b"key", None, [("a", b"1")])


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_the_reader_reads_what_librdkafka_sends(cluster, admin, codec):
    topic = admin.ensure(NewTopic(unique("topic"), 2))
    producer = confluent_kafka.Producer(
        {"bootstrap.servers": cluster.address, "compression.type": codec, "batch.num.messages": 7}
    )
    values = [b"%05d " % number * 500 for number in range(500)]
    for value in values:
        producer.produce(topic.name, value)
    assert producer.flush(60) == 0
    assert sorted(everything(admin, topic)) == values


def test_a_position_outside_the_log_is_an_error(admin):
    topic = admin.ensure(NewTopic(unique("topic")))
    with TopicReader(admin.settings, topic, {0: 5}) as reader, pytest.raises(OutOfRange) as error:
        eventually(lambda: reader.poll().records.size)
    assert (error.value.partition, error.value.offset) == (0, 5)


def test_two_members_settle_however_short_their_polls(admin):
    topic = admin.ensure(NewTopic(unique("topic"), 2))
    group = unique("group")
    assignments = {}
    ended = threading.Event()

    def member(name):
        with GroupReader(admin.settings, topic, group) as reader:
            while not ended.is_set():
                if reader.must_join() and reader.join(0.001):
                    assignments[name] = reader.partitions()
                reader.idle(0.005)

    members = [threading.Thread(target=member, args=[name]) for name in "ab"]
    for thread in members:
        thread.start()
    try:
        eventually(lambda: sorted(assignments.values()) == [[0], [1]])
    finally:
        ended.set()
        for thread in members:
            thread.join()


def test_a_transaction_of_a_member_that_has_left_writes_and_commits_nothing(admin):
    topic = admin.ensure(NewTopic(unique("topic")))
    group = unique("group")
    with GroupReader(admin.settings, topic, group) as reader, TransactionalWriter(admin, group) as writer:
        eventually(lambda: reader.join(0.1))
        assert reader.partitions() == [0]
        member = reader.member()
        writer.transact([Send(topic.name, Messages.of([b"kept"]))], member, {0: 1})
        reader.close()
        with pytest.raises(TransactionAborted):
            writer.transact([Send(topic.name, Messages.of([b"fenced"]))], member, {0: 2})
    with TransactionalWriter(admin, group):
        eventually(lambda: admin.end_offsets(topic) == {0: 4})
    assert everything(admin, topic) == [b"kept"]
    assert admin.committed(group, topic) == {0: 1}
    assert not topic.id or admin.committed(group, topic._replace(id="a new topic of the same name")) == {}


def test_an_absent_cluster_is_unavailable_and_leaves_no_thread(broker):
    settings = KafkaSettings(broker.address, client={"bootstrap_timeout_ms": 100, "client_id": "absent"})
    with broker.outage(), pytest.raises(Unavailable, match=r"kafka\.bootstrap"):
        Cluster(settings)
    assert not [thread for thread in threading.enumerate() if "absent" in thread.name]


@pytest.mark.parametrize("error", [errors.OutOfOrderSequenceNumberError, errors.UnknownProducerIdError])
def test_a_batch_that_is_sent_again_keeps_its_place(broker, error):
    broker.create_topic("answers")
    with Cluster(KafkaSettings(broker.address)) as admin, Writer(admin) as writer:
        writer.send("answers", Messages.of([b"0"], [b"key"])).result(60)
        broker.delay(0.3, "Produce", times=1)
        broker.refuse_writes("answers", error=error, times=1)
        for delivery in [writer.send("answers", Messages.of([b"%d" % number], [b"key"])) for number in (1, 2, 3)]:
            delivery.result(60)
    assert [record.value for record in broker.records("answers")] == [b"0", b"1", b"2", b"3"]


def test_a_clock_far_ahead_of_the_brokers_is_named(cluster, admin, monkeypatch, request):
    name = cluster.new_topic()
    if request.node.callspec.id == "embedded":
        request.getfixturevalue("broker").refuse_writes(name, error=errors.InvalidTimestampError)
    else:
        setting = "message.timestamp.difference.max.ms" if NEEDS_ZOOKEEPER else "message.timestamp.after.max.ms"
        name = cluster.new_topic(**{setting: 3_600_000})
    monkeypatch.setattr(time, "time_ns", lambda now=time.time_ns: now() + 7200 * 10**9)
    with Writer(admin) as writer, pytest.raises(Refused, match="this machine's clock"):
        writer.send(name, Messages.of([b"early"])).result(60)


def test_partitions_take_turns_without_fetch_sessions(broker, embedded):
    name = embedded.new_topic(4)
    for partition in range(4):
        for _ in range(10):
            embedded.send(name, [bytes(3000)], partition=partition)
    with Cluster(KafkaSettings(broker.address, client={"fetch_max_bytes": 4000})) as admin:
        topic = admin.topic(name)
        with TopicReader(admin.settings, topic, admin.first_offsets(topic)) as reader:
            polls = [eventually(lambda: reader.poll().records.partitions.tolist()) for _ in range(4)]
    assert sorted(partitions[0] for partitions in polls) == [0, 1, 2, 3]
