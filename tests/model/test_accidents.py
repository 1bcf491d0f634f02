"""A few records have only a few records' influence. `make accidents` draws many more."""

from functools import cache

import numpy as np
import pytest

from streamnb import Classifier
from streamnb.model.statistics.welford import PER_CLASS
from tests.internals import fit_of, learned_state, model_of
from tests.model.support import accuracy, learned, statistics_of, table
from tools.accidents.kinds import ACCIDENTS
from tools.accidents.streams import GENERATED, numbers, texts
from tools.accidents.trials import TOLERANCE, Trials

SENSORS = [name for name in numbers(1, 0)[0] if name.startswith("x")]


@cache
def trials_on(generate):
    records = generate(6000, 0)
    return Trials(records[:3000], records[3000:])


@pytest.mark.parametrize("generate", GENERATED)
def test_drawn_accidents_cost_little(generate):
    """Each stream gets half of the kinds of accident. `make accidents` tries them all."""
    turns = len(ACCIDENTS) + 2
    place = GENERATED.index(generate)
    outcomes = map(trials_on(generate).run, range(place * turns + place % 2, (place + 1) * turns, 2))
    assert [outcome for outcome in outcomes if outcome.loss > TOLERANCE] == []


@pytest.fixture
def small_pool(monkeypatch):
    monkeypatch.setattr("streamnb.model.learning.pool.POOL_ROWS", 1200)


@pytest.mark.parametrize("place", [0, 3000])
def test_a_flood_of_fields_does_not_cost_the_covariances(place):
    samples = numbers(3000, 0)
    wide = [sample | {f"debug{n}": n * row for n in range(200)} for row, sample in enumerate(samples[:30])]
    model = learned(samples[:place])
    model.predict({})
    model.learn(wide + samples[place:])
    model.predict({})
    assert learned_state(model).statistics.moments.form == PER_CLASS


def test_only_the_class_with_wild_values_is_taken_again_from_the_pool(small_pool):
    samples = numbers(6000, 0)
    dead = [samples[0] | dict.fromkeys(SENSORS, -999_999) | {"label": "c0"}] * 20
    model = learned(dead + samples[:5000])
    assert accuracy(model, samples[5000:]) > accuracy(learned(samples[:5000]), samples[5000:]) - 0.015
    state = learned_state(model)
    counts = dict(zip(state.classes.names, state.statistics.moments.alone.counts[:, 0], strict=True))
    assert counts.pop("c0") <= 200 and min(counts.values()) > 700


def test_a_whole_class_may_lie_beyond_the_fences():
    dice = np.random.default_rng(0)
    model = learned([{"label": n % 2, "x": dice.normal(3 * (n % 2))} for n in range(3000)])
    model.predict({})
    model.learn([{"label": "fault", "x": x} for x in (900, 1000, 1400)])
    assert [answer.label for answer in model.predict([{"x": 1200}, {"x": 3}, {"x": 0}])] == ["fault", "1", "0"]


def test_classes_that_were_saved_without_their_samples_keep_their_moments(tmp_path):
    samples = numbers(3000, 0)
    learned(samples[:600]).save(tmp_path / "model")
    model = Classifier.load(tmp_path / "model")
    before = statistics_of(model)
    model.learn([sample for sample in samples[600:] if sample["label"] == "c0"])
    model.predict({})
    assert fit_of(model_of(model)).rows < 600
    assert statistics_of(model)["c1", "x0", "variance"] == before["c1", "x0", "variance"]


def test_huge_records_do_not_crowd_the_pool():
    samples = texts(2000, 0)
    huge = [sample | {"text": " ".join(f"w{n}" for n in range(8000))} for sample in samples[:20]]
    model = learned(huge + samples[20:], max_memory="16MB")
    model.predict({})
    assert fit_of(model_of(model)).rows > 1700


def test_a_burst_of_ids_as_labels_is_no_drift():
    samples = texts(4500, 0)
    model = learned(samples[:3000] + [sample | {"label": sample["id"]} for sample in samples[3000:3300]])
    assert accuracy(model, samples[3300:]) > accuracy(learned(samples[:3000]), samples[3300:]) - 0.03
    assert model_of(model).gauges().drift == 0


