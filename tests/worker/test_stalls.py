"""Something that the worker needs is slow, or hangs."""

import subprocess
import sys
import threading

import numpy as np
import pytest
from kafka import errors
from prometheus_client import CollectorRegistry

from streamnb.model.answers import batching
from streamnb.model.tuning import schedule
from streamnb.snapshots import spool
from streamnb.snapshots import topic as snapshot_topic
from streamnb.worker.checkpoints import checkpoints
from streamnb.worker.monitoring import watch
from streamnb.worker.monitoring.collectors import BatchHistogram
from streamnb.worker.steps import transactions
from tests.clusters import eventually
from tests.worker.rig import HAM, SPAM, requests

HANGING = """
import itertools, os, pathlib, sys, threading
from streamnb.cli import main
from streamnb.model.tuning import schedule

def hang(*_):
    pathlib.Path(sys.argv[0]).touch()
    threading.Event().wait()

def fit_or_hang(*arguments, fit=schedule.fit, calls=itertools.count()):
    is_refit = threading.current_thread().name == "fits" and next(calls) > 0
    return hang() if is_refit else fit(*arguments)

def sync_or_hang(descriptor, sync=os.fsync):
    return hang() if "snapshot" in threading.current_thread().name else sync(descriptor)

sys.argv[0], part = sys.argv.pop(1), sys.argv.pop(1)
setattr(*{"fit": (schedule, "fit", fit_or_hang), "disk": (os, "fsync", sync_or_hang)}[part])
main()
"""


@pytest.mark.parametrize(("part", "status"), [("disk", 1), ("fit", 0)])
def test_the_process_exits_though_the_disk_or_a_fit_hangs(rig, part, status):
    rig.teach([SPAM, HAM] * 10)
    hung = rig.folder / "hung"
    settings = rig.overrides("metrics.watchdog=3s", "snapshots.every=100ms")
    with subprocess.Popen(
        [sys.executable, "-c", HANGING, hung, part, "run", *(f"--set={one}" for one in settings)]
    ) as child:
        try:
            eventually(lambda: rig.teach([SPAM]) and hung.exists())
            child.terminate()
            assert child.wait(40) == status
        finally:
            child.kill()


def test_requests_wait_for_an_overdue_fit_while_the_loop_goes_on(rig, monkeypatch):
    may_end = threading.Event()
    fit = schedule.fit

    def held_fit(*arguments):
        if threading.current_thread().name == "fits":
            may_end.wait(60)
        return fit(*arguments)

    monkeypatch.setattr(schedule, "fit", held_fit)
    worker = rig.trained("snapshots.every=1s")
    rig.ask(requests([1]))
    worker.until(lambda: list((rig.folder / "state").glob("*.snb")))
    assert rig.cluster.read(rig.predictions) == []
    may_end.set()
    assert rig.answered_ids(1) == [1]


def test_a_worker_that_finishes_nothing_says_so_until_it_does(rig, broker, monkeypatch, caplog):
    monkeypatch.setattr(watch, "STALLED_AFTER", 0.5)
    worker = rig.trained()
    with broker.refuse_writes(rig.predictions):
        rig.ask(requests([1]))
        worker.until(lambda: not worker.worker.ready)
        assert f"no record of {rig.unlabeled} has been finished" in worker.get("/readyz")[1]
        assert "quota" in caplog.text
    worker.ready()


def test_requests_that_wait_for_labels_are_no_stall(rig, monkeypatch):
    monkeypatch.setattr(watch, "STALLED_AFTER", 0)
    rig.ask(requests([1]))
    worker = rig.start().ready()
    worker.reaches("lag_records", 1, topic="unlabeled")
    assert not threading.Event().wait(3 * watch.WATCH_EVERY) and worker.worker.ready


