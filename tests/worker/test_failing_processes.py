"""The worker, its replicas or the brokers fail."""

import os
import signal
import subprocess
import sys
import threading
from collections import Counter
from contextlib import contextmanager
from itertools import count

import pytest
from kafka import errors

from streamnb.errors import StreamnbError, Unavailable
from streamnb.model import Model
from streamnb.samples.decoding import Decoder
from streamnb.snapshots import read_snapshot
from streamnb.worker.inputs import batches
from streamnb.worker.worker import Hung
from tests.clusters import eventually
from tests.worker.rig import HAM, SPAM, requests

DELIVERIES = pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])


@contextmanager
def process(rig, *settings, state="state"):
    options = [part for setting in rig.overrides(*settings, state=state) for part in ("--set", setting)]
    with subprocess.Popen([sys.executable, "-m", "streamnb", "run", *options]) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def traffic(rig):
    """Sends requests, and a label with every few, until the block ends. Yields the ids sent."""
    sent = []
    ended = threading.Event()

    def send():
        for turn in count():
            ids = range(len(sent), len(sent) + 5)
            rig.ask(requests(ids), partition=turn % 2)
            rig.teach([SPAM], partition=turn % 2)
            sent.extend(ids)
            if ended.wait(0.02):
                return

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield sent
    finally:
        ended.set()
        sender.join()


def all_answered(rig, sent):
    """How often each request was answered."""
    eventually(lambda: rig.committed() == len(sent))
    return eventually(lambda: set(ids := rig.answered_ids(len(sent))) == set(sent) and Counter(ids))


