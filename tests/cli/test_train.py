import gzip
import json
import tracemalloc
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamnb import Classifier
from streamnb.settings import load_settings
from streamnb.snapshots import load_model
from streamnb.snapshots.start import LabeledLog, new_start
from tests.model.support import accuracy, table


def test_every_format_gives_the_model_that_json_lines_do(streamnb, save, tickets, model):
    Path("tickets.json").write_text(json.dumps(tickets))
    pq.write_table(pa.Table.from_pylist(tickets), "tickets.parquet")
    Path("tickets.csv.gz").write_bytes(gzip.compress(Path(save("tickets.csv", tickets)).read_bytes()))
    pd.DataFrame(tickets).to_excel("tickets.xlsx", index=False, engine="openpyxl")
    expected = streamnb("predict", "tickets.jsonl", "--model", model).stdout
    for file in ("tickets.json", "tickets.csv", "tickets.csv.gz", "tickets.parquet", "tickets.xlsx"):
        streamnb("train", file, "--model", "other.snb")
        assert streamnb("predict", file, "--model", "other.snb").stdout == expected


def test_a_folder_partitioned_by_label_gives_the_same_model(streamnb, tickets, model):
    pq.write_to_dataset(pa.Table.from_pylist(tickets), "parts", partition_cols=["label", "paid"])
    streamnb("train", "parts", "--model", "other.snb")
    assert table(Classifier.load("other.snb"), tickets) == pytest.approx(
        table(Classifier.load(model), tickets), abs=1e-6
    )


def test_later_files_follow_the_columns_of_the_first(streamnb, save, tickets):
    first = save("first.csv", [{"text": row["text"], "team": row["label"]} for row in tickets[:200]])
    second = save("second.csv", [{"TEAM": row["label"], "TEXT": row["text"]} for row in tickets[200:]])
    result = json.loads(streamnb("train", first, second, "--label", "last", "--model", "m.snb", "--json").stdout)
    assert (result["learned"], result["classes"], result["bad_rows"]) == (500, 3, 0)
    assert [field.name for field in load_model("m.snb").describe().fields] == ["text"]


def test_samples_are_saved_only_on_request(streamnb, save, tickets):
    file = save("keyed.jsonl", [row | {"_key": row["id"]} for row in tickets])
    streamnb("train", file, "--model", "bare.snb")
    streamnb("train", file, "--model", "full.snb", "--keep-samples")
    assert [load_model(name).gauges().keys for name in ("bare.snb", "full.snb")] == [0, 500]


@pytest.mark.parametrize(("target", "message"), [("tickets.csv", "also an input"), ("no/m.snb", "is missing")])
def test_a_bad_target_is_refused_before_the_work(streamnb, save, tickets, target, message):
    before = Path(save("tickets.csv", tickets)).read_bytes()
    assert message in streamnb("train", "tickets.csv", "--model", target, status=1).stderr
    assert Path("tickets.csv").read_bytes() == before


def test_a_failure_leaves_the_old_model(streamnb, save, model):
    before = Path(model).read_bytes()
    unlabeled = save("unlabeled.jsonl", [{"text": "hello"}])
    assert "'text'" in streamnb("train", "tickets.jsonl", unlabeled, "--model", model, status=1).stderr
    assert Path(model).read_bytes() == before


def test_keys_that_are_left_out_are_spoken_of_here_and_by_a_worker_that_starts_from_them(streamnb, save, tickets):
    train = "train", save("keyed.jsonl", tickets), "--set=samples.key=id", "--model", "seed.snb"
    settings = load_settings(None, ["samples.key=id", "snapshots.seed=seed.snb"], {})
    log = LabeledLog("c", "t", {}, {}, None, None)
    assert "without its 500 keys" in streamnb(*train).stderr
    assert "--keep-samples" in new_start(log, settings).cautions()[0]
    assert "keys" not in streamnb(*train, "--keep-samples").stderr
    assert new_start(log, settings).cautions() == []


@pytest.mark.parametrize("quote", ["", '"'])
@pytest.mark.parametrize("before", [0, 2000])
def test_a_huge_cell_is_a_bad_row_and_is_never_held(streamnb, tmp_path, quote, before):
    with (tmp_path / "huge.csv").open("w") as file:
        file.writelines(
            ["label,text\n", "a,one\n" * before, f"b,{quote}", *["word " * 2**18] * 48, f"{quote}\n", "b,two\n" * 5]
        )
    tracemalloc.start()
    result = json.loads(streamnb("train", "huge.csv", "--model", "huge.snb", "--json").stdout)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result["learned"], result["bad_rows"], result["first_bad_rows"][0]["line"]) == (before + 5, 1, before + 2)
    assert "samples.max_size" in result["first_bad_rows"][0]["cause"]
    assert peak < 50 * 2**20


def test_the_order_of_the_rows_does_not_matter(streamnb, save, tickets, monkeypatch):
    """They have no ids, repeat, drift and outnumber the pool."""
    monkeypatch.setattr("streamnb.model.learning.pool.POOL_ROWS", 600)
    rows = [row | {"id": None, "seats": round(row["seats"] or 9999)} for row in tickets * 3]
    rows += [row | {"label": "bug" if row["label"] == "sales" else "sales"} for row in rows[:700]]
    answers = []
    for ordered in (rows, rows[::-1], sorted(rows, key=lambda row: row["seats"])):
        streamnb("train", save("rows.jsonl", ordered), "--model", "m.snb")
        answers.append(table(Classifier.load("m.snb"), tickets))
    assert answers[1] == pytest.approx(answers[0], abs=1e-6)
    assert answers[2] == pytest.approx(answers[0], abs=1e-6)


def test_rows_that_tell_their_time_can_drift(streamnb, save, tickets):
    moved = [row | {"label": "bug" if row["label"] == "sales" else "sales"} for row in tickets]
    rows = [row | {"id": place, "at": 1.7e9 + place} for place, row in enumerate(tickets * 6 + moved * 3)]
    streamnb("train", save("rows.jsonl", rows[::-1]), "--model", "m.snb", "--set", "samples.time=at")
    assert accuracy(Classifier.load("m.snb"), moved) > 0.8
