import time

import pytest
from kafka import OffsetAndMetadata, TopicPartition, errors

from streamnb.errors import StreamnbError
from streamnb.testing import Broker
from tests.clusters import eventually


def values(records):
    return [record.value for record in records]


def reader_at(embedded, topic, offset):
    consumer = embedded.consumer(auto_offset_reset="none")
    consumer.assign([TopicPartition(topic, 0)])
    consumer.seek(TopicPartition(topic, 0), offset)
    return consumer


def send_one_by_one(embedded, topic, pairs):
    for key, value in pairs:
        embedded.send(topic, [value], key=key)


def test_trimming_puts_a_reader_out_of_range(broker, embedded):
    topic = embedded.new_topic()
    embedded.send(topic, [b"a", b"b", b"c"])
    broker.trim(topic, before=2)
    assert values(broker.records(topic)) == values(embedded.read(topic)) == [b"c"]
    with pytest.raises(errors.OffsetOutOfRangeError):
        next(reader_at(embedded, topic, 1))


def test_truncating_uses_offsets_again(broker, embedded):
    topic = embedded.new_topic()
    send_one_by_one(embedded, topic, [(None, b"a"), (None, b"b"), (None, b"c")])
    broker.truncate(topic, end=1)
    with pytest.raises(errors.OffsetOutOfRangeError):
        next(reader_at(embedded, topic, 3))
    embedded.send(topic, [b"d"])
    assert [(r.offset, r.value) for r in embedded.read(topic)] == [(0, b"a"), (1, b"d")]


def test_compaction_leaves_gaps_inside_and_between_batches(broker, embedded):
    topic = embedded.new_topic()
    producer = embedded.producer(linger_ms=60_000, compression_type="gzip")
    for batch in ([b"a", b"b", b"a", b"c"], [b"c"], [b"c"]):
        for key in batch:
            producer.send(topic, key * 100, key)
        producer.flush()
    broker.compact(topic)
    assert [(r.offset, r.key) for r in embedded.read(topic)] == [(1, b"b"), (2, b"a"), (5, b"c")]


def test_a_reader_reaches_the_end_after_the_last_tombstone_is_removed(broker, embedded):
    topic = embedded.new_topic()
    send_one_by_one(embedded, topic, [(b"a", b"1"), (b"b", b"2"), (b"b", None)])
    broker.compact(topic)
    assert values(embedded.read(topic)) == [b"1", None]
    broker.compact(topic, keep_tombstones=False)
    assert values(embedded.read(topic)) == [b"1"]


def test_an_aborted_record_displaces_none_in_compaction(broker, embedded):
    topic = embedded.new_topic()
    producer = embedded.producer(transactional_id="writer")
    embedded.send(topic, [b"kept"], key=b"k")
    producer.init_transactions()
    producer.begin_transaction()
    producer.send(topic, b"aborted", b"k").get()
    producer.abort_transaction()
    broker.compact(topic)
    assert values(broker.records(topic)) == values(embedded.read(topic)) == [b"kept"]


def test_a_recreated_topic_keeps_only_its_shape(broker, embedded):
    topic = embedded.new_topic(3)
    embedded.send(topic, [b"a"])
    [old] = embedded.admin.describe_topics([topic])
    broker.recreate_topic(topic)
    [new] = embedded.admin.describe_topics([topic])
    assert new["topic_id"] != old["topic_id"]
    assert broker.end_offsets(topic) == [0, 0, 0]


def test_a_groups_offsets_expire(broker, embedded):
    topic = embedded.new_topic()
    embedded.consumer(group_id="g").commit({TopicPartition(topic, 0): OffsetAndMetadata(7, "", -1)})
    assert broker.committed("g", topic) == {0: 7}
    broker.expire_offsets("g")
    assert broker.committed("g", topic) == {}