@DELIVERIES
def test_after_sigkill_each_label_counts_once_and_each_request_is_answered(rig, broker, delivery):
    settings = f"kafka.delivery={delivery}", "snapshots.every=100ms", "kafka.client.session_timeout_ms=1500"
    rig.teach([SPAM, HAM])
    broker.create_topic(rig.predictions)
    with traffic(rig) as sent:
        with process(rig, *settings) as child:
            eventually(lambda: len(broker.records(rig.predictions)) > 50)
            eventually(lambda: list((rig.folder / "state").glob("*.snb")))
            child.kill()
        worker = rig.start(*settings).ready()
    times = all_answered(rig, sent)
    assert delivery == "at-least-once" or set(times.values()) == {1}
    worker.reaches("model_samples", 2 + len(sent) // 5)
    assert worker.metric("samples_learned_total") < worker.metric("model_samples")


@DELIVERIES
def test_a_worker_paused_past_its_session_commits_nothing_for_what_it_lost(rig, broker, delivery):
    settings = f"kafka.delivery={delivery}", "kafka.client.session_timeout_ms=1500"
    rig.teach([SPAM, HAM])
    broker.create_topic(rig.predictions)
    with process(rig, *settings, state="paused") as child:
        with traffic(rig) as sent:
            eventually(lambda: broker.records(rig.predictions))
            with broker.delay(0.5, "Produce", topic=rig.predictions) as held:
                eventually(lambda: held.hits)
                child.send_signal(signal.SIGSTOP)
            other = rig.start(*settings).ready()
            other.until(lambda: other.metric("predictions_total"))
            reached = len(sent)
            other.until(lambda: rig.committed() >= reached)
            child.send_signal(signal.SIGCONT)

            def has_rejoined():
                assert rig.committed() >= reached
                return other.metric("assigned_partitions", topic="unlabeled") == 1

            other.until(has_rejoined)
        times = all_answered(rig, sent)
        assert delivery == "at-least-once" or set(times.values()) == {1}
        assert child.poll() is None


def test_sigterm_commits_snapshots_leaves_the_group_and_exits_0(rig, broker):
    rig.teach([SPAM, HAM])
    rig.ask(requests(range(3)))
    broker.create_topic(rig.predictions)
    with process(rig, "kafka.client.session_timeout_ms=200000") as child:
        eventually(lambda: broker.records(rig.predictions))
        child.terminate()
        assert child.wait(60) == os.EX_OK
    assert rig.committed() == 3
    (snapshot,) = (rig.folder / "state").glob("*.snb")
    assert read_snapshot(snapshot).progress.next == {0: 2, 1: 0}
    rig.start().ready().reaches("assigned_partitions", 2, topic="unlabeled")


@DELIVERIES
def test_replicas_join_and_leave_under_load_with_no_loss_or_repeat(any_rig, delivery):
    rig = any_rig
    setting = f"kafka.delivery={delivery}"
    first = rig.trained(setting)
    with traffic(rig) as sent:
        first.until(lambda: first.metric("predictions_total"))
        second = rig.start(setting, state="second")
        second.until(lambda: second.metric("predictions_total"))
        first.until(lambda: first.metric("assigned_partitions", topic="unlabeled") == 1)
        first.stop()
        second.reaches("assigned_partitions", 2, topic="unlabeled")
    assert set(all_answered(rig, sent).values()) == {1}
    assert second.metric("rebalances_total", topic="unlabeled") <= 3
    second.reaches("model_samples", 2 + len(sent) // 5)


def test_a_new_replica_starts_from_the_snapshots_topic_after_the_labels_are_gone(rig, broker):
    snapshots = f"topics.snapshots={rig.name}-snapshots"
    first = rig.trained(snapshots)
    first.reaches("assigned_partitions", 2, topic="unlabeled")
    first.stop()
    broker.trim(rig.labeled, 2)
    rig.ask(requests([1]))
    rig.start(snapshots, state="empty").ready()
    assert rig.answers(1)[0]["learned"] == 2


def test_with_brokers_down_at_the_start_it_is_alive_but_not_ready(rig, broker):
    rig.teach([SPAM, HAM])
    with broker.outage():
        worker, other = (rig.start("kafka.client.bootstrap_timeout_ms=200", state=name) for name in "ab")
        assert (worker.get("/healthz")[0], worker.get("/readyz")[0]) == (200, 503)
        other.stop()
    assert worker.ready().metric("model_samples") == 2


@DELIVERIES
def test_it_resumes_unaided_after_an_outage(rig, broker, delivery):
    worker = rig.trained(f"kafka.delivery={delivery}")
    with broker.refuse_writes(rig.predictions) as refused:
        rig.ask(requests(range(5)))
        worker.until(lambda: refused.hits)
        broker.stop()
    worker.until(lambda: worker.get("/readyz") == (503, "Kafka is out of reach\n"))
    assert worker.get("/healthz")[0] == 200
    broker.start()
    worker.ready()
    rig.ask(requests(range(5, 10)))
    rig.teach([HAM])
    assert set(all_answered(rig, range(10)).values()) == {1}
    worker.reaches("model_samples", 3)


def test_it_stops_during_an_outage_and_still_saves(rig, broker):
    worker = rig.trained()
    worker.reaches("assigned_partitions", 2, topic="unlabeled")
    with broker.outage():
        worker.stop()
    assert rig.start().ready().metric("samples_learned_total") == 0


@pytest.mark.parametrize("api", ["Produce", "AddOffsetsToTxn", "TxnOffsetCommit", "EndTxn"])
def test_a_lost_acknowledgement_repeats_no_answer(rig, broker, api):
    worker = rig.trained("kafka.delivery=exactly-once")
    lost = broker.lose_acknowledgements(api, topic=rig.predictions if api == "Produce" else None)
    rig.ask(requests(range(3)))
    worker.until(lambda: lost.hits)
    rig.ask(requests(range(3, 6)))
    assert set(all_answered(rig, range(6)).values()) == {1}


@DELIVERIES
def test_a_lost_sequence_is_sent_again(rig, broker, delivery):
    worker = rig.trained(f"kafka.delivery={delivery}")
    broker.refuse_writes(rig.predictions, error=errors.OutOfOrderSequenceNumberError, times=1)
    rig.ask(requests(range(3)))
    assert set(all_answered(rig, range(3)).values()) == {1}
    worker.reaches("predictions_total", 3)
    assert worker.metric("aborted_transactions_total") == (delivery == "exactly-once")


def test_a_hung_loop_fails_the_health_check_and_then_ends_the_worker(rig, monkeypatch):
    worker = rig.trained("metrics.watchdog=4s")
    release = threading.Event()
    monkeypatch.setattr(Model, "learn", lambda *_: release.wait() and sys.exit())
    rig.teach([SPAM])
    try:
        assert worker.until(lambda: worker.get("/healthz") == (503, "the loop thread is stuck\n"))
        assert isinstance(worker.failure(), Hung)
    finally:
        release.set()


def test_a_bug_in_the_loop_ends_the_worker_without_a_snapshot_of_a_half_learned_batch(rig, monkeypatch):
    worker = rig.trained()
    learn = Model.learn
    with monkeypatch.context() as patch:
        patch.setattr(Model, "learn", lambda *batch: learn(*batch) and 1 / 0)
        rig.teach([SPAM])
        assert isinstance(worker.failure(), ZeroDivisionError)
    assert rig.start().ready().metric("model_samples") == 3


def test_while_answers_are_refused_fetching_stops_nothing_is_committed_and_labels_go_on(rig, broker, monkeypatch):
    monkeypatch.setattr(batches, "MAX_RECORDS", 2)
    worker = rig.trained()
    with broker.refuse_writes(rig.predictions) as refused:
        rig.ask(requests(range(40)))
        worker.until(lambda: refused.hits > 10)
        rig.teach([HAM])
        worker.reaches("model_samples", 3)
        worker.reaches("lag_records", 40, topic="unlabeled")
        assert worker.metric("prediction_confidence_count") <= 2 * batches.MAX_IN_FLIGHT
        assert (rig.committed(), worker.metric("predictions_total")) == (0, 0)
    assert set(all_answered(rig, range(40)).values()) == {1}


@DELIVERIES
def test_a_missing_permission_stops_it_with_nothing_committed(rig, broker, delivery):
    worker = rig.trained(f"kafka.delivery={delivery}")
    broker.refuse_writes(rig.predictions, error=errors.TopicAuthorizationFailedError)
    rig.ask(requests([1]))
    error = worker.failure()
    assert isinstance(error, StreamnbError)
    assert "permission denied" in str(error)
    assert rig.predictions in str(error)
    assert rig.committed() == 0


def test_a_flood_on_one_topic_does_not_starve_the_other(rig, monkeypatch):
    monkeypatch.setattr(batches, "MAX_RECORDS", 1)
    worker = rig.trained()
    learn = Model.learn
    answered = threading.Event()
    monkeypatch.setattr(Model, "learn", lambda *batch: [answered.wait(0.2), learn(*batch)][1])
    rig.teach([SPAM] * 500)
    worker.until(lambda: worker.metric("model_samples") > 2)
    rig.ask(requests([1]))
    assert rig.answers(1)[0]["learned"] < 502
    answered.set()


def test_a_second_worker_on_the_same_state_folder_stops(rig):
    first = rig.trained()
    assert isinstance(rig.start().failure(), StreamnbError)
    assert first.worker.ready


def test_a_schema_registry_outage_is_a_retry_and_no_bad_record(rig, monkeypatch):
    worker = rig.trained()
    decode = Decoder.decode
    refusals = []

    def away(*_):
        refusals.append(threading.current_thread().name)
        raise Unavailable("the Schema Registry is out of reach")

    monkeypatch.setattr(Decoder, "decode", away)
    rig.teach([HAM])
    rig.ask(requests([1]))
    worker.until(lambda: {"labeled", "unlabeled"} <= set(refusals))
    monkeypatch.setattr(Decoder, "decode", decode)
    worker.reaches("model_samples", 3)
    assert rig.answered_ids(1) == [1]
    assert not rig.cluster.read(rig.dead_letters)
