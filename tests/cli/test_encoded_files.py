"""The file commands and the library with an encoder, and how a saved model knows its own."""

import json
import pickle
import shutil
from contextlib import nullcontext

import pytest

from streamnb import Classifier
from streamnb.cli import reading
from streamnb.errors import SnapshotError, StreamnbError
from streamnb.settings import Settings
from streamnb.snapshots.start import teaching_digest
from tests.encoders import FakeEncoders


@pytest.fixture
def fake(monkeypatch, tmp_path):
    return FakeEncoders(monkeypatch, tmp_path)


@pytest.fixture
def trained(streamnb, save, tickets, fake):
    streamnb("train", save("t.jsonl", tickets), "--model", "m.snb", f"--set=model.encoder={fake.folder()}")
    fake.texts.clear()
    return "m.snb"


def test_evaluate_encodes_each_row_once(streamnb, save, tickets, fake):
    streamnb("evaluate", save("t.jsonl", tickets), f"--set=model.encoder={fake.folder()}")
    assert fake.texts == [ticket["text"] for ticket in tickets]


@pytest.mark.parametrize("command", ["train", "predict"])
def test_the_bar_moves_within_a_block(streamnb, trained, fake, monkeypatch, tmp_path, command):
    shown = []
    monkeypatch.setattr(reading, "progress", lambda *_, **__: nullcontext(shown.append))
    streamnb(command, "t.jsonl", "--model", trained, f"--set=model.encoder={fake.folder()}")
    assert len(fake.texts) == 500
    assert shown == sorted(set(shown))
    assert (len(shown), shown[-1]) == (501, (tmp_path / "t.jsonl").stat().st_size)


def test_a_model_knows_its_encoder_by_its_content(streamnb, trained, fake):
    def predict(*options, status):
        return streamnb("predict", "t.jsonl", "--model", trained, *options, status=status).stderr

    predict(f"--set=model.encoder={fake.folder('moved')}", status=0)
    assert "Use what it was learned with" in predict("--set=model.encoder=", status=1)
    fake.folder(content="changed")
    assert "was learned with the encoder" in predict(status=1)


def test_a_model_without_an_encoder_refuses_one(streamnb, model, fake):
    refusal = streamnb("predict", "tickets.jsonl", "--model", model, f"--set=model.encoder={fake.folder()}", status=1)
    assert "model.encoder was '' and is" in refusal.stderr


def test_looking_and_merging_need_no_encoder(streamnb, trained, fake):
    name = fake.folder()
    shutil.rmtree(name)
    shutil.copy(trained, "other.snb")
    streamnb("merge", trained, "other.snb", "--model", "both.snb")
    assert json.loads(streamnb("inspect", "both.snb", "--json").stdout)["settings"]["model.encoder"] == name
    assert Classifier.load("both.snb").learned == 1000
    with pytest.raises(SnapshotError, match="was learned with the encoder"):
        Classifier.load("both.snb", encoder=fake.folder("another", "two")).predict({"text": "hi"})


def test_only_models_of_one_encoder_merge(fake, tickets):
    first, same, other = (Classifier(encoder=fake.folder(*each)) for each in ("a1", "b1", "c2"))
    for classifier in (first, same, other):
        classifier.learn(tickets[:20])
    assert first.merge(same).learned == 40
    with pytest.raises(StreamnbError, match="different encoders"):
        first.merge(other)
    with pytest.raises(StreamnbError, match=r"model\.encoder was"):
        Classifier().merge(first)


def test_a_pickle_names_the_encoder_and_holds_none(trained, fake):
    classifier = Classifier.load(trained)
    answers = classifier.predict({"text": "refund my card"})
    pickled = pickle.dumps(classifier)
    assert b"FakeEncoders" not in pickled
    assert pickle.loads(pickled).predict({"text": "refund my card"}) == answers
    assert fake.texts == ["refund my card"] * 2


def test_lineages_without_an_encoder_keep_their_digest():
    assert teaching_digest(Settings()) == "fb20592d"
