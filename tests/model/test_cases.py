"""Small inputs that other Bayes classifiers have been reported to get wrong."""

import csv
import math
from pathlib import Path

import pytest

from streamnb import BadSample, Classifier
from streamnb.errors import SettingsError
from tests.internals import model_of
from tests.model.support import learned, shares, statistics_of

G = [{"label": "a", "x": x} for x in (1, 2, 3)] + [{"label": "b", "x": x} for x in (6, 8)]
T = [{"label": "a", "text": "red red green"}, {"label": "a", "text": "red"}, {"label": "b", "text": "green blue"}]
B_POINTS = [{"label": "b", "x": x, "y": y} for x, y in [(5, 1), (6, 0), (8, 1), (7, 4)]]
Q = [{"label": "a", "x": x, "y": y} for x, y in [(0, 0), (1, 2), (2, 1), (3, 4)]] + B_POINTS
TEXTBOOK = {"scoring": "textbook", "prior": "empirical"}


@pytest.fixture(params=["auto", "textbook"])
def scoring(request):
    return {"scoring": request.param}


@pytest.mark.parametrize(
    ("samples", "settings", "asked", "expected"),
    [
        (G, {}, {"x": 4}, pytest.approx(0.891697, abs=1e-6)),
        (Q, {"covariance": "full"}, {"x": 4, "y": 2}, pytest.approx(0.0286, abs=1e-4)),
        (Q, {"covariance": "shared"}, {"x": 4, "y": 2}, pytest.approx(0.729, abs=1e-3)),
        (T, {}, {"text": "red blue"}, pytest.approx(0.671141, abs=1e-6)),
        (T, {"text": "bernoulli"}, {"text": "red blue"}, pytest.approx(0.716814, abs=1e-6)),
        (T, {"text": "complement"}, {"text": "red blue"}, pytest.approx(0.505051, abs=1e-6)),
    ],
)
def test_hand_worked_probabilities(samples, settings, asked, expected):
    assert shares(learned(samples, **TEXTBOOK, **settings), asked)["a"] == expected


@pytest.mark.parametrize("far", [15, 1e200, math.inf])
def test_a_far_value_goes_to_the_wider_class(scoring, far):
    answer = learned(G, **scoring).predict({"x": far})[0]
    assert answer.label == "b"
    assert sum(answer.probabilities.values()) == pytest.approx(1)


@pytest.mark.parametrize("unit", [1e-9, 1e10])
def test_units_do_not_matter(scoring, unit):
    scaled = learned([sample | {"x": sample["x"] * unit} for sample in G], **scoring)
    expected = shares(learned(G, **scoring), {"x": 7})
    assert expected["b"] > 0.5
    assert shares(scaled, {"x": 7 * unit}) == pytest.approx(expected, abs=1e-6)


def test_null_gets_the_priors(scoring):
    answer = learned(G, prior="empirical", **scoring).predict({"x": None})[0]
    assert (answer.label, answer.reason) == ("a", "no_evidence")
    assert answer.probabilities == pytest.approx({"a": 0.6, "b": 0.4})


def test_a_class_with_no_variance_learned_one_at_a_time(scoring):
    model = Classifier(**scoring)
    for label, x in [("a", 5), ("a", 5), ("b", 7), ("b", 9)]:
        model.learn({"label": label, "x": x})
    assert [answer.label for answer in model.predict([{"x": 9}, {"x": 5}])] == ["b", "a"]


def test_a_wide_field_does_not_drown_a_narrow_one(scoring):
    rows = [("a", 1e9, 0.1), ("a", 3e9, 0.2), ("b", 1e9, 0.8), ("b", 3e9, 0.9)]
    model = learned([{"label": label, "wide": x, "narrow": y} for label, x, y in rows], **scoring)
    assert model.predict({"wide": 2e9, "narrow": 0.85})[0].label == "b"


@pytest.mark.parametrize("settings", [{}, TEXTBOOK | {"covariance": "full"}])
@pytest.mark.parametrize("points", [[(1, 2), (2, 4), (3, 6)], [(2, 4)]])
def test_a_singular_covariance(settings, points):
    model = learned([{"label": "a", "x": x, "y": y} for x, y in points] + B_POINTS, **settings)
    assert 0.5 < shares(model, {"x": 2, "y": 4})["a"] <= 1


@pytest.mark.parametrize(
    "settings", [{}, *(TEXTBOOK | {"text": text} for text in ("multinomial", "bernoulli", "complement"))]
)
def test_unknown_words_change_nothing(settings):
    model = learned(T, **settings)
    assert shares(model, {"text": "red one two blue three four five"}) == shares(model, {"text": "red blue"})


