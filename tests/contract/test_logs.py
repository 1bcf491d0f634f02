import time

import pytest
from kafka import TopicPartition, errors
from kafka.protocol.consumer import FetchRequest
from kafka.protocol.producer import InitProducerIdRequest, ProduceRequest
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatchBuilder

from tests.clusters import eventually


def batch(*values, producer=-1, epoch=-1, sequence=-1):
    builder = DefaultRecordBatchBuilder(2, 0, False, producer, epoch, sequence, 2**20)
    for delta, value in enumerate(values):
        builder.append(delta, None, None, value, [])
    return bytes(builder.build())


def produce(wire, topic, records, partition=0):
    """The error, and the batch's offset."""
    request = ProduceRequest(version=8, acks=-1, timeout_ms=30_000, topic_data=[(topic, [(partition, records)])])
    result = wire.ask(request).responses[0].partition_responses[0]
    return errors.for_code(result.error_code), result.base_offset


def fetch_request(topic, offset, *, limit=2**20, wait_ms=0):
    wanted = FetchRequest.FetchTopic.FetchPartition(partition=0, fetch_offset=offset, partition_max_bytes=limit)
    return FetchRequest(version=11, max_wait_ms=wait_ms, min_bytes=1, topics=[(topic, [wanted])])


def fetch(wire, topic, offset, **options):
    return wire.ask(fetch_request(topic, offset, **options)).responses[0].partitions[0]


def values_in(fetched):
    return [record.value for batch in MemoryRecords(bytes(fetched.records)) for record in batch]


@pytest.fixture
def topic(cluster, wire):
    """A new topic whose leader is ready, since these tests do not retry as a client would."""
    name = cluster.new_topic()
    eventually(lambda: not fetch(wire, name, 0).error_code)
    return name


@pytest.mark.parametrize("codec", [None, "gzip", "snappy", "lz4", "zstd"])
def test_records_come_back_whole(cluster, codec):
    topic = cluster.new_topic()
    producer = cluster.producer(compression_type=codec)
    now = int(time.time() * 1000)
    sent = [(b"k", b"v" * 500, [("h", b"1"), ("h", b"")], now), (None, b"", [], now - 5), (b"k", None, [], now)]
    for key, value, headers, timestamp in sent:
        producer.send(topic, value, key, headers, timestamp_ms=timestamp)
    producer.flush()
    records = cluster.read(topic)
    assert [(r.key, r.value, r.headers, r.timestamp) for r in records] == sent
    assert [r.offset for r in records] == [0, 1, 2]


def test_each_partition_counts_its_own_offsets(cluster):
    topic = cluster.new_topic(2)
    cluster.send(topic, [b"a", b"b"], partition=1)
    cluster.send(topic, [b"c"], partition=0)
    assert [(r.partition, r.offset, r.value) for r in cluster.read(topic)] == [(0, 0, b"c"), (1, 0, b"a"), (1, 1, b"b")]


def test_a_write_without_acknowledgement_is_kept(cluster, topic):
    cluster.producer(acks=0, enable_idempotence=False).send(topic, b"a").get()
    assert eventually(lambda: cluster.read(topic))[0].value == b"a"


def test_log_append_time_replaces_the_senders(cluster):
    topic = cluster.new_topic(message_timestamp_type="LogAppendTime")
    [written] = cluster.send(topic, [b"a"], timestamp_ms=1000)
    [record] = cluster.read(topic)
    assert record.timestamp_type == 1
    assert record.timestamp == written.timestamp > 1000


def test_offsets_are_found_by_time(cluster):
    topic = cluster.new_topic()
    now = int(time.time() * 1000)
    for timestamp in (now, now + 10, now + 20):
        cluster.send(topic, [b"a"], timestamp_ms=timestamp)
    consumer = cluster.consumer()
    partition = TopicPartition(topic, 0)
    assert consumer.offsets_for_times({partition: now + 1})[partition][:2] == (1, now + 10)
    assert consumer.offsets_for_times({partition: now + 21})[partition] is None


