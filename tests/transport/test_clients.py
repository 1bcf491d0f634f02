"""The seams into kafka-python, against each kind of cluster."""

import threading

import confluent_kafka
import pytest

from streamnb.errors import Unavailable
from streamnb.settings.service import KafkaSettings
from streamnb.transport import (
    Aborted,
    Cluster,
    GroupReader,
    Messages,
    OutOfRange,
    Reader,
    Refused,
    Send,
    TransactionalWriter,
    Writer,
)
from tests.clusters import eventually, unique


@pytest.fixture
def admin(cluster):
    with Cluster(KafkaSettings(cluster.address, client={"heartbeat_interval_ms": 100})) as admin:
        yield admin


def everything(admin, topic):
    with Reader(admin.settings, topic, admin.first_offsets(topic)) as reader:
        return [value for records in reader.read_to(admin.end_offsets(topic)) for value in records.values.items()]


def test_a_stock_consumer_reads_what_the_writer_sends(cluster, admin):
    name = admin.ensure(unique("topic"), 3, {"max.message.bytes": "5000"}).name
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
    topic = admin.ensure(unique("topic"), 2)
    producer = confluent_kafka.Producer(
        {"bootstrap.servers": cluster.address, "compression.type": codec, "batch.num.messages": 7}
    )
    values = [b"%05d " % number * 500 for number in range(500)]
    for value in values:
        producer.produce(topic.name, value)
    assert producer.flush(60) == 0
    assert sorted(everything(admin, topic)) == values


def test_a_position_outside_the_log_is_an_error(admin):
    topic = admin.ensure(unique("topic"))
    with Reader(admin.settings, topic, {0: 5}) as reader, pytest.raises(OutOfRange) as error:
        eventually(lambda: reader.poll().records.size)
    assert (error.value.partition, error.value.offset) == (0, 5)


def test_two_members_settle_however_short_their_polls(admin):
    topic, group, shares, ended = admin.ensure(unique("topic"), 2), unique("group"), {}, threading.Event()

    def member(name):
        with GroupReader(admin.settings, topic, group) as reader:
            while not ended.is_set():
                if reader.must_join() and reader.join(0.001):
                    shares[name] = reader.partitions()
                reader.idle(0.005)

    members = [threading.Thread(target=member, args=[name]) for name in "ab"]
    for thread in members:
        thread.start()
    try:
        eventually(lambda: sorted(shares.values()) == [[0], [1]])
    finally:
        ended.set()
        for thread in members:
            thread.join()


def test_a_transaction_of_a_member_that_has_left_writes_and_commits_nothing(admin):
    topic, group = admin.ensure(unique("topic")), unique("group")
    with GroupReader(admin.settings, topic, group) as reader, TransactionalWriter(admin, group) as writer:
        eventually(lambda: reader.join(0.1))
        assert reader.partitions() == [0]
        member = reader.member()
        writer.transact([Send(topic.name, Messages.of([b"kept"]))], member, {0: 1})
        reader.close()
        with pytest.raises(Aborted):
            writer.transact([Send(topic.name, Messages.of([b"fenced"]))], member, {0: 2})
    with TransactionalWriter(admin, group):
        eventually(lambda: admin.end_offsets(topic) == {0: 4})
    assert everything(admin, topic) == [b"kept"]
    assert admin.committed(group, topic) == {0: 1}
    assert admin.committed(group, topic._replace(id="a new topic of the same name")) == {}


def test_an_absent_cluster_is_unavailable_and_leaves_no_thread(broker):
    settings = KafkaSettings(broker.address, client={"bootstrap_timeout_ms": 100, "client_id": "absent"})
    with broker.outage(), pytest.raises(Unavailable, match=r"kafka\.bootstrap"):
        Cluster(settings)
    assert not [thread for thread in threading.enumerate() if "absent" in thread.name]
