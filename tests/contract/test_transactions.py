import pytest
from kafka import OffsetAndMetadata, TopicPartition, errors
from kafka.protocol.consumer import OffsetFetchRequest
from kafka.protocol.producer import AddOffsetsToTxnRequest, EndTxnRequest, InitProducerIdRequest, TxnOffsetCommitRequest

from tests.clusters import eventually, unique


def transactional(cluster, name=None, **settings):
    producer = cluster.producer(transactional_id=name or unique("writer"), **settings)
    producer.init_transactions()
    return producer


def begin_with(producer, topic, value):
    producer.begin_transaction()
    producer.send(topic, value).get()


def values(cluster, topic, **settings):
    return [record.value for record in cluster.read(topic, **settings)]


def stable_end(cluster, topic):
    return cluster.consumer().end_offsets([TopicPartition(topic, 0)]).popitem()[1]


def wait_for_markers(cluster, topic, end):
    """Kafka acknowledges the end of a transaction before it writes the markers."""
    consumer = cluster.consumer()
    partition = TopicPartition(topic, 0)
    eventually(lambda: consumer.end_offsets([partition]) == {partition: end})


def test_aborted_records_are_hidden_and_markers_take_offsets(cluster):
    topic = cluster.new_topic()
    kept = transactional(cluster)
    dropped = transactional(cluster)
    begin_with(dropped, topic, b"aborted")
    begin_with(kept, topic, b"committed")
    kept.commit_transaction()
    dropped.abort_transaction()
    wait_for_markers(cluster, topic, 4)
    begin_with(dropped, topic, b"later")
    dropped.commit_transaction()
    wait_for_markers(cluster, topic, 6)
    assert [(r.offset, r.value) for r in cluster.read(topic)] == [(1, b"committed"), (4, b"later")]
    assert values(cluster, topic, isolation_level="read_uncommitted") == [b"aborted", b"committed", b"later"]


def test_an_open_transaction_holds_back_all_that_follows_it(cluster):
    topic = cluster.new_topic()
    producer = transactional(cluster)
    cluster.send(topic, [b"before"])
    begin_with(producer, topic, b"open")
    cluster.send(topic, [b"after"])
    assert (values(cluster, topic), stable_end(cluster, topic)) == ([b"before"], 1)
    producer.commit_transaction()
    wait_for_markers(cluster, topic, 4)
    assert values(cluster, topic) == [b"before", b"open", b"after"]


def test_a_successor_aborts_and_fences_its_predecessor(cluster):
    topic = cluster.new_topic()
    name = unique("writer")
    zombie = transactional(cluster, name)
    begin_with(zombie, topic, b"zombie")
    transactional(cluster, name)
    with pytest.raises(errors.ProducerFencedError):
        zombie.commit_transaction()
    wait_for_markers(cluster, topic, 2)
    assert values(cluster, topic) == []


def test_a_transaction_that_outlasts_its_timeout_is_aborted(cluster):
    topic = cluster.new_topic()
    producer = transactional(cluster, transaction_timeout_ms=2000)
    begin_with(producer, topic, b"slow")
    wait_for_markers(cluster, topic, 2)
    with pytest.raises(errors.ProducerFencedError):
        producer.commit_transaction()
    assert values(cluster, topic) == []


def test_offsets_are_committed_with_their_transaction(cluster, wire):
    topic = cluster.new_topic()
    group = unique("group")
    producer = transactional(cluster)

    def stable_offset():
        request = OffsetFetchRequest(version=7, group_id=group, topics=[(topic, [0])], require_stable=True)
        found = wire.ask(request).topics[0].partitions[0]
        return errors.for_code(found.error_code), found.committed_offset

    for offset, end in ((5, producer.commit_transaction), (9, producer.abort_transaction)):
        producer.begin_transaction()
        producer.send_offsets_to_transaction({TopicPartition(topic, 0): OffsetAndMetadata(offset, "", -1)}, group)
        assert stable_offset() == (errors.UnstableOffsetCommitError, -1)
        end()
        eventually(lambda: stable_offset() == (errors.NoError, 5))


@pytest.fixture
def holder(cluster, wire):
    """The fields that name a transactional producer in its requests."""
    name = unique("writer")
    transactional(cluster, name)  # A client finds the coordinator, which makes Kafka create its topic.
    granted = wire.ask(InitProducerIdRequest(version=4, transactional_id=name, transaction_timeout_ms=60_000))
    return {"transactional_id": name, "producer_id": granted.producer_id, "producer_epoch": granted.producer_epoch}


def test_a_member_of_an_older_generation_cannot_send_offsets(cluster, wire, holder):
    topic = cluster.new_topic()
    group = unique("group")
    cluster.send(topic, [b"a"])
    consumer = cluster.consumer(topic, group_id=group)
    next(consumer)
    member = consumer.group_metadata()
    wire.ask(AddOffsetsToTxnRequest(version=2, group_id=group, **holder))

    def send_offsets(member_id, generation):
        sender = {"group_id": group, "member_id": member_id, "generation_id": generation, **holder}
        request = TxnOffsetCommitRequest(version=3, topics=[(topic, [(0, 1, -1, "")])], **sender)
        return errors.for_code(wire.ask(request).topics[0].partitions[0].error_code)

    assert send_offsets(member.member_id, member.generation_id - 1) is errors.IllegalGenerationError
    assert send_offsets("expelled", member.generation_id) is errors.UnknownMemberIdError
    assert send_offsets(member.member_id, member.generation_id) is errors.NoError


def test_ending_a_transaction_may_be_retried_but_not_reversed(cluster, wire, holder):
    def end(committed):
        return errors.for_code(wire.ask(EndTxnRequest(version=2, committed=committed, **holder)).error_code)

    group = unique("group")
    cluster.admin.list_group_offsets(group)  # Makes Kafka create the offsets topic, which gets the marker.
    assert end(committed=True) is errors.InvalidTxnStateError
    wire.ask(AddOffsetsToTxnRequest(version=2, group_id=group, **holder))
    assert [end(committed=True), end(committed=True)] == [errors.NoError, errors.NoError]
    assert end(committed=False) is errors.InvalidTxnStateError
