"""A model of 0.1.0 keeps what it knew of the words that are now read differently."""

import io
import json
import zipfile
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from streamnb import Classifier
from streamnb.errors import Damaged
from streamnb.snapshots import format as snapshot_format
from streamnb.snapshots import migrations, read_snapshot
from tests.snapshots.record_words import TAGS, TOPICS, WORDS

MODELS = ["undeclared", "declared", "multinomial"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("words")
    with zipfile.ZipFile(Path(__file__).with_name("words-0.1.0.zip")) as archive:
        archive.extractall(folder)
    return folder


def recorded(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def state_of(model, path):
    model.save(path, keep_samples=True)
    return read_snapshot(path).state


def unchanged(path, monkeypatch):
    """The state in today's format, with its old words."""
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "respell", lambda model: None)
        return read_snapshot(path).state


def counted(counts):
    """By token and class."""
    pairs = counts["pairs"]
    keys = zip(counts["tokens"]["hashes"][pairs["tokens"]].tolist(), pairs["labels"].tolist(), strict=True)
    return Counter(dict(zip(keys, pairs["counts"].tolist(), strict=True)))


def summed(log):
    """The same, of kept samples."""
    hashes = log["tokens"]["hashes"].tolist()
    rows = zip(pairwise(log["tokens"]["starts"]), log["notes"]["labels"], log["notes"]["weights"], strict=True)
    sums = Counter()
    for (start, stop), label, weight in rows:
        for token in hashes[start:stop]:
            sums[token, label] += weight
    return sums


def assert_says(model, sample, label):
    (answer,) = model.predict([sample])
    assert (answer.label, answer.reason) == (label, None), sample
    assert answer.confidence > 0.7, sample


@pytest.mark.parametrize("name", MODELS)
def test_it_knows_each_word_and_item_that_it_was_taught(folder, name):
    model = Classifier.load(folder / f"{name}.snb")
    for label, words in WORDS.items():
        for word in words:
            assert_says(model, {"text": word}, label)
        for tag in TAGS[label]:
            assert_says(model, {"tags": [tag]}, label)
        assert_says(model, {"topics": TOPICS[label]}, label)


@pytest.mark.parametrize("name", MODELS)
def test_it_knows_their_other_forms_too(folder, name):
    model = Classifier.load(folder / f"{name}.snb")
    for word, label in {"فاتورة": "billing", "환불은": "billing", "finance": "billing", "KIRIK": "spam"}.items():
        assert_says(model, {"text": word}, label)


@pytest.mark.parametrize("name", ["declared", "multinomial"])
def test_its_counts_are_those_of_a_model_that_learns_the_same_today(folder, name, tmp_path):
    """Except for Persian's whole word, of which 0.1.0 kept only the pieces."""
    settings, samples = recorded(folder, name).values()
    model = Classifier(**settings)
    model.learn([sample | {"text": sample["text"].replace("\u200c", " ")} for sample in samples])
    today = counted(state_of(model, tmp_path / "today.snb")["learned"]["statistics"]["counts"])
    migrated = counted(read_snapshot(folder / f"{name}.snb").state["learned"]["statistics"]["counts"])
    assert {key: migrated[key] for key in today} == today
    # Beside those: a lone tatweel in each class, a word that was cut short, and the three readings of the topics.
    assert len(migrated) - len(today) == 2 + 1 + 3


@pytest.mark.parametrize("name", MODELS)
def test_the_counts_are_still_the_sums_of_the_kept_samples(folder, name):
    learned = read_snapshot(folder / f"{name}.snb").state["learned"]
    counts = learned["statistics"]["counts"]
    samples = learned["samples"]
    logs = [samples["corrections"]["keyed"]] + ([] if name == "multinomial" else [samples["pool"], samples["recent"]])
    for kept in logs:
        assert summed(kept["log"]) == counted(counts)
    assert sum(totals.sum() for totals in counts["token_totals"].values()) == counts["pairs"]["counts"].sum()


@pytest.mark.parametrize("name", MODELS)
def test_a_retraction_removes_all_that_its_sample_taught(folder, name, tmp_path):
    model = Classifier.load(folder / f"{name}.snb")
    samples = recorded(folder, name)["samples"]
    model.learn([{"_key": sample["_key"], "_weight": 0} for sample in samples if "tags" not in sample])
    learned = state_of(model, tmp_path / "retracted.snb")["learned"]
    keyed = learned["samples"]["corrections"]["keyed"]["log"]
    assert np.count_nonzero(keyed["notes"]["labels"] >= 0) == len(samples) / 4
    left = {key: count for key, count in summed(keyed).items() if key[1] >= 0}
    assert +counted(learned["statistics"]["counts"]) == left


def test_its_margins_and_drift_models_have_the_new_words(folder, monkeypatch):
    old = unchanged(folder / "drifted.snb", monkeypatch)
    new = read_snapshot(folder / "drifted.snb").state
    before, after = (set(state["learned"]["statistics"]["counts"]["tokens"]["hashes"]) for state in (old, new))
    mixture = new["tuning"]["drift"]["mixture"]
    margins = new["tuning"]["fit"]["parameters"]["linear words"]
    holders = [model["counts"]["tokens"]["hashes"] for model in mixture["models"].values()]
    for hashes in [*holders, margins["hashes"], *(coverage["tokens"] for coverage in mixture["coverages"].values())]:
        assert len(set(hashes)) == hashes.size
        assert set(hashes) <= after
        assert len(set(hashes) - before) >= 8
    assert margins["spreads"].sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert new["tuning"]["changes"] > old["tuning"]["changes"]
    assert_says(Classifier.load(folder / "drifted.snb"), {"text": "فَاتُورَة"}, "spam")


def test_a_model_with_no_such_words_is_untouched(tmp_path, monkeypatch):
    with zipfile.ZipFile(Path(__file__).with_name("releases") / "0.1.0.zip") as archive:
        path = Path(archive.extract("models/drifted.snb", tmp_path))
    states = [read_snapshot(path).state, unchanged(path, monkeypatch)]
    migrated, plain = (b"".join(snapshot_format.encode(snapshot_format.Snapshot(state))) for state in states)
    assert migrated == plain


@pytest.mark.parametrize("key", ["hashes", "columns", "spelling_ends", "tokens", "labels", "counts"])
def test_a_malformed_vocabulary_is_damage(folder, monkeypatch, key):
    def shortened(state, *rest):
        entries = state["knowledge"]["statistics"]["counts"]["entries"]
        entries[key] = entries[key][:3]
        return migrations.migrate(state, *rest)

    monkeypatch.setattr(snapshot_format, "migrate", shortened)
    with pytest.raises(Damaged):
        snapshot_format.decode(io.BytesIO((folder / "declared.snb").read_bytes()), "it")
