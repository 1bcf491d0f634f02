import json

import pytest
from kafka import errors
from prometheus_client.parser import text_string_to_metric_families

from streamnb.worker.monitoring import collectors
from tests.worker.rig import HAM, SPAM, encoded, notes, requests

BAD = [
    (b"not json", "malformed"),
    (b"", "malformed"),
    (b"[1]", "not_an_object"),
    (b'{"label": "spam", "text": "\xff"}', "malformed"),
    (b'{"text": "no label"}', "no_label"),
    (b'{"id": 1, "label": "spam"}', "no_fields"),
    (b'{"label": "spam", "height": "tall"}', "wrong_type"),
    (b'{"label": "spam", "text": "a"}{"label": "spam", "text": "b"}', "malformed"),
    (b'{"label": "spam", ', "malformed"),
    (b'"text": "the other half"}', "malformed"),
    (b"\0\0\0\0\1\2avro", "malformed"),
    (b'{"label": "spam", "a": ' + b'{"a": ' * 40 + b"1" + b"}" * 41, "too_deep"),
    (*encoded([SPAM | {f"f{number}": 1 for number in range(1001)}]), "too_many_fields"),
    (*encoded([SPAM | {"text": "x" * 30_000}]), "too_large"),
    (*encoded([SPAM | {"label": "third"}]), "too_many_classes"),
]


def test_bad_labels_go_whole_to_the_dead_letters_and_their_neighbours_are_learned(any_rig):
    rig = any_rig
    worker = rig.trained("samples.fields.height=number", "samples.max_size=20KB", "model.max_classes=2")
    framed = b"\0\0\0\0\7" + json.dumps(HAM).encode()
    rig.teach([one for value, _ in BAD for one in (value, framed)], key=b"k", headers=[("from", b"crm")])
    letters = sorted(rig.letters(len(BAD)), key=lambda letter: int(notes(letter)["offset"]))
    assert [(letter.value, notes(letter)["reason"]) for letter in letters] == BAD
    assert {(letter.key, letter.headers[0]) for letter in letters} == {(b"k", ("from", b"crm"))}
    places = [(note["topic"], note["partition"], int(note["offset"])) for note in map(notes, letters)]
    assert places == [(rig.labeled, "0", 2 + 2 * index) for index in range(len(BAD))]
    messages = " ".join(notes(letter)["message"] for letter in letters)
    for name in ("Schema Registry", "max_depth", "max_fields", "max_size", "max_classes"):
        assert name in messages
    worker.reaches("model_samples", 2 + len(BAD))
    assert worker.metric("bad_records_total", topic="labeled", reason="no_label") == 1


@pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])
def test_a_bad_request_gets_an_invalid_answer_and_a_dead_letter(rig, delivery):
    rig.trained(f"kafka.delivery={delivery}")
    rig.ask([*requests([1]), b"{broken", *requests([2])])
    assert [(one["label"], one.get("reason")) for one in rig.answers(3)] == [
        ("spam", None),
        (None, "invalid"),
        ("spam", None),
    ]
    (letter,) = rig.letters(1)
    assert (letter.value, notes(letter)["topic"], notes(letter)["offset"]) == (b"{broken", rig.unlabeled, "1")


def test_each_replica_writes_a_bad_labels_dead_letter_with_the_same_coordinates(rig):
    rig.teach([b"bad"], partition=1)
    for state in "ab":
        rig.start(state=state).ready()
    first, second = rig.letters(2)
    assert notes(first) == notes(second)
    assert (notes(first)["partition"], notes(first)["offset"]) == ("1", "0")


def test_a_dead_letter_that_is_too_large_is_its_coordinates_alone(any_rig):
    rig = any_rig
    rig.cluster.new_topic(name=rig.dead_letters, max_message_bytes=2000)
    rig.teach([b"x" * 3000, b"small"], key=b"k", headers=[("from", b"crm")])
    rig.start().ready()
    large, small = rig.letters(2)
    assert (large.key, large.value, notes(large)["offset"], notes(large)["omitted"]) == (None, None, "0", "true")
    assert (small.key, small.value) == (b"k", b"small")


def test_nothing_moves_past_a_dead_letter_that_is_not_written(rig, broker):
    worker = rig.trained("snapshots.every=50ms")
    with broker.refuse_writes(rig.dead_letters) as refused:
        rig.teach([b"bad label"])
        rig.ask([b"bad request"])
        rig.answers(1)
        worker.until(lambda: refused.hits > 10)
        worker.stop()
        assert rig.committed() == 0
    rig.start().ready()
    assert {letter.value for letter in rig.letters(2)} == {b"bad label", b"bad request"}


