"""The topics change under the worker, or are not what it expects."""

import re
import time

import pytest

from streamnb.errors import StreamnbError
from streamnb.testing import Broker
from streamnb.worker.monitoring.watch import headroom
from tests.clusters import unique
from tests.worker.rig import HAM, SPAM, encoded, requests

EXACTLY_ONCE = "kafka.delivery=exactly-once"


def accepting(error):
    """The setting that an error offers, as an override."""
    key, token = re.search(r'(snapshots\.\w+) = "(\w+)"', str(error)).groups()
    return f'{key}="{token}"'


@pytest.mark.parametrize("job", ["labeled", "unlabeled", "feedback"])
def test_a_misspelt_input_topic_is_named_with_the_nearest_and_is_not_created(rig, broker, job):
    error = rig.start(f"topics.{job}={rig.labeled}x").failure()
    assert isinstance(error, StreamnbError)
    assert f"'{rig.labeled}x'" in str(error)
    assert f"'{rig.labeled}'" in str(error)
    assert f"topics.{job}" in str(error)
    assert f"{rig.labeled}x" not in broker.topics()


def test_a_labeled_topic_made_again_and_longer_stops_it_without_mixing_the_two(rig, broker):
    worker = rig.trained("snapshots.every=50ms")
    worker.until(lambda: worker.metric("snapshots_total", store="disk"))
    with broker.delay(1, "Fetch", topic=rig.labeled):
        broker.recreate_topic(rig.labeled)
        rig.teach([SPAM] * 5)
    error = worker.failure()
    assert "snapshots.accept_new_topic" in str(error)
    assert rig.start(accepting(error)).ready().metric("model_samples") == 7


def test_a_deleted_labeled_topic_stops_it_and_keeps_the_model(any_rig):
    rig = any_rig
    worker = rig.trained()
    rig.cluster.admin.delete_topics([rig.labeled])
    assert f"'{rig.labeled}' does not exist" in str(worker.failure())
    rig.cluster.new_topic(2, name=rig.labeled)
    assert rig.start(accepting(rig.start().failure())).ready().metric("model_samples") == 2


def test_another_cluster_at_the_same_address_stops_it(rig, broker):
    worker = rig.trained()
    other = Broker(broker.port)
    for name in broker.topics():
        other.create_topic(name, 2)
    broker.stop()
    with other:
        assert "snapshots.accept_new_topic" in str(worker.failure())


def test_a_labeled_log_that_shrinks_stops_it(rig, broker):
    worker = rig.trained()
    rig.teach([SPAM])
    worker.reaches("model_samples", 3)
    broker.truncate(rig.labeled, 2)
    error = worker.failure()
    assert "shorter" in str(error)
    assert "snapshots.accept_new_topic" in str(error)


def replace_tail(rig, broker):
    """Of four labels the log loses two, and then gets five others."""
    broker.truncate(rig.labeled, 2)
    rig.teach([HAM | {"text": "written anew"}] * 5, timestamp_ms=int(1000 * time.time()) + 1)


def test_a_labeled_log_that_regrew_while_it_was_stopped_stops_it_and_loses_no_label(rig, broker):
    worker = rig.trained()
    rig.teach([SPAM] * 2)
    worker.reaches("model_samples", 4)
    worker.stop()
    replace_tail(rig, broker)
    error = rig.start().failure()
    assert "used their offsets again" in str(error)
    assert rig.start(accepting(error)).ready().metric("model_samples") == 9


@pytest.mark.parametrize("has_restarted", [False, True])
def test_a_labeled_log_that_regrew_under_a_running_worker_stops_it(rig, broker, has_restarted):
    worker = rig.trained()
    rig.teach([SPAM] * 2)
    worker.reaches("model_samples", 4)
    if has_restarted:
        worker.stop()
        worker = rig.start().ready()
    with broker.delay(1, "Fetch", topic=rig.labeled) as held:
        worker.until(lambda: held.hits)
        replace_tail(rig, broker)
    assert "used their offsets again" in str(worker.failure())


def test_a_last_record_that_compaction_took_is_no_cause_to_stop(rig, broker):
    rig.labeled = rig.cluster.new_topic(cleanup_policy="compact")
    for key, sample in ((b"a", SPAM), (b"b", HAM)):
        rig.teach([sample], key=key)
    rig.start().ready().stop()
    rig.teach([SPAM], key=b"b")
    broker.compact(rig.labeled)
    assert rig.start().ready().metric("model_samples") == 3


def test_retention_that_overtakes_a_running_worker_stops_it_with_the_size_of_the_gap(rig, broker):
    worker = rig.trained()
    with broker.delay(2, "Fetch", topic=rig.labeled) as held:
        worker.until(lambda: held.hits)
        rig.teach([SPAM] * 5)
        broker.trim(rig.labeled, 6)
    error = worker.failure()
    assert "4 offsets" in str(error)
    resumed = rig.start(accepting(error)).ready()
    assert resumed.metric("model_samples") == 3
    assert resumed.metric("lost_records_total", topic="labeled") == 4


