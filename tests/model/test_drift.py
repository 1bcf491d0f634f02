import pickle

import numpy as np
import pytest

from streamnb import Classifier
from streamnb.samples.batch import Positions
from tests.batches import batch_for
from tests.internals import model_of
from tests.model.support import accuracy, learned, table, tickets
from tools.accidents.streams import orders, texts


def rotated(samples):
    return [sample | {"label": (sample["label"] + 1) % 3} for sample in samples]


def follow(model, samples):
    for first in range(0, len(samples), 100):
        model.learn(samples[first : first + 100])
        model.predict({})
    return model


def drift(model):
    return model_of(model).gauges().drift


TEST = tickets(1000, seed=9)


def test_it_leans_on_the_recent_past_and_goes_back():
    model = follow(learned(tickets(8000)), tickets(1000, seed=1))
    steady = accuracy(model, TEST)
    assert drift(model) == 0
    follow(model, rotated(tickets(1500, seed=2)))
    assert drift(model) > 0.5
    assert accuracy(model, rotated(TEST)) > steady - 0.08
    follow(model, tickets(2500, seed=3))
    assert accuracy(model, TEST) > steady - 0.03


def test_drift_is_found_when_nothing_was_asked_meanwhile_and_is_saved(tmp_path):
    model = learned(tickets(6000) + rotated(tickets(1500, seed=1)))
    model.save(tmp_path / "model")
    assert accuracy(model, rotated(TEST)) > 0.8
    assert table(Classifier.load(tmp_path / "model"), TEST) == pytest.approx(table(model, TEST))


@pytest.mark.parametrize("classes", [2, 30])
@pytest.mark.parametrize("partitions", [1, 4])
def test_a_backfill_sorted_by_label_is_no_drift(classes, partitions):
    samples = tickets(3000, classes=classes)
    test = tickets(1000, seed=1, classes=classes)
    ordered = sorted(samples, key=lambda sample: sample["label"])
    model = follow(Classifier(), [sample for first in range(partitions) for sample in ordered[first::partitions]])
    assert drift(model) == 0
    assert accuracy(model, test) > accuracy(learned(samples), test) - 0.02


def sensors(count, rule, seed):
    rows = [dict(zip("abc", row, strict=True)) for row in np.random.default_rng(seed).normal(size=(count, 3)).tolist()]
    return [row | {"label": rule(row)} for row in rows]


@pytest.mark.parametrize("order", [["amount"], ["plan"], ["label", "age"]], ids="-".join)
def test_a_backfill_sorted_by_a_field_is_no_drift(order):
    samples = orders(6000, 0)
    ordered = sorted(samples[:4000], key=lambda sample: [sample[name] for name in order])
    model = follow(learned(ordered[:3000]), ordered[3000:])
    assert accuracy(model, samples[4000:]) > accuracy(learned(samples[:4000]), samples[4000:]) - 0.02


def test_an_upload_of_one_class_is_no_drift():
    model = follow(learned(tickets(4000)), [sample for sample in tickets(1800, seed=1) if sample["label"] == 0])
    assert drift(model) == 0


def test_corrections_are_no_drift():
    samples = [sample | {"_key": sample["id"]} for sample in tickets(4000)]
    wrong = rotated(samples[:1000])
    model = follow(learned(wrong + samples[1000:]), samples[:1000])
    assert accuracy(model, TEST) > accuracy(learned(samples), TEST) - 0.01
    assert drift(model) == 0


def test_drift_into_one_class_is_followed():
    model = learned(sensors(4000, lambda row: "fault" if row["a"] > 1.3 else "fine", seed=0))
    after = sensors(2000, lambda _: "fault", seed=1)
    for first in range(0, 1500, 500):
        assert accuracy(follow(model, after[first : first + 500]), after[1500:]) > 0.9


def test_drift_in_a_rare_class_is_followed():
    before = sensors(8000, lambda row: "fraud" if row["a"] > 2.3 else "fine", seed=0)
    after = sensors(24_000, lambda row: "fraud" if row["b"] > 2.3 else "fine", seed=1)
    model = follow(learned(before), after[:4000])
    assert accuracy(model, [sample for sample in after[4000:] if sample["label"] == "fraud"]) > 0.65
    assert accuracy(model, after[4000:]) > 0.99


def test_drift_that_only_trees_can_see_is_followed():
    before = sensors(4000, lambda row: np.sin(4 * row["a"]) * row["b"] > 0, seed=0)
    after = sensors(2500, lambda row: (abs(row["a"]) > 0.7) != (row["c"] > 0), seed=1)
    samples = [sample | {"label": int(sample["label"])} for sample in before + after]
    assert accuracy(follow(learned(samples[:4000]), samples[4000:5500]), samples[5500:]) > 0.9


def test_a_field_that_has_stopped_predicting_loses_its_say():
    samples = texts(8000, 0)
    told = [sample | {"queue": sample["label"]} for sample in samples[:6000]]
    untold = [sample | {"queue": samples[sample["id"] - 1]["label"]} for sample in samples[6000:]]
    model = follow(learned(told), untold[:800])
    assert accuracy(model, untold[1000:]) > accuracy(learned(samples[:6000]), samples[7000:]) - 0.05


@pytest.fixture(scope="module")
def drifting():
    """Pickled, so that each test has its own."""
    return pickle.dumps(follow(learned(tickets(3000)), rotated(tickets(1200, seed=1))))


def test_a_label_counts_at_once_during_drift(drifting):
    model = pickle.loads(drifting)
    asked = {"text": "zebra quokka okapi"}
    model.learn([asked | {"label": "new"}] * 20)
    assert drift(model) > 0.5
    assert model.predict(asked)[0].label == "new"
    assert follow(model, rotated(tickets(200, seed=2))).predict(asked)[0].label == "new"


def test_classes_and_fields_can_go_during_drift(drifting):
    model = pickle.loads(drifting)
    model.learn({"_key": 1, "label": "typo", "odd": 1})
    follow(model, rotated(tickets(300, seed=2)))
    model.learn({"_key": 1, "_weight": 0})
    assert accuracy(model, rotated(TEST)) > 0.8


def test_it_can_be_turned_off(drifting, tmp_path):
    model = follow(learned(tickets(3000), drift="off"), rotated(tickets(1200, seed=1)))
    pickle.loads(drifting).save(tmp_path / "model", keep_samples=True)
    for each in (model, Classifier.load(tmp_path / "model", drift="off")):
        assert accuracy(each, TEST) > 0.7
        assert drift(each) == 0


def test_the_recent_past_goes_by_record_time_and_not_by_arrival():
    samples = tickets(3000) + rotated(tickets(1500, seed=1))
    replicas = [Classifier(), Classifier()]
    for replica, partitions in zip(replicas, [(0, 1, 2), (2, 0, 1)], strict=True):
        model = model_of(replica)
        for partition in partitions:
            numbers = np.arange(partition, len(samples), 3)
            positions = Positions(numbers % 3, numbers // 3, 10**12 + numbers)
            model.learn(batch_for(model, samples[partition::3], labeled=True), positions)
    assert table(replicas[0], TEST) == pytest.approx(table(replicas[1], TEST), abs=1e-6)
    assert accuracy(replicas[0], rotated(TEST)) > 0.8
