import json
from collections import Counter

import pytest

from streamnb.snapshots import Snapshot, read_snapshot, write_snapshot
from streamnb.snapshots.progress import Lineage, Progress


def test_inspect_tells_classes_fields_and_tokens(streamnb, model, tickets):
    facts = json.loads(streamnb("inspect", model, "--json", "--tokens", "4").stdout)
    assert facts["classes"] == Counter(row["label"] for row in tickets)
    assert {field["name"] for field in facts["fields"] if field["worth"] > 0.1} == {"seats", "text"}
    assert {each["token"] for each in facts["telling"]["bug"]} == {"crash", "error", "freeze", "login"}
    assert facts["progress"] is None
    assert "text=crash" in streamnb("inspect", model).stdout


def test_inspect_shows_the_offsets_of_a_snapshot(streamnb, model):
    progress = Progress(Lineage(1, "cluster-a", "topic-b", "teaching"), first={0: 17}, next={0: 517})
    write_snapshot("worker.snb", Snapshot(read_snapshot(model).state, progress))
    shown = streamnb("inspect", "worker.snb").stdout
    assert "cluster-a" in shown
    assert shown.split()[-3:] == ["0", "17", "517"]


def test_names_stay_text_in_the_terminal(streamnb, save, tickets):
    rows = [{"label": f"[red]{row['label']}\x1b[2J", "\x07text": row["text"]} for row in tickets]
    streamnb("train", save("rows.jsonl", rows), "--model", "m.snb")
    for shown in (streamnb("inspect", "m.snb").stdout, streamnb("evaluate", "rows.jsonl").stdout):
        assert "[red]bug\\x1b[2J" in shown
        assert shown.replace("\n", "").isprintable()


def test_a_file_that_is_no_model_is_named(streamnb, save, tickets):
    assert "tickets.csv" in streamnb("inspect", save("tickets.csv", tickets), status=1).stderr


def test_merging_equals_learning_both(streamnb, save, tickets):
    def confidences(model):
        lines = streamnb("predict", "all.jsonl", "--model", model).stdout.splitlines()
        return [json.loads(line)["confidence"] for line in lines]

    for name, rows in {"one": tickets[:150], "two": tickets[150:], "all": tickets}.items():
        streamnb("train", save(f"{name}.jsonl", rows), "--model", f"{name}.snb", "--set", "model.scoring=textbook")
    assert "500 samples in 3 classes" in streamnb("merge", "one.snb", "two.snb", "--model", "both.snb").stdout
    assert confidences("both.snb") == pytest.approx(confidences("all.snb"), abs=2e-6)


def test_merge_refuses_what_would_mislead(streamnb, model):
    streamnb("train", "tickets.jsonl", "--model", "other.snb", "--set", "model.scoring=textbook")
    assert "model.scoring" in streamnb("merge", model, "other.snb", "--model", "out.snb", status=1).stderr
    assert "twice" in streamnb("merge", model, f"./{model}", "--model", "out.snb", status=1).stderr
