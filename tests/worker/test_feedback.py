import json
import time

import msgpack
import pytest

from streamnb.settings import settings_from
from streamnb.transport import Writer
from streamnb.worker.feedback import feedback
from tests.relabeling import late_label
from tests.worker.rig import HAM, SPAM, encoded, notes


def with_feedback(rig, *settings):
    topic = rig.cluster.new_topic(2)
    worker = rig.start(f"topics.feedback={topic}", *settings).ready()
    return worker, lambda verdicts: rig.cluster.send(topic, encoded(verdicts), partition=0)


def test_feedback_teaches_the_request_and_later_feedback_corrects_and_retracts_it(any_rig):
    rig = any_rig
    rig.teach([SPAM, HAM])
    worker, judge = with_feedback(rig)
    rig.ask([{"id": "t-1", "text": "refund invoice"}], partition=1)
    ref = rig.answers(1)[0]["_ref"]

    def answer_after(verdict, outcome, count):
        judge([{"_ref": ref} | verdict])
        worker.reaches("keyed_samples_total", 1, outcome=outcome)
        rig.ask([{"text": "refund invoice"}], partition=1)
        return rig.answers(count)[-1]

    assert answer_after({"id": "t-1", "label": "billing"}, "new", 2)["label"] == "billing"
    assert answer_after({"label": "sales"}, "replaced", 3)["label"] == "sales"
    assert answer_after({"_weight": 0}, "retracted", 4)["label"] in ("spam", "ham")
    written = [record for record in rig.cluster.read(rig.labeled) if record.key == ref.encode()]
    assert len(written) == 3
    assert json.loads(written[0].value).items() >= {"id": "t-1", "text": "refund invoice", "_key": ref}.items()


def test_feedback_that_cannot_be_used_is_a_dead_letter_that_says_why(rig, broker):
    rig.ask([{"id": number, "text": "a"} for number in range(4)] + [b"broken"])
    rig.ask([{"text": "a"}] * 3, partition=1, key=b"compacted")
    broker.trim(rig.unlabeled, 2)
    worker, judge = with_feedback(rig)
    cases = [
        ({"_ref": "0:1", "label": "a"}, "request_gone"),
        ({"_ref": "0:99", "label": "a"}, "request_gone"),
        ({"_ref": "7:0", "label": "a"}, "request_gone"),
        ({"_ref": "0:2", "id": 3, "label": "a"}, "wrong_id"),
        ({"_ref": "0:4", "label": "a"}, "bad_request"),
        ({"_ref": "0:2"}, "no_label"),
        ({"_ref": "2", "label": "a"}, "no_ref"),
        ([], "malformed"),
        (b"{", "malformed"),
    ]
    judge([*(verdict for verdict, _ in cases), {"_ref": "0:3", "id": "3", "label": "a"}])
    assert [notes(letter)["reason"] for letter in rig.letters(len(cases))] == [reason for _, reason in cases]
    worker.reaches("model_samples", 1)


def test_many_scattered_late_labels_are_each_learned_once_across_a_restart(rig):
    for partition in (0, 1):
        rig.ask([{"text": f"word{row} " + "pad " * 100} for row in range(1000)], partition)
    refs = [f"{row % 2}:{row * 37 % 1000}" for row in range(600)]
    topic = rig.cluster.new_topic()
    for half, total in ((refs[:300], 300), (refs[300:], 600)):
        rig.cluster.send(topic, encoded({"_ref": ref, "label": ref[0]} for ref in half))
        worker = rig.start(f"topics.feedback={topic}").ready()
        worker.reaches("model_samples", total)
        worker.stop()
    samples = [json.loads(record.value) for record in rig.cluster.read(rig.labeled)]
    assert sorted(sample["_key"] for sample in samples) == sorted(refs)
    assert all(sample["text"].startswith(f"word{sample['_key'][2:]} ") for sample in samples)


def test_a_late_label_fits_the_envelope_filter_and_format(rig):
    settings = ["samples.format=msgpack", "samples.root=payload.after", "samples.label=team.name"]
    rig.ask([msgpack.packb({"op": "c", "payload": {"after": {"text": "refund", "team": None}}})])
    worker, judge = with_feedback(rig, *settings, 'samples.labeled_when={"$.op" = ["u", "r"]}')
    judge([{"_ref": "0:0", "label": "billing"}])
    worker.reaches("keyed_samples_total", 1, outcome="new")
    assert worker.metric("model_samples") == 1


@pytest.mark.parametrize(
    ("settings", "request_", "sample"),
    [
        ({}, {"label": "old", "_weight": 9}, {"label": "new", "_weight": 1, "_key": "0:5", "_time": 7}),
        ({"key": "ticket"}, {"ticket": 3, "_time": 2}, {"ticket": 3, "_time": 7, "label": "new", "_weight": 1}),
        (
            {"root": "a.b", "label": "$.meta.team"},
            {"a.b": {"x": 1}, "meta": {"team": "old"}},
            {"a.b": {"x": 1, "_weight": 1, "_key": "0:5", "_time": 7}, "meta": {"team": "new"}},
        ),
        (
            {"label": "tags.0.name", "key": "head.Ticket"},
            {"tags": [{"name": "old"}], "head": [{"name": "Ticket", "value": 3}]},
            {"tags": [{"name": "new"}], "head": [{"name": "Ticket", "value": 3}], "_weight": 1, "_time": 7},
        ),
        ({"root": "a"}, {"a": '{"x": 1}'}, {"a": {"x": 1, "label": "new", "_weight": 1, "_key": "0:5", "_time": 7}}),
    ],
)
def test_relabeling(settings, request_, sample):
    assert json.loads(late_label(settings_from({"samples": settings}), *encoded([request_]), "new", "0:5", 7)) == sample


def test_a_late_label_is_as_late_as_its_feedback(any_rig):
    rig = any_rig
    now = time.time()
    rig.ask([{"ticket": 7, "text": "refund", "updated": now - 600}])
    rig.teach([SPAM, HAM, {"ticket": 7, "text": "refund", "updated": now - 60, "label": "bug"}])
    worker, judge = with_feedback(rig, "samples.key=ticket", "samples.time=updated")
    judge([{"_ref": "0:0", "label": "billing"}])
    worker.reaches("keyed_samples_total", 1, outcome="replaced")


def test_late_labels_for_large_requests_are_written_a_few_at_a_time(rig, monkeypatch):
    monkeypatch.setattr(feedback, "MAX_BYTES", 20_000)
    sizes = []
    send_all = Writer.send_all

    def measured(writer, sends):
        sizes.extend(int(send.messages.sizes().sum()) for send in sends if send.topic == rig.labeled)
        return send_all(writer, sends)

    monkeypatch.setattr(Writer, "send_all", measured)
    rig.ask([{"text": "long " * 2000}] * 30)
    worker, judge = with_feedback(rig)
    judge([{"_ref": f"0:{offset}", "label": "a"} for offset in range(30)])
    worker.reaches("keyed_samples_total", 30, outcome="new")
    assert 0 < max(sizes) < 32_000
