"""Records whose key and headers matter: plain text, binary CloudEvents and compacted topics."""

import json

from streamnb.admin.check import check
from streamnb.settings import load_settings
from tests.worker.rig import encoded, notes
from tests.worker.test_feedback import with_feedback


def test_plain_text_labelled_by_its_key_and_corrected_later(rig):
    rig.teach([b"win cash now"], key=b"spam")
    rig.teach([b"lunch at noon", b"\xff"], key=b"ham")
    rig.teach([b"no key"])
    worker, judge = with_feedback(rig, "samples.format=text", "samples.label=$key", "samples.id=$headers.id")
    rig.ask([b"free cash", b"refund", b"\xff"], headers=[("id", b"old"), ("id", b"t-1")])
    assert [(answer["id"], answer["label"]) for answer in rig.answers(3)[::2]] == [("t-1", "spam"), ("t-1", None)]
    assert sorted(notes(letter)["reason"] for letter in rig.letters(3)) == ["malformed", "malformed", "no_label"]
    judge([{"_ref": "0:1", "id": "t-1", "label": "billing"}])
    worker.reaches("model_samples", 3)
    rig.ask([b"refund"])
    assert rig.answers(4)[-1]["label"] == "billing"


def test_headers_filter_and_are_evidence_only_when_named(rig):
    def event(kind, source):
        return {"headers": [("ce_type", kind), ("ce_source", source), ("secret", b"s")]}

    rig.teach([{"label": "spam"}], **event(b"moderated", b"forum"))
    rig.teach([{"label": "ham"}], **event(b"moderated", b"shop"))
    rig.teach([{"label": "other"}, b"<xml/>"], **event(b"edited", b"shop"))
    chosen = ['samples.labeled_when={"$headers.ce_type" = "moderated"}', "predictions.echo=$headers.ce_source"]
    chosen.append('samples.fields={"$headers.ce_source" = "category"}')
    worker = rig.start(*chosen).ready()
    worker.reaches("model_fields", 1)
    assert worker.metric("skipped_records_total", topic="labeled") == 2
    rig.ask([{}, {"$headers": {"ce_source": "shop"}}], **event(b"created", b"forum"))
    plain, forged = rig.answers(2)
    assert (plain["label"], forged["$headers.ce_source"]) == ("spam", "forum")
    report = check(load_settings(None, rig.overrides(*chosen), {}))
    assert report.fields["labeled"]["$headers.ce_source"].example == "forum"


def test_a_tombstone_retracts_its_key_and_a_late_label_keeps_it(any_rig):
    rig = any_rig
    binary = b"\0\0\0\0\0\0\0\xff"
    for key, label in ((binary, "a"), (b"2", "b"), (b"3", "c")):
        rig.teach([{"label": label, "text": label}], key=key)
    rig.teach([None], key=b"3")
    rig.teach([None], key=b"unknown")
    worker, judge = with_feedback(rig, "samples.key=$key")
    worker.reaches("keyed_samples_total", 1, outcome="retracted")
    worker.reaches("model_classes", 2)
    rig.ask([None, *encoded([{"text": "a"}])], key=binary)
    judge([{"_ref": rig.answers(1)[0]["_ref"], "label": "d"}])
    worker.reaches("keyed_samples_total", 1, outcome="replaced")
    assert json.loads(rig.cluster.read(rig.predictions)[0].value)["label"] == "a"
    assert rig.cluster.read(rig.dead_letters) == []