def test_an_array_with_numbers_between_its_strings_counts_once():
    mixed = learned([{"label": "x", "t": ["a", 1, "b", {"deep": "c"}, "a"]}, {"label": "y", "t": ["c"]}])
    tidy = learned([{"label": "x", "t": ["a", "b"], "t.1": 1, "t.deep": "c"}, {"label": "y", "t": ["c"]}])
    assert statistics_of(mixed) == statistics_of(tidy)
    assert {field.name: field.samples for field in mixed.describe().fields} == {"t": 2, "t.1": 1, "t.deep": 1}


def rotated(samples):
    return [sample | {"label": f"c{(int(sample['label'][1]) + 1) % 6}"} for sample in samples]


RETRACTED = {
    "wrong labels": lambda samples: rotated(samples[:400]),
    "a huge weight": lambda samples: [samples[0] | {"_weight": 1e9}],
    "a class": lambda samples: [sample | {"label": "junk"} for sample in samples[:12]],
    "long texts": lambda samples: [
        sample | {"text": " ".join(f"w{n}" for n in range(300))} for sample in samples[:100]
    ],
}


@pytest.mark.parametrize("generate", [texts, numbers])
@pytest.mark.parametrize("spoil", RETRACTED.values(), ids=RETRACTED)
def test_what_is_retracted_is_gone(generate, spoil):
    samples = generate(2000, 0)
    spoiled = [sample | {"_key": sample["id"]} for sample in spoil(samples[1500:])]
    model = learned(samples[:1500])
    for first in range(0, len(spoiled), 100):
        model.learn(spoiled[first : first + 100])
        model.predict({})
    model.learn([{"_key": sample["_key"], "_weight": 0} for sample in spoiled])
    assert np.abs(table(model, samples[1500:]) - table(learned(samples[:1500]), samples[1500:])).mean() < 0.005


def test_a_class_that_is_retracted_frees_its_place():
    samples = texts(1000, 0)
    junk = [{"_key": n, "label": f"junk{n}", "text": "oops", "n": n} for n in range(2)]
    model = learned([*junk, *samples], max_classes=10)
    model.predict({})
    model.learn([{"_key": sample["_key"], "_weight": 0} for sample in junk])
    assert len(model_of(model).classes) == 8
    model.learn({"label": "new", "text": "quokka okapi"})
    assert model.predict({"text": "quokka okapi"})[0].probabilities.keys() & {"new"}
    assert accuracy(model, samples) > 0.9


def test_one_sample_of_a_new_class_does_not_tie_with_what_only_trees_know():
    flags = np.random.default_rng(0).integers(2, size=(1500, 3)).astype(bool).tolist()
    samples = [{"label": sum(row) % 2} | dict(zip("abc", row, strict=True)) for row in flags]
    model = learned(samples)
    assert accuracy(model, samples) == 1
    model.learn([{"label": "junk", "other": "field"}, samples[0] | {"label": "slip"}])
    assert min(answer.confidence for answer in model.predict(samples)) > 0.8


def test_a_last_burst_of_wrong_labels_in_a_long_stream_is_no_drift():
    samples = numbers(32_000, 0)
    model = learned(samples[:30_000])
    for first in range(0, 300, 100):
        model.learn(rotated(samples[30_000 + first : 30_100 + first]))
        model.predict({})
    assert model_of(model).gauges().drift == 0


def test_a_few_gaps_leave_close_correlations_alone():
    def sample(dice):
        shared, own = dice.normal(size=2)
        label = int(dice.integers(2))
        return {"label": label, "a": shared, "b": own, "c": shared + own + 0.03 * (3 * label + dice.normal())}

    dice = np.random.default_rng(0)
    samples = [sample(dice) for _ in range(1400)]
    gappy = [{"label": n % 2, "a": 3.0, "b": (-1) ** (n // 2) * 3.0} for n in range(4)]
    clean = accuracy(learned(samples[:400]), samples[400:])
    assert accuracy(learned(samples[:400] + gappy), samples[400:]) > clean - 0.02 > 0.85
