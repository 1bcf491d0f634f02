import numpy as np
import pytest

from streamnb import Classifier
from tests.model.support import learned, tickets
from tests.model.test_vectors import embeddings

STRANGE = {
    "text": lambda sample: sample | {"text": "do my tires have enough air"},
    "category": lambda sample: sample | {"plan": "enterprise"},
    "far number": lambda sample: sample | {"x": sample["x"] + 40},
    "numbers that do not go together": lambda sample: sample | {"x": 3.0, "y": -2.0},
}


def familiarities(model, samples):
    return np.array([answer.familiarity for answer in model.predict(samples)])


@pytest.fixture(scope="module")
def model():
    return learned(tickets(3000))


@pytest.mark.parametrize("share", [0.05, 0.25, 0.5])
def test_a_threshold_turns_away_that_share_of_ordinary_requests(model, share):
    assert np.mean(familiarities(model, tickets(3000, seed=1)) < share) == pytest.approx(share, rel=0.3)


@pytest.mark.parametrize("scoring", ["auto", "textbook"])
@pytest.mark.parametrize("change", STRANGE)
def test_one_strange_field_is_not_hidden_by_ordinary_ones(change, scoring):
    rows = [sample | {f"channel{n}": "web" for n in range(20)} | {"code": sample["id"]} for sample in tickets(1400)]
    model = learned(rows[:1000], scoring=scoring, **({"covariance": "full"} if scoring == "textbook" else {}))
    assert np.mean(familiarities(model, rows[1000:]) < 0.05) < 0.1
    assert np.mean(familiarities(model, list(map(STRANGE[change], rows[1000:]))) < 0.05) > 0.9


def test_a_row_number_that_goes_on_rising_is_ordinary():
    rows = [sample | {"row": number} for number, sample in enumerate(tickets(3000))]
    assert np.mean(familiarities(learned(rows[:1000]), rows[2000:]) < 0.05) < 0.1


def test_a_vector_from_elsewhere_is_unfamiliar():
    model = learned(embeddings(1000))
    ordinary = embeddings(500, seed=1)
    assert np.mean(familiarities(model, ordinary) < 0.05) == pytest.approx(0.05, abs=0.04)
    elsewhere = 2 * np.random.default_rng(9).normal(size=96)
    assert np.mean(familiarities(model, [{"v": sample["v"] + elsewhere} for sample in ordinary]) < 0.05) > 0.9


def test_rare_combinations_of_few_categories_are_not_all_turned_away():
    rows = [{"label": number % 2, "plan": "aaab"[number % 4], "seats": "xy"[number % 3 > 0]} for number in range(600)]
    assert familiarities(learned(rows), rows).min() > 0.05


def test_below_the_setting_there_is_no_label_whatever_the_thresholds(model, tmp_path):
    model.save(tmp_path / "model")
    strict = Classifier.load(tmp_path / "model", min_familiarity=0.01, thresholds={"0": 1e-9})
    ordinary = tickets(1, seed=1)[0]
    answers = strict.predict([ordinary, STRANGE["text"](ordinary), {"other": 1}])
    assert [(answer.label, answer.reason) for answer in answers] == [("0", None), *[(None, "unfamiliar")] * 2]
    assert answers[0].to_dict()["familiarity"] == model.predict(ordinary)[0].familiarity
    assert answers[1].confidence > 0.3 and answers[2].familiarity == 0
