"""One list of invariants, run over every way of scoring."""

import pickle
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb import Classifier
from tests.model.support import learned, statistics_of, table, tickets

SCORINGS = {
    "auto": {},
    "multinomial-diagonal": {"scoring": "textbook"},
    "binary-full": {"scoring": "textbook", "text": "binary", "covariance": "full"},
    "bernoulli-shared": {"scoring": "textbook", "text": "bernoulli", "covariance": "shared"},
    "complement": {"scoring": "textbook", "text": "complement", "alpha": 0.5},
}
EXACT = 1e-6

NUMBERS = st.integers(-400, 400).map(lambda quarters: quarters / 4)
TEXTS = st.lists(st.sampled_from(["red", "Green", "blue", "café", "好", "下午", "£", "x1"]), max_size=9).map(" ".join)
FIELDS = st.fixed_dictionaries(
    {"x": NUMBERS, "y": NUMBERS},
    optional={
        "text": TEXTS,
        "user": st.fixed_dictionaries({"plan": st.sampled_from(["free", "pro", None]), "new": st.booleans()}),
        "tags": st.lists(st.sampled_from(["a", "b", "c"]), max_size=3),
    },
)
SAMPLE = st.builds(
    lambda fields, label, weight: fields | {"label": label, "_weight": weight},
    FIELDS,
    st.sampled_from("abc"),
    st.sampled_from([1, 1, 0.5, 3]),
)
SAMPLES = st.lists(SAMPLE, min_size=2, max_size=30).filter(lambda found: len({s["label"] for s in found}) > 1)
REQUESTS = st.lists(FIELDS, min_size=1, max_size=5)
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xyz"), inner, max_size=3),
    max_leaves=6,
)
WILD = st.dictionaries(st.sampled_from("xyz"), ANYTHING)

every_scoring = pytest.mark.parametrize("scoring", SCORINGS.values(), ids=SCORINGS)
quick = settings(max_examples=20)


@every_scoring
@quick
@given(SAMPLES, REQUESTS, st.randoms(use_true_random=False))
def test_the_order_of_keys_samples_and_batches_does_not_matter(scoring, samples, requests, dice):
    other = Classifier(**scoring)
    shuffled = [dict(dice.sample(list(s.items()), len(s))) for s in samples]
    dice.shuffle(shuffled)
    while shuffled:
        size = dice.randint(1, 7)
        other.learn(shuffled[:size])
        del shuffled[:size]
    model = learned(samples, **scoring)
    assert statistics_of(other) == pytest.approx(statistics_of(model))
    assert table(other, requests) == pytest.approx(table(model, requests), abs=EXACT if scoring else 0.02)


@every_scoring
@quick
@given(SAMPLES, SAMPLES, REQUESTS)
def test_merging_equals_learning_both(scoring, first, second, requests):
    samples = [sample | {"id": number} for number, sample in enumerate(first + second)]
    merged = learned(samples[: len(first)], **scoring).merge(learned(samples[len(first) :], **scoring))
    model = learned(samples, **scoring)
    assert table(merged, requests) == pytest.approx(table(model, requests), abs=EXACT if scoring else 0.02)
    assert statistics_of(merged) == pytest.approx(statistics_of(model))


@every_scoring
@quick
@given(SAMPLES, st.lists(WILD, max_size=5))
def test_requests_change_no_statistic(scoring, samples, requests):
    model = learned(samples, **scoring)
    model.predict([])  # A fit may mend the moments.
    before = statistics_of(model)
    model.predict(requests)
    assert statistics_of(model) == before


@every_scoring
@quick
@given(SAMPLES, REQUESTS)
def test_a_request_is_answered_alike_alone_and_in_a_batch(scoring, samples, requests):
    model = learned(samples, **scoring)
    assert np.vstack([table(model, request) for request in requests]) == pytest.approx(table(model, requests))


@every_scoring
@quick
@given(samples=SAMPLES, requests=REQUESTS, keep_samples=st.booleans())
def test_saving_and_loading_change_no_answer(scoring, samples, requests, keep_samples, tmp_path):
    model = learned(samples, **scoring)
    model.save(tmp_path / "model", keep_samples=keep_samples)
    assert table(Classifier.load(tmp_path / "model"), requests) == pytest.approx(table(model, requests), abs=1e-12)


