"""Every later release must open the snapshots that `record_release.py` saved, and answer as their release did."""

import base64
import json
import pickle
import zipfile
from pathlib import Path

import pytest

from streamnb import Classifier
from streamnb.settings import load_settings
from streamnb.snapshots import read_snapshot
from tests.clusters import eventually
from tests.internals import pose_as
from tests.worker.rig import Running, encoded

RELEASES = sorted(Path(__file__).with_name("releases").glob("*.zip"))
MODELS = ["trained", "keys", "timed", "drifted", "drifted-and-trained", "evicted"]
TEXTBOOK_MODELS = ["multinomial", "bernoulli", "complement"]


@pytest.fixture(scope="module", params=RELEASES, ids=lambda path: path.stem)
def release(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    with zipfile.ZipFile(request.param) as archive:
        archive.extractall(folder)
    return folder


def recorded(release, name):
    return json.loads((release / f"{name}.json").read_text())


def comparable(answers, expected):
    """The last request is a number beyond all that were learned, which 0.1.0 took as missing."""
    return list(zip(answers, expected, strict=True))[:-1]


def assert_same_answers(answers, expected):
    for answer, old in comparable(answers, expected):
        assert (answer["label"], answer.get("reason")) == (old["label"], old.get("reason"))
        assert answer["probabilities"] == pytest.approx(old["probabilities"], abs=2e-6)
        assert causes(answer) == pytest.approx(causes(old), abs=2e-4)


def causes(answer):
    return {(cause["field"], cause["value"]): cause["contribution"] for cause in answer.get("explanation", [])}


def predictions(model, release):
    return [prediction.to_dict() for prediction in model.predict(recorded(release, "samples")["requests"], top=None)]


def assert_same_findings(model, release, expected):
    assert_same_answers(predictions(model, release), expected["predictions"])
    assert_same_counts(model, expected)


def assert_same_counts(model, expected):
    description = model.describe()
    assert model.learned == expected["learned"]
    assert description.classes == pytest.approx(expected["classes"])
    assert {field.name: field.samples for field in description.fields} == pytest.approx(expected["fields"])


@pytest.mark.parametrize("name", MODELS + TEXTBOOK_MODELS)
def test_a_model_answers_and_goes_on_learning_as_it_did(release, name):
    expected = recorded(release, f"models/{name}")
    model = Classifier.load(release / f"models/{name}.snb")
    assert_same_findings(model, release, expected["loaded"])
    model.learn(recorded(release, "samples")["corrections"])
    assert_same_counts(model, expected["corrected"])
    # It has been fitted again, which a later release may do better.
    bound = 0.01 if name in TEXTBOOK_MODELS else 0.25
    for answer, old in comparable(predictions(model, release), expected["corrected"]["predictions"]):
        assert answer["probabilities"] == pytest.approx(old["probabilities"], abs=bound)


@pytest.mark.parametrize("name", MODELS + TEXTBOOK_MODELS)
def test_a_model_is_still_whole_once_this_release_has_saved_it(release, name, tmp_path):
    Classifier.load(release / f"models/{name}.snb").save(tmp_path / "again.snb", keep_samples=True)
    model = Classifier.load(tmp_path / "again.snb")
    assert_same_findings(model, release, recorded(release, f"models/{name}")["loaded"])


def test_a_pickle_answers_as_it_did(release):
    model = pickle.loads((release / "keys.pickle").read_bytes())
    assert_same_findings(model, release, recorded(release, "models/keys")["loaded"])


@pytest.mark.parametrize("store", ["disk", "topic"])
def test_a_worker_goes_on_from_its_offsets_with_its_keys(release, store, broker, embedded, tmp_path):
    (path,) = (release / "worker/state").glob("*.snb")
    topics = recorded(release, "worker/topics")
    own = [f"kafka.bootstrap={broker.address}", f"snapshots.dir={tmp_path}", "metrics.listen=", "model.half_life=2h"]
    settings = load_settings(None, own, {})
    names = settings.topics
    for topic in (names.labeled, names.unlabeled, names.snapshots):
        broker.create_topic(topic, partitions=2)
    lineage = read_snapshot(path).progress.lineage
    pose_as(broker, lineage.cluster_id, names.labeled, lineage.topic_id)
    resend(embedded, names.labeled, topics["labeled"])
    if store == "disk":
        (tmp_path / path.name).write_bytes(path.read_bytes())
    else:
        resend(embedded, names.snapshots, topics["snapshots"])

    running = Running(settings).ready()
    try:
        samples = recorded(release, "samples")
        embedded.send(names.unlabeled, encoded(samples["requests"]), partition=0)
        eventually(lambda: len(broker.records(names.predictions)) == len(samples["requests"]))
        assert running.metric("samples_learned_total") == 0
        embedded.send(names.labeled, encoded(samples["corrections"][:30]), partition=0)
        running.reaches("keyed_samples_total", 30, outcome="replaced")
    finally:
        running.stop()
    answers = [json.loads(record.value) for record in broker.records(names.predictions)]
    expected = [json.loads(base64.b64decode(record["value"])) for record in topics["predictions"]]
    assert_same_answers(in_order(answers, lambda _, offset: offset), in_order(expected, lambda p, at: 2 * at + p))
    assert {answer["learned"] for answer in answers} == {len(topics["labeled"])}


def resend(cluster, topic, records):
    producer = cluster.producer()
    for record in records:
        key, value = (record[part] and base64.b64decode(record[part]) for part in ("key", "value"))
        producer.send(topic, value, key=key, partition=record["partition"])
    producer.flush()


def in_order(answers, place):
    """`place` gives a request's number from its partition and offset."""
    return sorted(answers, key=lambda answer: place(*map(int, answer["_ref"].split(":"))))
