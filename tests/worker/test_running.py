"""What `streamnb run` does when nothing goes wrong."""

import gc
import json
import logging
import socket

import msgpack
import pytest
from kafka.partitioner.default import murmur2
from numba.core import event
from prometheus_client.parser import text_string_to_metric_families

from streamnb.errors import SettingsError, StreamnbError
from streamnb.settings import settings_from
from streamnb.worker.inputs import batches
from streamnb.worker.inputs.batches import InputBatch
from tests.worker.rig import HAM, SPAM, encoded, requests


def test_it_learns_answers_commits_and_resumes(any_rig):
    rig = any_rig
    rig.teach([SPAM] * 3, partition=1)
    worker = rig.trained()
    rig.ask([{"id": "a", "text": "cash"}, {"id": "b", "text": "lunch at noon"}], partition=1)
    first, second = rig.answers(2)
    assert (first["id"], first["label"], first["learned"], first["_ref"]) == ("a", "spam", 5, "1:0")
    assert (second["id"], second["label"], second["_ref"]) == ("b", "ham", "1:1")
    worker.reaches("predictions_total", 2)
    worker.stop()
    assert rig.committed() == 2

    rig.teach([HAM])
    rig.ask([{"id": "c", "text": "cash"}], partition=1)
    again = rig.start().ready()
    assert rig.answered_ids(3) == ["a", "b", "c"]
    assert (again.metric("model_samples"), again.metric("samples_learned_total")) == (6, 1)
    assert again.until(lambda: again.worker.labeled_offsets == {0: 3, 1: 3})


def test_a_label_changes_the_next_answer(rig):
    worker = rig.trained()
    rig.teach([{"label": "bug", "text": "crash stack trace"}] * 3)
    worker.reaches("samples_learned_total", 5)
    rig.ask([{"text": "crash trace"}])
    assert rig.answers(1)[0]["label"] == "bug"


def test_an_answer_keeps_the_key_and_only_trace_and_listed_headers(any_rig):
    rig = any_rig
    rig.cluster.new_topic(5, name=rig.predictions)
    rig.trained("predictions.headers=tenant")
    kept = [("traceparent", b"00-1"), ("X-B3-TraceId", b"7"), ("Tenant", b"acme")]
    for number in range(12):
        rig.ask(requests([number]), key=b"user-%d" % number, headers=[("authorization", b"secret"), *kept])
    for record in rig.records(rig.predictions, 12):
        assert record.key == b"user-%d" % json.loads(record.value)["id"]
        assert record.partition == (murmur2(record.key) & 0x7FFFFFFF) % 5
        assert record.headers == [*kept, ("__streamnb.worker", rig.name.encode())]


def test_requests_wait_for_two_classes_while_the_worker_is_ready(rig, caplog):
    caplog.set_level(logging.INFO, "streamnb")
    rig.teach([SPAM, SPAM])
    rig.ask(requests([1]))
    worker = rig.start().ready()
    worker.reaches("lag_records", 1, topic="unlabeled")
    assert worker.metric("waiting_for_labels") == 1
    assert "predictions.min_learned" in caplog.text
    assert not rig.cluster.read(rig.predictions)
    rig.teach([HAM])
    assert rig.answers(1)[0]["learned"] == 3
    assert worker.metric("waiting_for_labels") == 0


def test_with_no_minimum_an_empty_model_answers_untrained(rig):
    worker = rig.start("predictions.min_learned=0").ready()
    rig.ask(requests([1]))
    (answer,) = rig.answers(1)
    assert (answer["label"], answer["reason"]) == (None, "untrained")
    worker.reaches("prediction_reasons_total", 1, reason="untrained")
    assert "class=" not in worker.get("/metrics")[1]


def test_no_request_is_answered_before_the_backlog_of_labels_is_learned(rig, monkeypatch):
    monkeypatch.setattr(batches, "MAX_RECORDS", 7)
    rig.teach([SPAM, HAM] * 100)
    rig.teach([SPAM, HAM] * 100, partition=1)
    rig.ask(requests(range(50)))
    worker = rig.start().ready()
    answers = rig.answers(50)
    assert [answer["id"] for answer in answers] == list(range(50))
    assert {answer["learned"] for answer in answers} == {400}
    worker.until(lambda: rig.committed() == 50)


def test_latest_skips_only_the_requests_from_before_the_first_start(any_rig):
    rig = any_rig
    rig.ask(requests([1]))
    rig.trained("topics.start=latest").stop()
    rig.ask(requests([2]))
    rig.start("topics.start=latest").ready()
    assert rig.answered_ids(1) == [2]