def test_transactions_grow_while_they_are_quick_and_shrink_until_they_fit():
    limit = transactions.TransactionLimit()
    for _ in range(10):
        limit.adapt(limit.rows, 0.01)
    assert limit.rows == transactions.MOST_ROWS
    for _ in range(4):
        limit.adapt(limit.rows, min(limit.rows / 50, 10))
    assert 1 <= limit.rows / 50 <= transactions.SLOW_SECONDS


def test_a_batch_in_many_transactions_is_answered_once_though_one_fails(rig, broker, monkeypatch):
    monkeypatch.setattr(transactions, "FIRST_ROWS", 7)
    monkeypatch.setattr(transactions, "MOST_ROWS", 7)
    rig.ask(requests(range(200)))
    worker = rig.trained("kafka.delivery=exactly-once")
    worker.until(lambda: worker.metric("predictions_total"))
    broker.refuse_writes(rig.predictions, error=errors.InvalidProducerEpochError, times=1)
    eventually(lambda: rig.committed() == 200)
    assert rig.answered_ids(200) == list(range(200))
    assert worker.metric("aborted_transactions_total") == 1


def test_long_answers_are_made_no_faster_than_they_are_acknowledged(rig, broker, monkeypatch):
    monkeypatch.setattr(batching, "MAX_BATCH_BYTES", 10_000)
    rig.ask([{"id": number, "text": "cash", "_explain": 5} for number in range(500)])
    with broker.refuse_writes(rig.predictions) as refusal:
        worker = rig.trained()
        worker.until(lambda: refusal.hits > 3)
        assert 0 < worker.metric("prediction_confidence_count") < 50
    assert rig.answered_ids(500) == list(range(500))


def test_labels_wait_while_a_snapshot_reads_the_model_and_answers_do_not(rig, monkeypatch):
    reading = threading.Event()
    may_end = threading.Event()
    encode = checkpoints.encode

    def slow(snapshot):
        reading.set()
        may_end.wait(60)
        return encode(snapshot)

    monkeypatch.setattr(checkpoints, "encode", slow)
    monkeypatch.setattr(spool, "IN_MEMORY", 0)
    worker = rig.trained("snapshots.every=50ms")
    assert reading.wait(60)
    rig.teach([SPAM])
    worker.until(lambda: worker.metric("lag_records", topic="labeled") == 1)
    rig.ask(requests([1]))
    assert rig.answers(1)[0]["learned"] == 2
    may_end.set()
    worker.reaches("model_samples", 3)
    worker.stop()
    assert rig.start().ready().metric("samples_learned_total") == 0


def test_a_publish_that_outlives_its_wait_shares_no_store_with_the_next_start(rig, broker, monkeypatch):
    users = {}
    may_end = threading.Event()
    entries = snapshot_topic.SnapshotTopic.entries

    def noted(store):
        users.setdefault(store, []).append(threading.current_thread().name)
        return entries(store)

    monkeypatch.setattr(snapshot_topic.SnapshotTopic, "entries", noted)
    monkeypatch.setattr(snapshot_topic.SnapshotTopic, "remove_abandoned", lambda *_: may_end.wait())
    monkeypatch.setattr(checkpoints, "LAST_PUBLISH_TIMEOUT", 0.1)
    worker = rig.trained("topics.snapshots=NAME-snapshots")
    worker.reaches("assigned_partitions", 2, topic="unlabeled")
    broker.recreate_topic(rig.predictions)
    worker.until(lambda: len(users) == 2 and worker.worker.ready)
    may_end.set()
    first, second = users.values()
    worker.until(lambda: "snapshot to topic" in first)
    assert "snapshot to topic" not in second


def test_a_histogram_loses_nothing_to_two_threads():
    registry = CollectorRegistry()
    histogram = BatchHistogram("seconds", "", [1], registry)
    threads = [threading.Thread(target=lambda: [histogram.observe(np.ones(2000)) for _ in range(2000)]) for _ in "ab"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert registry.get_sample_value("seconds_count") == registry.get_sample_value("seconds_sum") == 8_000_000
