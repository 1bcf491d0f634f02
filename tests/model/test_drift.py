import pytest

from streamnb import Classifier
from tests.internals import model_of
from tests.model.support import accuracy, learned, table, tickets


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