def test_one_topic_serves_as_both_through_filters(rig):
    filters = ["samples.labeled_when.status=solved", "samples.unlabeled_when.status=new"]
    rig.teach([SPAM | {"status": "solved"}, HAM | {"status": "solved"}, {"status": "open", "text": "hm"}])
    worker = rig.start(f"topics.unlabeled={rig.labeled}", *filters).ready()
    rig.teach([{"id": 1, "status": "new", "text": "cash"}])
    assert [(answer["id"], answer["label"]) for answer in rig.answers(1)] == [(1, "spam")]
    worker.reaches("skipped_records_total", 2, topic="labeled")
    worker.reaches("skipped_records_total", 3, topic="unlabeled")
    worker.reaches("predictions_total", 1)
    assert worker.metric("prediction_confidence_count") == 1
    assert not rig.cluster.read(rig.dead_letters)


def test_in_one_topic_without_filters_a_record_with_no_label_is_no_fault(rig):
    worker = rig.trained(f"topics.unlabeled={rig.labeled}")
    rig.teach(requests([1]))
    assert rig.answers(3)[2]["id"] == 1
    worker.reaches("skipped_records_total", 1, topic="labeled")
    assert not rig.cluster.read(rig.dead_letters)


def test_msgpack_samples_get_json_answers(rig):
    rig.teach([msgpack.packb(SPAM), msgpack.packb(HAM)])
    rig.ask([msgpack.packb({"text": "cash"})])
    rig.start("samples.format=msgpack").ready()
    assert rig.answers(1)[0]["label"] == "spam"


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_every_codec_gives_the_same_result(rig, codec):
    producer = rig.cluster.producer(compression_type=codec, linger_ms=50)
    for value in encoded([SPAM, HAM] * 50):
        producer.send(rig.labeled, value)
    for value in encoded(requests(range(100))):
        producer.send(rig.unlabeled, value)
    producer.flush()
    rig.start().ready()
    assert {(answer["label"], answer["learned"]) for answer in rig.answers(100)} == {("spam", 100)}


def test_the_endpoints_show_health_and_the_flow(rig):
    worker = rig.trained()
    rig.teach([SPAM | {"_key": 1}, HAM | {"_key": 1}, {"_key": 2, "_weight": 0}])
    worker.reaches("keyed_samples_total", 1, outcome="unknown")
    rig.ask([{"text": "cash zebra"}, {"text": "cash"}])
    worker.reaches("request_latency_seconds_count", 2)
    worker.reaches("prediction_confidence_count", 2)
    worker.reaches("assigned_partitions", 2, topic="unlabeled")
    worker.until(lambda: worker.metric("model_keys"))
    assert (worker.get("/healthz"), worker.get("/readyz")) == ((200, "ok\n"), (200, "ok\n"))
    assert worker.get("/other")[0] == 404
    families = text_string_to_metric_families(worker.get("/metrics")[1])
    page = {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}
    assert page["streamnb_predicted_classes_total", "spam"] == 2
    assert page["streamnb_ready",] == 1
    assert page["streamnb_model_classes",] == 2
    assert 0 < page["streamnb_request_unknown_tokens_total",] < page["streamnb_request_tokens_total",]


def test_no_kernel_compiles_or_loads_once_it_is_ready(rig):
    worker = rig.start("predictions.explain=2").ready()
    with event.install_recorder("numba:compiler_lock") as compiler:
        rig.teach([SPAM | {"_key": 1, "size": 3}, HAM, b"bad", None], key=b"k")
        rig.ask([*requests([1, "two"]), b"bad", None], key=b"k", headers=[("traceparent", b"1")])
        rig.ask(requests([3]))
        worker.reaches("predictions_total", 4)
        worker.stop()
    assert not compiler.buffer


def test_snapshots_are_taken_while_running(rig):
    worker = rig.trained("snapshots.every=100ms")
    worker.until(lambda: worker.metric("snapshots_total", store="disk"))
    assert worker.metric("snapshot_bytes", store="disk") > 0


def test_a_busy_metrics_port_is_named(rig):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        error = rig.start(f"metrics.listen=127.0.0.1:{taken.getsockname()[1]}").failure()
    assert isinstance(error, StreamnbError)
    assert "metrics.listen" in str(error)


@pytest.mark.parametrize(
    "tables",
    [
        {"topics": {"predictions": "unlabeled-samples"}},
        {"topics": {"dead_letters": "labeled-samples"}},
        {"topics": {"labeled": "two words"}},
        {"topics": {"dead_letters": ""}},
        {"metrics": {"listen": "9464"}},
        {"metrics": {"listen": "127.0.0.1:99999"}},
    ],
)
def test_settings_that_cannot_work_are_refused(tables):
    ((section, table),) = tables.items()
    with pytest.raises(SettingsError, match=f"{section}.{next(iter(table))}"):
        settings_from(tables)


def test_finished_batches_are_freed_without_the_collector(rig):
    def batches():
        return sum(type(found) is InputBatch for found in gc.get_objects())

    rig.trained()
    gc.collect()
    gc.disable()
    try:
        for number in range(30):
            rig.teach([SPAM, b"{"])
            rig.ask(requests([number]))
            rig.answers(number + 1)
        assert batches() < 10
    finally:
        gc.enable()
