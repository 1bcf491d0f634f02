"""Repeats, corrections and retractions."""

import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb import Classifier
from streamnb.model import Model
from streamnb.samples.batch import Positions
from streamnb.settings import settings_from
from tests.batches import batch_for
from tests.internals import learned_state, model_of
from tests.model.support import learned, shares, statistics_of, table, tickets

BASE = [{"label": "ham", "text": "lunch at noon", "n": 1}, {"label": "spam", "text": "win cash now", "n": 9}]
RETRACTION = {"_key": 7, "_weight": 0}


def teach(model, samples, stamps=None):
    positions = stamps and Positions(*np.array(stamps, np.int64).T[[1, 2, 0]])
    return model.learn(batch_for(model, samples, labeled=True), positions)


@pytest.mark.parametrize("scoring", ["auto", "textbook"])
def test_only_the_latest_sample_of_a_key_counts(scoring):
    model = learned(BASE, scoring=scoring)
    asked = [{"text": "cash prize at noon other", "n": 4}]
    for label, text, n in [("spam", "prize", 3), ("ham", "prize", 3), ("ham", "other words", 5), ("spam", "cash", 2)]:
        sample = {"label": label, "text": text, "n": n}
        model.learn(sample | {"_key": 7})
        assert table(model, asked) == pytest.approx(table(learned([*BASE, sample], scoring=scoring), asked))
    for _ in range(3):
        model.learn(RETRACTION)
        assert table(model, asked) == pytest.approx(table(learned(BASE, scoring=scoring), asked))


EVENTS = st.lists(
    st.fixed_dictionaries(
        {
            "_key": st.sampled_from([1, "1", 2, "two", None]),
            "_weight": st.sampled_from([0, 0.1, 1, 1]),
            "label": st.sampled_from("abc"),
            "text": st.sampled_from(["x y", "y z", "z"]),
            "n": st.sampled_from([0.1, 0.2, 7, 1e9]),
        }
    ),
    max_size=20,
)


