import csv
import io
import json
from pathlib import Path

import pytest


def predict(streamnb, *arguments):
    return [json.loads(line) for line in streamnb("predict", *arguments).stdout.splitlines()]


def predict_csv(streamnb, *arguments):
    return list(csv.DictReader(io.StringIO(streamnb("predict", "--csv", *arguments).stdout_bytes.decode("utf-8-sig"))))


def test_a_model_from_fasttexts_format_answers_bare_lines(streamnb):
    Path("old.txt").write_text("__label__food Bäckerei Süd\n__label__rent Miete März\n", "cp1252")
    Path("new.txt").write_text("Miete, Mai\nBäckerei, Nord\n", "utf-16")
    streamnb("train", "old.txt", "--encoding", "cp1252", "--model", "m.snb")
    answers = predict(streamnb, "new.txt", "--encoding", "utf-16", "--model", "m.snb")
    assert [answer["label"] for answer in answers] == ["rent", "food"]


def test_a_bad_row_keeps_its_place_among_the_answers(streamnb, model):
    Path("new.csv").write_text("ID,Text\n7,refund invoice\n8,too,many\n9,crash error\n10,quote demo\n")
    answers = predict(streamnb, "new.csv", "--model", model)
    assert [(answer.get("id"), answer["label"], answer.get("reason")) for answer in answers] == [
        (7, "billing", None),
        (None, None, "invalid"),
        (9, "bug", None),
        (10, "sales", None),
    ]
    notes = streamnb("predict", "new.csv", "--model", model).stderr
    assert "line 3: the table has 2 columns" in notes
    assert "lacks the model's 'seats', 'paid'" in notes


def test_the_saved_settings_hold_unless_overridden(streamnb, save, tickets):
    file = save("tickets.jsonl", [{"ticket": row} for row in tickets])
    streamnb("train", file, "--model", "m.snb", "--set", "samples.root=ticket", "--set", "predictions.top=1")
    assert len(predict(streamnb, file, "--model", "m.snb")[0]["probabilities"]) == 1
    assert len(predict(streamnb, file, "--model", "m.snb", "--set", "predictions.top=2")[0]["probabilities"]) == 2
    refusal = streamnb("predict", file, "--model", "m.snb", "--set", "model.scoring=textbook", status=1)
    assert "model.scoring" in refusal.stderr


@pytest.mark.parametrize("name", ["text", "TEXT"])
def test_an_ignored_column_is_no_evidence(streamnb, save, model, name):
    file = save("new.csv", [{"text": "refund invoice"}])
    assert predict(streamnb, file, "--model", model, "--ignore", name)[0]["reason"] == "no_evidence"


@pytest.mark.parametrize(
    ("row", "options"), [("crash error", []), ("sales\tcrash error", []), ("sales\tcrash error", ["--label", "first"])]
)
def test_a_table_without_a_header_may_have_its_label_or_not(streamnb, tickets, row, options):
    Path("old.tsv").write_text("".join(f"{each['label']}\t{each['text']}\n" for each in tickets))
    Path("new.tsv").write_text(row)
    streamnb("train", "old.tsv", "--no-header", "--label", "first", "--model", "m.snb")
    assert predict(streamnb, "new.tsv", "--no-header", "--model", "m.snb", *options)[0]["label"] == "bug"


def test_csv_holds_what_json_does(streamnb, model):
    arguments = "tickets.jsonl", "--model", model, "--set", "predictions.echo=text"
    pairs = zip(predict(streamnb, *arguments), predict_csv(streamnb, *arguments), strict=True)
    for line, (answer, row) in enumerate(pairs, 1):
        assert (int(row["line"]), int(row["id"]), row["text"]) == (line, answer["id"], answer["text"])
        assert (row["label"], float(row["confidence"])) == (answer["label"], answer["confidence"])
        assert float(row["probability_3"]) == answer["probabilities"][row["class_3"]]


def test_csv_holds_no_formula(streamnb, save, model):
    ids = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "a;=1", "-1", "t-7"]
    rows = predict_csv(streamnb, save("new.jsonl", [{"id": id, "text": "crash"} for id in ids]), "--model", model)
    assert [row["id"] for row in rows] == ["'=1+1", "'+A1", "'-2+3", "'@SUM(A1)", "' =1", "\\t=1", "a;'=1", "-1", "t-7"]


def test_an_empty_file_has_no_answers(streamnb, save, model):
    assert predict(streamnb, save("empty.jsonl", []), "--model", model) == []