@pytest.mark.parametrize(("idempotent", "copies"), [(True, 1), (False, 2)])
def test_a_lost_acknowledgement_repeats_a_write_unless_it_is_idempotent(broker, embedded, idempotent, copies):
    topic = embedded.new_topic()
    fault = broker.lose_acknowledgements(topic=topic)
    embedded.producer(enable_idempotence=idempotent).send(topic, b"a").get()
    assert (fault.hits, values(broker.records(topic))) == (1, [b"a"] * copies)


def test_refused_writes_succeed_once_the_fault_ends(broker, embedded):
    topic = embedded.new_topic()
    other = embedded.new_topic()
    with broker.refuse_writes(topic) as fault:
        written = embedded.producer().send(topic, b"a")
        eventually(lambda: fault.hits >= 2)
        embedded.send(other, [b"b"])
        assert broker.records(topic) == []
    assert written.get().offset == 0


def test_writes_can_be_refused_for_good(broker, embedded):
    topic = embedded.new_topic()
    broker.refuse_writes(error=errors.TopicAuthorizationFailedError)
    with pytest.raises(errors.TopicAuthorizationFailedError):
        embedded.send(topic, [b"a"])


def test_a_delayed_write_waits_until_its_connection_is_dropped(broker, embedded):
    slow = embedded.new_topic()
    quick = embedded.new_topic()
    fault = broker.delay(3600, "Produce", topic=slow, times=1)
    written = embedded.producer().send(slow, b"a")
    eventually(lambda: fault.hits)
    embedded.send(quick, [b"b"])
    assert broker.records(slow) == []
    broker.drop_connections()
    assert written.get(timeout=20).offset == 0


def test_log_group_and_clients_outlive_an_outage(broker, embedded):
    topic = embedded.new_topic()
    producer = embedded.producer()
    consumer = embedded.consumer(topic, group_id="g")
    producer.send(topic, b"before").get()
    assert next(consumer).value == b"before"
    consumer.commit()
    with broker.outage():
        written = producer.send(topic, b"during")
        assert values(broker.records(topic)) == [b"before"]
    assert written.get().offset == 1
    assert next(consumer).value == b"during"
    assert broker.committed("g", topic) == {0: 1}


def test_retention_keeps_the_newest_records_that_fit(broker, embedded):
    broker.create_topic("small", retention_bytes=50_000)
    send_one_by_one(embedded, "small", [(None, b"x" * 10_000)] * 12)
    assert [record.offset for record in embedded.read("small")] == [8, 9, 10, 11]


def test_the_cleaner_expires_and_compacts_unasked(broker, embedded, monkeypatch):
    broker.create_topic("aged", retention_ms=60_000)
    broker.create_topic("keyed", cleanup_policy="compact")
    embedded.send("aged", [b"old"], timestamp_ms=int(time.time() - 120) * 1000)
    embedded.send("aged", [b"new"])
    embedded.send("keyed", [b"old", b"new"], key=b"k")
    monkeypatch.setattr("streamnb.testing.broker.state.CLEANING_INTERVAL", 0)
    eventually(lambda: values(broker.records("aged") + broker.records("keyed")) == [b"new", b"new"])


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda broker: broker.records("absent"), "no topic 'absent'"),
        (lambda broker: broker.create_topic("t"), "already exists"),
        (lambda broker: broker.create_topic("a b"), "letters, digits"),
        (lambda broker: broker.add_partitions("t", 1), "more than 1"),
        (lambda broker: broker.trim("t", 0, partition=1), "no partition 1"),
        (lambda broker: broker.trim("t", 5), "from 0 to 0"),
        (lambda broker: broker.delay(1, "produce"), "Choose from .* Produce"),
        (lambda broker: Broker(broker.port).start(), "Choose another port"),
    ],
)
def test_misuse_is_explained(broker, misuse, message):
    broker.create_topic("t")
    with pytest.raises(StreamnbError, match=message):
        misuse(broker)
    assert broker.topics() == ["t"]