def test_a_dead_letter_topic_that_refuses_for_good_stops_the_worker(rig, broker):
    worker = rig.trained()
    with broker.refuse_writes(rig.dead_letters, error=errors.TopicAuthorizationFailedError):
        rig.teach([b"bad label"])
        assert rig.dead_letters in str(worker.failure())
    rig.start().ready()
    assert [letter.value for letter in rig.letters(1)] == [b"bad label"]


def test_an_answer_too_large_for_its_topic_is_replaced_and_stops_nothing(rig):
    rig.cluster.new_topic(name=rig.predictions, max_message_bytes=2000)
    rig.trained()
    rig.ask([None], key=b"tombstone")
    rig.ask(requests([1, "x" * 3000, 3]))
    assert [(one["_ref"], one["label"]) for one in rig.answers(3)] == [("0:1", "spam"), ("0:2", None), ("0:3", "spam")]
    (note,) = map(notes, rig.letters(1))
    assert (note["reason"], note["offset"]) == ("answer_too_large", "2")


def test_a_batch_that_decompresses_past_the_limit_is_refused_by_name(rig):
    producer = rig.cluster.producer(compression_type="gzip", linger_ms=10_000, batch_size=2**20)
    for value in encoded([SPAM | {"text": "a " * 20_000}] * 3):
        producer.send(rig.labeled, value, partition=0)
    producer.flush()
    worker = rig.trained("kafka.max_batch_size=64KB")
    (note,) = map(notes, rig.letters(1))
    assert (note["reason"], note["offset"]) == ("unreadable_batch", "0")
    assert "offset 2" in note["message"]
    assert "kafka.max_batch_size" in note["message"]
    assert worker.metric("model_samples") == 2


def test_requests_in_a_batch_past_the_limit_are_told_the_cause_and_are_all_counted(any_rig):
    rig = any_rig
    producer = rig.cluster.producer(compression_type="gzip", linger_ms=10_000, batch_size=2**20)
    for value in encoded([{"text": "a " * 100}] * 1000):
        producer.send(rig.unlabeled, value, partition=0)
    producer.flush()
    worker = rig.trained("kafka.max_batch_size=64KB")
    (answer,) = rig.answers(1)
    assert "1,000 records from here to offset 999" in answer["error"]
    assert "kafka.max_batch_size" in answer["error"]
    worker.reaches("bad_records_total", 1000, topic="unlabeled", reason="unreadable_batch")


def test_an_extreme_value_does_not_ruin_its_field(rig):
    rig.teach([{"label": "low", "x": number % 5} for number in range(50)])
    rig.teach([{"label": "high", "x": 100 + number % 5} for number in range(50)])
    rig.teach([{"label": "low", "x": 1e300}])
    rig.ask([{"x": 2}, {"x": 102}])
    rig.start().ready()
    assert [answer["label"] for answer in rig.answers(2)] == ["low", "high"]


def test_a_flood_of_new_words_and_fields_is_evicted_and_a_real_field_is_still_learned(rig):
    junk = [
        {"label": "ab"[row % 2], f"f{row}": 1, "text": " ".join(f"w{row}x{word}" for word in range(40))}
        for row in range(600)
    ]
    rig.teach(junk)
    rig.teach([{"label": "a", "plan": "free"}, {"label": "b", "plan": "paid"}] * 50)
    rig.ask([{"plan": "free"}, {"plan": "paid"}])
    worker = rig.start("model.max_memory=1MB").ready()
    assert [answer["label"] for answer in rig.answers(2)] == ["a", "b"]
    assert worker.metric("evicted_tokens_total") > 0
    worker.until(lambda: worker.metric("model_classes"))
    assert worker.metric("model_bytes") <= worker.metric("model_limit_bytes") == 2**20


def test_labels_stay_text_in_metrics_and_their_series_are_capped(rig, monkeypatch):
    monkeypatch.setattr(collectors, "MAX_CLASSES", 3)
    odd = 'a"b\\c\n<script>\x1b[2J\0'
    rig.teach([{"label": name, "text": f"word{index}"} for index, name in enumerate([odd, *"pqrs"])] * 5)
    worker = rig.start().ready()
    rig.ask([{"text": f"word{index}"} for index in range(5)])
    worker.reaches("prediction_confidence_count", 5)
    families = text_string_to_metric_families(worker.get("/metrics")[1])
    (mix,) = (family for family in families if family.name == "streamnb_predicted_classes")
    assert {one.labels["class"]: one.value for one in mix.samples} == {
        'a"b\\c\\n<script>\\x1b[2J\\x00': 1,
        "p": 1,
        "q": 1,
        "(other)": 2,
    }