@pytest.mark.parametrize("keep_samples", [False, True])
def test_saving_changes_no_later_answer(keep_samples, tmp_path):
    samples = tickets(1500)
    saved, unsaved = (learned(samples[:1400]) for _ in range(2))
    saved.save(tmp_path / "model", keep_samples=keep_samples)
    for model in (saved, unsaved):
        model.learn(samples[1400:])
    assert (table(saved, samples) == table(unsaved, samples)).all()


def in_units(samples, factor, shift):
    return [sample | {"x": sample["x"] * factor + shift} for sample in samples]


@pytest.mark.parametrize("scoring", list(SCORINGS.values())[1:], ids=list(SCORINGS)[1:])
@quick
@given(SAMPLES, REQUESTS, st.sampled_from([1e-9, 0.3, -7, 1e10]), st.sampled_from([0, 100]))
def test_units_do_not_matter(scoring, samples, requests, factor, shift):
    scaled = table(
        learned(in_units(samples, factor, factor * shift), **scoring), in_units(requests, factor, factor * shift)
    )
    assert scaled == pytest.approx(table(learned(samples, **scoring), requests), abs=1e-4)


@every_scoring
@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from("abc"), WILD), max_size=12), st.lists(WILD, min_size=1, max_size=4))
def test_probabilities_are_finite_and_sum_to_one(scoring, samples, requests):
    model = learned([{"label": "a", "z": 1}, {"label": "b", "z": "b"}], **scoring)
    model.learn([fields | {"label": label} for label, fields in samples], skip_bad=True)
    assert table(model, requests).sum(axis=1) == pytest.approx(1)


class TestTheToleranceOfAutoScoring:
    """On a model too large for its pool. The figures are mean changes in a probability."""

    samples = tickets(20_000)
    requests = tickets(500, seed=1)

    @pytest.fixture(scope="class")
    @classmethod
    def expected(cls):
        return table(learned(cls.samples), cls.requests)

    def test_order_and_batches(self, expected):
        model = Classifier()
        shuffled = random.Random(0).sample(self.samples, len(self.samples))
        for first in range(0, len(shuffled), 700):
            model.learn(shuffled[first : first + 700])
        assert np.abs(table(model, self.requests) - expected).mean() < 1e-4

    def test_merging_with_samples(self, expected):
        merged = learned(self.samples[:6000]).merge(learned(self.samples[6000:]))
        assert np.abs(table(merged, self.requests) - expected).mean() < 1e-4

    def test_merging_without_samples(self, expected, tmp_path):
        learned(self.samples[:6000]).save(tmp_path / "first")
        learned(self.samples[6000:]).save(tmp_path / "second")
        merged = Classifier.load(tmp_path / "first").merge(Classifier.load(tmp_path / "second"))
        assert np.abs(table(merged, self.requests) - expected).mean() < 0.02

    def test_the_time_of_the_last_fit(self, expected):
        model = learned(self.samples[:18_400])
        model.predict({})
        model.learn(self.samples[18_400:])
        assert 0 < np.abs(table(model, self.requests) - expected).mean() < 0.02

    def test_units(self, expected):
        scaled = table(learned(in_units(self.samples, 1.8, 32)), in_units(self.requests, 1.8, 32))
        assert np.abs(scaled - expected).mean() < 0.02


@pytest.mark.parametrize("half_life", [None, 150])
@pytest.mark.parametrize("scoring", ["auto", "textbook"])
def test_restoring_in_mid_stream_equals_never_stopping(scoring, half_life):
    samples = [sample | {"_key": number % 700} for number, sample in enumerate(tickets(1200))]
    steady, restarted = (Classifier(scoring=scoring, half_life=half_life) for _ in range(2))
    for first in range(0, len(samples), 150):
        batch = samples[first : first + 150]
        assert table(restarted, batch) == pytest.approx(table(steady, batch), abs=1e-6)
        for model in (steady, restarted):
            model.learn(batch)
        restarted = pickle.loads(pickle.dumps(restarted))
