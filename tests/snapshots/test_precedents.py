"""A model of 0.1.0 goes on reading its own fields as it did, and reads others as a new model does."""

import json
import zipfile
from pathlib import Path

import pytest

from streamnb import Classifier
from streamnb.errors import StreamnbError
from tests.snapshots.record_fields import samples


@pytest.fixture
def old(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("fields-0.1.0.zip")) as archive:
        archive.extractall(tmp_path)
    return Classifier.load(tmp_path / "model.snb")


def fields_of(model):
    return {field.name for field in model.describe().fields}


def test_it_answers_as_it_did_and_still_does_once_saved_again(old, tmp_path):
    old.save(tmp_path / "again.snb")
    expected = json.loads((tmp_path / "answers.json").read_text())
    for model in (old, Classifier.load(tmp_path / "again.snb")):
        for answer, probabilities in zip(model.predict(list(samples(20, seed=2))), expected, strict=True):
            assert answer.probabilities == pytest.approx(probabilities, abs=1e-5)


def test_new_samples_join_its_fields_and_classes(old):
    before = fields_of(old)
    old.learn([sample | {"label": True, "notes": [{"at": "2026-01-05"}]} for sample in samples(5, seed=3)])
    assert fields_of(old) - before == {"notes.at.hour", "notes.at.weekday"}
    assert sorted(old.classes) == ["False", "True"]


def test_it_merges_only_with_a_model_that_reads_alike(old):
    new = Classifier()
    new.learn({"label": True, "text": "hello"})
    assert sorted(new.merge(old).classes) == ["False", "true"]
    assert fields_of(new) == fields_of(old) | {"text"}
    other = Classifier()
    other.learn(list(samples(5, seed=3)))
    with pytest.raises(StreamnbError, match=r"read the field 'comments\.body' in different ways"):
        new.merge(other)