def test_a_long_text_does_not_underflow():
    model = learned([{"label": "a", "text": "up"}, {"label": "b", "text": "down"}], **TEXTBOOK)
    assert shares(model, {"text": "up " * 2001 + "down " * 2000})["a"] == pytest.approx(2 / 3)


def test_asking_teaches_nothing(scoring, tmp_path):
    model = learned(T, **scoring)
    model.save(tmp_path / "before", keep_samples=True)
    model.predict([{"text": f"word{n}", f"field{n}": n} for n in range(100)])
    model.save(tmp_path / "after", keep_samples=True)
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()


def test_a_third_class_leaves_the_others_untouched(scoring):
    model = learned(T, **scoring)
    before = statistics_of(model)
    model.learn({"label": "c", "text": "red violet"})
    assert sorted(model.classes) == ["a", "b", "c"]
    assert {key: count for key, count in statistics_of(model).items() if key[0] != "c"} == before


def test_null_and_the_word_null_are_both_unknown(scoring):
    model = learned([{"label": "a", "plan": "free"}] * 2 + [{"label": "b", "plan": "paid"}], **scoring)
    word, null, paid = model.predict([{"plan": "null"}, {"plan": None}, {"plan": "paid"}])
    assert word == null != paid


@pytest.mark.parametrize(
    "odd", [{"x": math.nan}, {"x": math.inf}, {"x": 1e300}, {"text": "\ud800"}, {"x": 10**200}, {"_weight": -1}]
)
def test_odd_values_are_learned_sensibly_or_refused_whole(scoring, odd, tmp_path):
    model = learned(G, **scoring)
    refused = model.learn({"label": "a", "other": "y"} | odd, skip_bad=True)
    model.save(tmp_path / "model", keep_samples=True)
    loaded = Classifier.load(tmp_path / "model")
    assert loaded.learned == 6 - len(refused)
    assert [answer.label for answer in loaded.predict([{"x": 2}, {"x": 7}])] == ["a", "b"]


def test_a_bad_sample_stops_the_whole_call(scoring):
    model = Classifier(fields={"height": "number"}, **scoring)
    with pytest.raises(BadSample, match=r"sample 1: the field 'height' is declared a number"):
        model.learn([{"label": "a", "height": 1}, {"label": "b", "height": "tall"}])
    assert model.learned == 0


@pytest.mark.parametrize("settings", [{"scoring": "textbook", "alpha": 0}, {"alpha": 2}, {"covariance": "full"}])
def test_useless_settings_are_refused(settings):
    with pytest.raises(SettingsError, match=r"model\.(alpha|covariance)"):
        Classifier(**settings)


def test_a_request_before_any_label(scoring):
    model = Classifier(**scoring)
    answer = model.predict({"text": "hello", "label": "spam"})[0]
    assert (answer.label, answer.reason, answer.probabilities, model.classes) == (None, "untrained", {}, [])


def test_a_first_batch_with_nothing_to_learn(scoring):
    model = Classifier(**scoring)
    assert len(model.learn([{"text": "no label"}, {"label": "a"}, 5], skip_bad=True)) == 3
    assert (model.learned, model.classes, model.describe().fields) == (0, [], [])


def test_a_tiny_memory_keeps_the_markers(scoring):
    model = Classifier(max_memory="100KB", **scoring)
    for first in range(0, 10_000, 250):
        model.learn([{"label": n % 4, "text": f"unique{n} marker{n % 4}"} for n in range(first, first + 250)])
        assert model_of(model).gauges().bytes <= 100 * 1024
    model.learn([{"label": "late", "text": "latecomer"}] * 200)
    answers = model.predict([{"text": text} for text in ("marker0", "marker1", "marker2", "marker3", "latecomer")])
    assert [answer.label for answer in answers] == ["0", "1", "2", "3", "late"]


def test_the_watermelons():
    file = Path(__file__).parents[3] / "shared/files/watermelon.csv"
    if not file.exists():
        pytest.skip("the data is absent")
    rows = list(csv.DictReader(file.read_text("utf-8-sig").splitlines()))
    fields = dict.fromkeys(["色泽", "根蒂", "敲声", "纹理", "脐部", "触感"], "category")
    model = learned(rows, scoring="textbook", label="好瓜", ignore=["编号"], fields=fields)
    assert shares(model, {})["是"] == pytest.approx(9 / 19)
    assert shares(model, {"色泽": "青绿"})["是"] == pytest.approx(9 * 4 / 11 / (9 * 4 / 11 + 10 * 4 / 12))
    assert shares(model, {"敲声": "清脆"})["是"] == pytest.approx(9 / 11 / (9 / 11 + 10 * 3 / 12))
    assert statistics_of(model)["是", "密度", "mean"] == pytest.approx(0.57375)
    assert model.predict(rows[0])[0].label == "是"
