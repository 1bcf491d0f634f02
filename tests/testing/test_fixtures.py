import re
from pathlib import Path

import pytest

from streamnb.errors import StreamnbError
from streamnb.testing.fixtures import streamnb_worker

__all__ = ["streamnb_worker"]

SAMPLES = [{"label": "spam", "text": "win cash"}, {"label": "ham", "text": "lunch at noon"}]


def test_the_documented_example_passes(streamnb_worker, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "testing.md").read_text()
    (example,) = [code for code in re.findall(r"```python\n(.*?)```", page, re.S) if "def test_routing" in code]
    monkeypatch.chdir(tmp_path)
    Path("streamnb.toml").write_text('[kafka]\nbootstrap = "production.invalid:9092"\n')
    exec(example, names := {})
    names["test_routing"](streamnb_worker)
    assert [path.name for path in tmp_path.iterdir()] == ["streamnb.toml"]


def test_filters_formats_and_bad_requests_behave_as_in_production(streamnb_worker):
    worker = streamnb_worker(None, "samples.format=msgpack", "samples.unlabeled_when.status=new")
    assert worker.predict([{"text": "cash", "status": "new"}])[0]["reason"] == "untrained"
    worker.learn(SAMPLES)
    old, new, bad = worker.predict([{"text": "cash", "status": "old"}, {"text": "cash", "status": "new"}, b"\xc1"])
    assert (old, new["label"], bad["reason"]) == (None, "spam", "invalid")
    assert [letter.value for letter in worker.dead_letters()] == [b"\xc1"]


def test_a_worker_that_stops_fails_the_test_with_its_message(streamnb_worker):
    with pytest.raises(StreamnbError, match=r"absent\.snb"):
        streamnb_worker(None, "snapshots.seed=absent.snb")
