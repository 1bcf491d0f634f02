import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamnb import BadSample, Classifier
from streamnb.errors import SettingsError, SnapshotError, StreamnbError
from tests.internals import model_of
from tests.model.support import learned, statistics_of, table, tickets

SAMPLES = [sample | {"x": None, "plan": None} if n % 9 == 0 else sample for n, sample in enumerate(tickets(200))]


@pytest.mark.parametrize(
    "frame", [pd.DataFrame, lambda rows: pd.DataFrame(rows).convert_dtypes(), pl.DataFrame, iter, tuple]
)
def test_frames_and_iterables_teach_as_dicts_do(frame):
    assert table(learned(frame(SAMPLES)), frame(SAMPLES)) == pytest.approx(table(learned(SAMPLES), SAMPLES))


def test_values_of_other_libraries():
    moment = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
    odd = {
        "label": np.int64(1),
        "a": np.float32(0.5),
        "b": np.arange(2),
        "c": Decimal("1.5"),
        "d": np.str_("x"),
        "e": pd.Timestamp(moment),
        "f": pd.NaT,
    }
    plain = {"label": 1, "a": 0.5, "b": [0, 1], "c": 1.5, "d": "x", "e": "2026-01-01T00:00Z"}
    assert statistics_of(learned(odd)) == statistics_of(learned(plain))


def test_what_is_no_sample():
    with pytest.raises(BadSample, match="dicts such as"):
        Classifier().learn("win cash")
    with pytest.raises(BadSample, match="'x' holds a value of type object"):
        Classifier().learn({"label": "a", "x": object()})


def test_a_misspelt_keyword():
    with pytest.raises(SettingsError, match=r"did you mean model\.scoring"):
        Classifier(scorring="auto")


def test_a_longer_ignore_drops_those_fields(tmp_path):
    learned(SAMPLES, scoring="textbook").save(tmp_path / "model")
    loaded = Classifier.load(tmp_path / "model", ignore=["plan", "y"])
    assert statistics_of(loaded) == pytest.approx(
        statistics_of(learned(SAMPLES, scoring="textbook", ignore=["plan", "y"]))
    )


@pytest.mark.parametrize("change", [{"ignore": []}, {"scoring": "textbook"}, {"fields": {"x": "category"}}])
def test_settings_that_would_have_learned_otherwise_are_refused(change, tmp_path):
    learned(SAMPLES, ignore=["y"]).save(tmp_path / "model")
    with pytest.raises(SnapshotError, match=rf"\.{next(iter(change))} was"):
        Classifier.load(tmp_path / "model", **change)


def test_unlike_models_do_not_merge():
    with pytest.raises(StreamnbError, match=r"model\.scoring"):
        learned(SAMPLES).merge(learned(SAMPLES, scoring="textbook"))


def test_a_saved_model_holds_no_samples_and_no_secret(tmp_path):
    model = learned(SAMPLES, registry_auth="user:hunter2")
    assert "samples" not in model_of(model).state(keep_samples=False)["learned"]
    model.save(tmp_path / "model", keep_samples=True)
    assert b"hunter2" not in (tmp_path / "model").read_bytes()


def test_a_large_input_is_read_in_parts(monkeypatch):
    monkeypatch.setattr("streamnb.classifier.BATCH_BYTES", 2000)
    model = Classifier(scoring="textbook")
    assert list(model.learn([*SAMPLES, {"label": "nothing else"}], skip_bad=True)) == [len(SAMPLES)]
    monkeypatch.undo()
    assert statistics_of(model) == pytest.approx(statistics_of(learned(SAMPLES, scoring="textbook")))