def test_a_batch_over_the_topics_limit_is_refused(cluster):
    topic = cluster.new_topic(max_message_bytes=1000)
    with pytest.raises(errors.MessageSizeTooLargeError):
        cluster.send(topic, [b"x" * 1000])
    assert cluster.producer().send(topic, b"x" * 900).get().offset == 0


def test_a_compacted_topic_needs_keys(cluster):
    with pytest.raises(errors.InvalidRecordError):
        cluster.send(cluster.new_topic(cleanup_policy="compact"), [b"a"])


def test_a_damaged_batch_is_refused(wire, topic):
    assert produce(wire, topic, batch(b"abc").replace(b"abc", b"abd")) == (errors.CorruptRecordError, -1)


def test_a_missing_partition_is_refused(wire, topic):
    assert produce(wire, topic, batch(b"a"), partition=1) == (errors.UnknownTopicOrPartitionError, -1)


def test_a_fetch_starts_at_the_batch_that_holds_its_offset(wire, topic):
    produce(wire, topic, batch(b"a"))
    produce(wire, topic, batch(b"b", b"c"))
    fetched = fetch(wire, topic, 2)
    assert values_in(fetched) == [b"b", b"c"]
    assert (fetched.log_start_offset, fetched.high_watermark) == (0, 3)


def test_a_fetch_gives_its_first_batch_whole_and_cuts_off_the_last(wire, topic):
    records = batch(b"x" * 100)
    for _ in range(3):
        produce(wire, topic, records)
    assert len(fetch(wire, topic, 0, limit=10).records) == len(records)
    assert len(fetch(wire, topic, 0, limit=len(records) + 70).records) == len(records) + 70


def test_a_fetch_waits_for_the_next_write(connect, topic):
    reader = connect()
    reader.send(fetch_request(topic, 0, wait_ms=600_000))
    produce(connect(), topic, batch(b"late"))
    assert values_in(reader.receive().responses[0].partitions[0]) == [b"late"]


def test_a_fetch_that_waited_in_vain_is_empty(wire, topic):
    fetched = fetch(wire, topic, 0, wait_ms=20)
    assert (fetched.error_code, values_in(fetched)) == (0, [])


def test_deleted_and_unwritten_offsets_are_out_of_range(cluster, wire, topic):
    produce(wire, topic, batch(b"a", b"b", b"c"))
    partition = TopicPartition(topic, 0)
    cluster.admin.delete_records({partition: 2})
    outcomes = [errors.for_code(fetch(wire, topic, offset).error_code) for offset in (1, 2, 3, 4)]
    assert outcomes == [errors.OffsetOutOfRangeError, errors.NoError, errors.NoError, errors.OffsetOutOfRangeError]
    assert cluster.consumer().beginning_offsets([partition]) == {partition: 2}
    assert [record.value for record in cluster.read(topic)] == [b"c"]


def test_an_idempotent_producer_writes_each_batch_once_and_in_order(cluster, wire, topic):
    producer = wire.ask(InitProducerIdRequest(version=4, transactional_id=None)).producer_id

    def write(*values, sequence, epoch=0):
        return produce(wire, topic, batch(*values, producer=producer, epoch=epoch, sequence=sequence))

    assert write(b"a", b"b", sequence=0) == (errors.NoError, 0)
    assert write(b"c", sequence=2) == (errors.NoError, 2)
    assert write(b"a", b"b", sequence=0) == (errors.NoError, 0)
    assert write(b"gap", sequence=4) == (errors.OutOfOrderSequenceNumberError, -1)
    assert write(b"gap", sequence=3, epoch=1) == (errors.OutOfOrderSequenceNumberError, -1)
    assert write(b"d", sequence=3) == (errors.NoError, 3)
    assert write(b"e", sequence=0, epoch=1) == (errors.NoError, 4)
    assert write(b"stale", sequence=4) == (errors.InvalidProducerEpochError, -1)
    assert [record.value for record in cluster.read(topic)] == [b"a", b"b", b"c", b"d", b"e"]
