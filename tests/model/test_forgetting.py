import pytest

from streamnb import Classifier
from tests.internals import model_of
from tests.model.support import learned, statistics_of

HOUR = 3600
START = 1_800_000_000


def weights(model):
    return model_of(model).class_weights()


def at(hours, label):
    return {"label": label, "text": label, "x": hours, "_time": START + hours * HOUR}


def test_a_half_life_in_samples():
    model = learned([{"label": "old", "x": 1}] + [{"label": "new", "x": 2}] * 20, half_life=10)
    assert weights(model)["old"] == pytest.approx(0.25)


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0], [1, 0, 2]])
def test_a_half_life_by_the_samples_own_time(order):
    model = learned([at(hours, "abc"[hours]) for hours in order], half_life="1h")
    assert weights(model) == pytest.approx({"a": 0.25, "b": 0.5, "c": 1})


@pytest.mark.parametrize("place", [0, 1, 5])
@pytest.mark.parametrize("wild", [1e6, -4e5])
def test_one_wild_timestamp_wipes_nothing(place, wild):
    samples = [at(0, "a") for _ in range(10)]
    samples.insert(place, at(wild, "wild"))
    found = weights(learned(samples, half_life="1h"))
    assert found["a"] >= 7 and found.get("wild", 0) <= 1


def test_a_long_silence_is_believed_once_confirmed():
    found = weights(learned([at(0, "old")] * 8 + [at(10, "new")] * 8, half_life="1h"))
    assert found["old"] == pytest.approx(8 / 1024)
    assert found["new"] > 5.9


@pytest.mark.parametrize("half_life", [3, "2h"])
def test_batches_do_not_matter_over_thousands_of_half_lives(half_life):
    samples = [at(hours, "ab"[hours % 2]) for hours in range(6000)]
    model = Classifier(scoring="textbook", half_life=half_life)
    for first in range(0, len(samples), 70):
        model.learn(samples[first : first + 70])
    assert statistics_of(model) == pytest.approx(
        statistics_of(learned(samples, scoring="textbook", half_life=half_life))
    )


@pytest.mark.parametrize("scoring", ["auto", "textbook"])
def test_a_word_changes_sides(scoring):
    model = Classifier(scoring=scoring, half_life=50)
    for count, (good, bad) in [(3000, "xy"), (150, "yx")]:
        model.learn([{"label": "good", "text": good}, {"label": "bad", "text": bad}] * count)
    assert model.predict({"text": "x"})[0].label == "bad"


def test_merging_ages_the_older_model():
    merged = learned([at(0, "a")], half_life="1h").merge(learned([at(2, "b")], half_life="1h"))
    assert weights(merged) == pytest.approx({"a": 0.25, "b": 1})