def test_a_request_topic_made_again_is_answered_from_its_beginning(rig, broker):
    worker = rig.trained()
    rig.ask(requests(range(3)))
    worker.reaches("predictions_total", 3)
    broker.recreate_topic(rig.unlabeled)
    rig.ask(requests(range(3, 9)))
    worker.until(lambda: set(rig.answered_ids(3)) == set(range(9)))


def test_a_deleted_predictions_topic_is_made_again_and_loses_no_later_answer(rig, broker):
    worker = rig.trained()
    broker.delete_topic(rig.predictions)
    rig.ask(requests([1]))
    worker.until(lambda: rig.predictions in broker.topics())
    assert set(rig.answered_ids(1)) == {1}


def test_added_partitions_are_read_from_their_beginning(any_rig):
    rig = any_rig
    worker = rig.trained("topics.start=latest")
    worker.reaches("assigned_partitions", 2, topic="unlabeled")
    rig.cluster.admin.create_partitions({rig.labeled: 3, rig.unlabeled: 3})
    rig.cluster.admin.wait_for_topics([rig.labeled, rig.unlabeled])
    producer = rig.cluster.producer(metadata_max_age_ms=200)
    worker.until(lambda: 2 in producer.partitions_for(rig.labeled) & producer.partitions_for(rig.unlabeled))
    producer.send(rig.labeled, *encoded([SPAM]), partition=2).get()
    producer.send(rig.unlabeled, *encoded(requests([1])), partition=2).get()
    worker.reaches("model_samples", 3)
    assert rig.answers(1)[0]["_ref"] == "2:0"


def test_compaction_gaps_are_normal_and_tombstones_are_counted(rig, broker):
    for key, sample in [(b"a", SPAM), (b"b", SPAM), (b"a", HAM), (b"c", SPAM), (b"c", None)]:
        rig.teach([sample], key=key)
    broker.compact(rig.labeled)
    rig.ask([None, *requests([1])], key=b"k")
    worker = rig.start().ready()
    assert [(answer["_ref"], answer["learned"]) for answer in rig.answers(1)] == [("0:1", 2)]
    worker.reaches("skipped_records_total", 1, topic="labeled")
    worker.reaches("skipped_records_total", 1, topic="unlabeled")
    assert not rig.cluster.read(rig.dead_letters)


def test_aborted_and_open_transactions_are_never_learned_and_catching_up_ends(any_rig):
    rig = any_rig
    producer = rig.cluster.producer(transactional_id=unique("sender"))
    producer.init_transactions()

    def begin(samples, partition):
        producer.begin_transaction()
        for value in encoded(samples):
            producer.send(rig.labeled, value, partition=partition)
        producer.flush()

    begin([SPAM, HAM], partition=0)
    producer.commit_transaction()
    begin([SPAM] * 3, partition=1)
    producer.abort_transaction()
    begin([SPAM] * 5, partition=0)
    worker = rig.start().ready()
    worker.reaches("model_samples", 2)
    producer.abort_transaction()
    begin([HAM], partition=0)
    producer.commit_transaction()
    worker.until(lambda: worker.worker.labeled_offsets == {0: 11, 1: 4})
    assert worker.metric("model_samples") == 3


@pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])
def test_requests_that_left_the_log_are_counted_and_the_rest_answered(rig, broker, delivery):
    rig.trained().stop()
    rig.ask(requests(range(5)))
    broker.trim(rig.unlabeled, 3)
    worker = rig.start(f"kafka.delivery={delivery}").ready()
    assert rig.answered_ids(2) == [3, 4]
    assert worker.metric("lost_records_total", topic="unlabeled") == 3


def test_expired_offsets_resume_at_the_earliest_request_except_under_exactly_once(rig, broker):
    worker = rig.trained("topics.start=latest")
    rig.ask(requests([1]))
    worker.reaches("predictions_total", 1)
    worker.stop()
    rig.ask(requests([2]))
    broker.expire_offsets(rig.name)
    assert "could repeat answers" in str(rig.start(EXACTLY_ONCE).failure())
    rig.start("topics.start=latest").ready()
    assert rig.answered_ids(3) == [1, 1, 2]


def test_offsets_past_the_end_resume_at_the_earliest_request_except_under_exactly_once(rig, broker):
    worker = rig.trained()
    for number in range(3):
        rig.ask(requests([number]))
    worker.reaches("predictions_total", 3)
    worker.stop()
    broker.truncate(rig.unlabeled, 1)
    assert "past the end" in str(rig.start(EXACTLY_ONCE).failure())
    rig.start().ready()
    assert rig.answered_ids(4) == [0, 0, 1, 2]


def test_headroom_is_the_worst_trimmed_partitions_share():
    assert headroom({0: 0, 1: 5}, {}, {0: 90, 1: 5}) == 1
    assert headroom({0: 10, 1: 100}, {0: 20, 1: 125}, {0: 20, 1: 200}) == 0.25
    assert headroom({0: 10}, {0: 4}, {0: 20}) == 0