@pytest.mark.parametrize("covariance", ["diagonal", "full", "shared"])
@settings(max_examples=60)
@given(EVENTS, st.randoms(use_true_random=False))
def test_any_order_of_arrival_gives_the_model_of_the_latest(covariance, events, dice):
    model = Classifier(scoring="textbook", covariance=covariance)
    arrivals = dice.sample(list(enumerate(events)), len(events))
    while arrivals:
        size = dice.randint(1, 5)
        batch = arrivals[:size]
        arrivals = arrivals[size:]
        teach(model_of(model), [event for _, event in batch], [(1 + n // 4, n % 4 // 2, n % 2) for n, _ in batch])
    latest = {str(event["_key"] or -number): event for number, event in enumerate(events)}
    expected = learned([event | {"_key": None} for event in latest.values()], scoring="textbook")
    assert statistics_of(model) == pytest.approx(statistics_of(expected), rel=1e-6, abs=1e-9)


def test_each_outcome_is_counted():
    model = Model(settings_from({}))
    sample = BASE[0] | {"_key": 7}
    events = [sample, sample, sample, RETRACTION, RETRACTION, {"_key": 8, "_weight": 0}]
    lesson = teach(model, events, [(time, 0, 0) for time in (10, 20, 15, 30, 40, 50)])
    assert lesson.keys == {"new": 1, "replaced": 1, "stale": 1, "retracted": 1, "unknown": 2}


def test_retracting_a_huge_value_leaves_the_true_variance():
    model = Classifier(scoring="textbook")
    for key, x in enumerate([0.1, 0.2, 0.3, 1e9]):
        model.learn({"label": "a", "x": x, "_key": key if key > 1 else None})
    model.learn({"_key": 3, "_weight": 0})
    assert statistics_of(model)["a", "x", "variance"] == pytest.approx(0.02 / 3)


@pytest.mark.parametrize("settings", [{"max_memory": "100KB"}, {"half_life": 1000}])
def test_no_count_goes_negative_after_eviction_or_decay(settings):
    model = learned([{"_key": 7, "label": "a", "text": "rare1 rare2 common"}], **settings)
    model.learn([{"label": "ab"[n % 2], "text": f"common mark{n % 2} w{n}"} for n in range(1000)])
    model.learn({"label": "a", "text": "rare1", "_weight": 0.25})
    model.learn(RETRACTION)
    counts = learned_state(model).statistics.counts
    assert counts.entries().counts.min() >= 0 <= counts.totals.tokens.min()
    assert model.predict({"text": "rare2"})[0].reason == "no_evidence"


def test_a_retracted_sample_leaves_the_pool_the_classes_and_a_saved_model(tmp_path):
    model = learned([*BASE, {"_key": 7, "label": "typo", "text": "confidential"}])
    model.learn(RETRACTION)
    model.save(tmp_path / "model")
    assert sorted(shares(model, {"text": "cash"})) == sorted(model.classes) == ["ham", "spam"]
    assert model_of(model).state(keep_samples=True)["learned"]["samples"]["pool"]["log"]["notes"]["labels"].size == 2
    assert b"confidential" not in (tmp_path / "model").read_bytes()


def test_a_correction_takes_effect_before_the_next_fit():
    wrong = [{"_key": n, "label": 0, "text": f"promo code voucher w{n}"} for n in range(20)]
    model = learned([{"label": s["label"], "text": s["text"]} for s in tickets(3000)] + wrong)
    assert shares(model, {"text": "promo code"})["0"] > 0.8
    model.learn([sample | {"label": 1} for sample in wrong])
    assert shares(model, {"text": "promo code"})["1"] > 0.8


def test_the_oldest_keys_are_forgotten_and_their_samples_still_count():
    model = Model(settings_from({"model": {"max_memory": "200KB"}}))
    for first in range(0, 2000, 100):
        keys = range(first, first + 100)
        teach(model, [BASE[0] | {"_key": key} for key in keys], [(1000 + key, 0, key) for key in keys])
    gauges = model.gauges()
    assert 100 < gauges.keys == 3000 - gauges.oldest_key_ms < 2000
    lesson = teach(model, [{"_key": 0, "_weight": 0}, {"_key": 1999, "_weight": 0}])
    assert (lesson.keys["unknown"], lesson.keys["retracted"], model.class_weights()) == (1, 1, {"ham": 1999})


def test_the_default_memory_remembers_250_000_short_texts():
    model = Classifier()
    text = " ".join(f"word{n}" for n in range(18))
    for first in range(0, 330_000, 30_000):
        model.learn([{"_key": key, "label": key % 2, "text": text} for key in range(first, first + 30_000)])
        assert model_of(model).gauges().keys >= min(first + 30_000, 250_000)


def test_a_key_in_both_merged_models_counts_once():
    first, second = (
        learned([*BASE, {"_key": 7, "label": label, "text": "prize", "n": 4}]) for label in ("ham", "spam")
    )
    expected = learned([*BASE, *BASE, {"label": "spam", "text": "prize", "n": 4}])
    assert statistics_of(first.merge(second)) == pytest.approx(statistics_of(expected))


@pytest.mark.parametrize("later", [{"label": "ham", "text": "prize"}, {"_weight": 0}], ids=["correction", "retraction"])
@pytest.mark.parametrize("wild", ["own time", "record time", "own time, in a file"])
def test_a_time_far_ahead_does_not_lock_its_key(later, wild):
    model = Model(settings_from({}))
    now = int(1000 * time.time())
    in_2100 = 4_102_444_800_000
    first = {"_key": 7, "label": "spam", "text": "prize"} | ({} if wild == "record time" else {"_time": in_2100})
    stamps = [[(in_2100 if wild == "record time" else now, 0, 0)], [(now + 1, 0, 1)]]
    for sample, stamp in zip([first, later | {"_key": 7, "_time": now + 1}], stamps, strict=True):
        teach(model, [sample], None if "file" in wild else stamp)
    assert "spam" not in model.class_weights()
