import gzip
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamnb.snapshots import load_model


def test_every_format_gives_the_model_that_json_lines_do(streamnb, save, tickets, model):
    Path("tickets.json").write_text(json.dumps(tickets))
    pq.write_table(pa.Table.from_pylist(tickets), "tickets.parquet")
    Path("tickets.csv.gz").write_bytes(gzip.compress(Path(save("tickets.csv", tickets)).read_bytes()))
    expected = streamnb("predict", "tickets.jsonl", "--model", model).stdout
    for file in ("tickets.json", "tickets.csv", "tickets.csv.gz", "tickets.parquet"):
        streamnb("train", file, "--model", "other.snb")
        assert streamnb("predict", file, "--model", "other.snb").stdout == expected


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
