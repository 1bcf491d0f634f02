"""Auto scoring: what the blend gains, and the guards that keep it from going wrong."""

import copy
from concurrent.futures import Future
from pathlib import Path

import numpy as np
import pytest

from streamnb import Classifier
from streamnb.arrays.logarithm import fast_log
from streamnb.evaluation.trial import evaluate
from streamnb.model.tuning.newton import Examples, minimise
from streamnb.settings import Settings
from tests.internals import fit_of, model_of
from tests.model.support import accuracy, learned, shares, table, tickets

TRAIN = tickets(3000)
TEST = tickets(2000, seed=1)


def sensors(count, seed=0, classes=4):
    """Eight numbers that nearly repeat each other, so that the class shows mostly in their differences."""
    random = np.random.default_rng(seed)
    centers = np.random.default_rng(99).normal(size=(classes, 8))
    labels = random.integers(classes, size=count)
    values = centers[labels] + 3 * random.normal(size=(count, 1)) + 0.7 * random.normal(size=(count, 8))
    return [
        {"label": label} | {f"x{dim}": x for dim, x in enumerate(row)}
        for label, row in zip(labels.tolist(), values.tolist(), strict=True)
    ]


def overconfidence(model, samples):
    return np.mean([answer.confidence for answer in model.predict(samples)]) - accuracy(model, samples)


@pytest.mark.parametrize(("train", "test"), [(TRAIN, TEST), (sensors(2000), sensors(1000, seed=1))])
def test_it_beats_textbook_scoring_and_knows_how_sure_it_is(train, test):
    model = learned(train)
    assert accuracy(model, test) > accuracy(learned(train, scoring="textbook"), test) + 0.01
    assert abs(overconfidence(model, test)) < 0.03


def test_text_with_words_that_occur_once_is_fitted():
    def texts(samples):
        return [{"label": one["label"], "text": f"{one['text']} {one['id'].replace('-', 'x')}"} for one in samples]

    train = texts(tickets(3000, classes=30))
    test = texts(tickets(1000, seed=1, classes=30))
    assert abs(overconfidence(learned(train), test)) < 0.07


@pytest.mark.parametrize(("stream", "least"), [("sms_spam", 0.983), ("reuters_r8", 0.955), ("segment", 0.945)])
def test_real_streams(stream, least):
    file = Path(__file__).parents[3] / f"shared/streams/{stream}.jsonl.gz"
    if not file.exists():
        pytest.skip("the data is absent")
    scores = evaluate(file, Settings())
    assert scores["accuracy"] > least and scores["ece"] < 0.03


def test_requests_that_lack_usual_fields():
    halved = [{key: sample[key] for key in ("label", "x0", "x1", "x2", "x3")} for sample in sensors(1000, seed=1)]
    model = learned(sensors(2000))
    specialist = learned(sensors(2000), only=["x0", "x1", "x2", "x3"])
    assert accuracy(model, halved) > accuracy(specialist, halved) - 0.02


def test_training_rows_with_gaps():
    random = np.random.default_rng(0)
    gappy = [{k: v for k, v in sample.items() if k == "label" or random.random() > 0.2} for sample in sensors(3000)]
    assert (
        accuracy(learned(gappy), sensors(1000, seed=1)) > accuracy(learned(sensors(3000)), sensors(1000, seed=1)) - 0.03
    )


@pytest.mark.parametrize("extreme", [1e12, -1e300])
@pytest.mark.parametrize(("place", "batch"), [(0, 1000), (500, 1000), (8, 1), (150, 1)])
def test_one_extreme_value_does_not_ruin_its_field(extreme, place, batch):
    samples = [{"label": n % 2, "x": 1e4 + n % 2 + 0.001 * (n % 97)} for n in range(place + 200)]
    samples[place]["x"] = extreme
    model = Classifier()
    for first in range(0, len(samples), batch):
        model.learn(samples[first : first + batch])
    assert accuracy(model, [{"label": 0, "x": 1e4 + 0.05}, {"label": 1, "x": 1e4 + 1.05}]) == 1


def readings(count, scale):
    return [{"label": n % 2, "x": scale * (1 + n % 2 + 0.003 * (n % 97))} for n in range(count)]


@pytest.mark.parametrize("before", [[{"label": n % 2, "x": 0} for n in range(300)], readings(300, 1)])
def test_a_lasting_change_of_scale_is_learned(before):
    model = learned(before)
    model.learn(readings(600, 1e7))
    assert accuracy(model, readings(100, 1.01e7)) == 1


def test_a_fault_code_that_recurs_is_learned_and_harms_nothing():
    model = learned(readings(300, 1))
    model.learn(
        [{"label": "fault", "x": 9999} if n % 50 == 0 else sample for n, sample in enumerate(readings(1000, 1))]
    )
    assert accuracy(model, [*readings(100, 1), {"label": "fault", "x": 9999}]) == 1


def test_a_row_number_in_a_sorted_file_does_not_decide_new_rows():
    ordered = sorted(TRAIN, key=lambda sample: sample["label"])
    model = learned([sample | {"row": row} for row, sample in enumerate(ordered)])
    later = [sample | {"row": len(TRAIN) + row} for row, sample in enumerate(TEST)]
    assert accuracy(model, later) > accuracy(learned(TRAIN), TEST) - 0.03


def test_an_evenly_spread_sensor_is_no_counter():
    heats = np.random.default_rng(0).uniform(0, 100, 1000).tolist()
    model = learned([{"label": "hot" if heat > 80 else "fine", "heat": heat} for heat in heats])
    assert model.predict({"heat": 104})[0].label == "hot"


def test_junk_fields_cost_little():
    def with_junk(samples, seed):
        dice = np.random.default_rng(seed)
        return [
            sample
            | {
                "uid": f"u{seed}-{n}",
                "one": 1,
                "noise": dice.normal(),
                "pick": f"k{dice.integers(9)}",
                "at": 1e9 * seed + n,
            }
            for n, sample in enumerate(samples)
        ]

    assert accuracy(learned(with_junk(TRAIN, 1)), with_junk(TEST, 2)) > accuracy(learned(TRAIN), TEST) - 0.015


def test_repeated_rows_do_not_leak_across_folds():
    model = learned([sample | {"id": f"{sample['id']}-{copy}"} for sample in TRAIN[:1000] for copy in range(10)])
    assert accuracy(model, TEST) > accuracy(learned(TRAIN[:1000]), TEST) - 0.02
    assert abs(overconfidence(model, TEST)) < 0.04


def test_a_few_templates_with_some_wrong_labels():
    texts = [f"the service {name} has reported that something went wrong" for name in ("alpha", "beta", "gamma")]
    model = learned([{"label": (n + (n % 30 < 3)) % 3, "text": texts[n % 3]} for n in range(900)])
    assert accuracy(model, [{"label": label, "text": text} for label, text in enumerate(texts)]) == 1


def test_confidence_is_in_the_labels_as_they_are_given():
    assert abs(overconfidence(learned(tickets(3000, noise=0.15)), tickets(2000, seed=1, noise=0.15))) < 0.03


@pytest.mark.parametrize("make", [tickets, sensors])
def test_one_label_a_class_is_not_overconfident(make):
    firsts = [{sample["label"]: sample for sample in make(60, seed, classes=6)} for seed in range(2, 8)]
    assert np.mean([overconfidence(learned(list(one.values())), make(300, 1, classes=6)) for one in firsts]) < 0.15


def test_a_new_label_counts_at_once():
    model = learned(TRAIN)
    asked = {"text": "chargeback"}
    before = shares(model, asked)["2"]
    model.learn(TRAIN[0] | {"label": 2, "text": "chargeback"})
    assert shares(model, asked)["2"] > before + 0.1


def test_hundreds_of_classes():
    train = tickets(6000, classes=200)
    test = tickets(1000, seed=1, classes=200)
    assert accuracy(learned(train), test) > accuracy(learned(train, scoring="textbook"), test)
    assert abs(overconfidence(learned(train), test)) < 0.05


def test_hundreds_of_fields():
    values = np.random.default_rng(0).normal(size=(1200, 300)) + 0.2 * (np.arange(1200) % 2)[:, None]
    samples = [{"label": n % 2, "x": row} for n, row in enumerate(values.tolist())]
    assert accuracy(learned(samples[:800]), samples[800:]) > 0.92


def test_weights_saved_without_samples_outlast_a_small_new_pool(tmp_path):
    learned(TRAIN).save(tmp_path / "model")
    model = Classifier.load(tmp_path / "model")
    model.learn([sample for sample in tickets(1200, seed=2) if sample["label"] == 0])
    assert accuracy(model, TEST) > accuracy(learned(TRAIN), TEST) - 0.02


class Deferred:
    def submit(self, work):
        self.work = work
        self.future = Future()
        return self.future


def test_answers_do_not_wait_for_a_fit_in_the_background():
    model = learned(TRAIN[:2000])
    executor = Deferred()
    model.predict({})
    model.learn(TRAIN[2000:])
    model_of(model).tune(executor)
    model.learn({"label": "newcomer", "novel": 1})
    assert fit_of(model_of(model)).rows == 2000
    executor.future.set_result(executor.work())
    model_of(model).tune(executor)
    assert fit_of(model_of(model)).rows == 3000
    executor.future.set_result(executor.work())  # The review of drift, which comes next.
    assert table(model, TEST[:5]).shape == (5, 4)


def test_newton_agrees_with_scikit_learn():
    from sklearn.linear_model import LogisticRegression

    random = np.random.default_rng(0)
    x = random.normal(size=(300, 3))
    y = (x @ [1, -2, 0] + random.normal(size=300) > 0).astype(np.int32)
    views = np.stack([x * y[:, None], x * (1 - y[:, None])], axis=1)
    found = minimise(
        Examples(views, np.zeros((300, 2)), np.column_stack([y, 1 - y]), np.ones(300)),
        np.zeros(5),
        2.0,
        np.full(5, -np.inf),
    )
    # Two penalised biases act as one intercept on a constant feature of √2.
    peer = LogisticRegression(C=0.5, fit_intercept=False, tol=1e-10).fit(np.column_stack([x, np.full(300, 2**0.5)]), y)
    assert found[:3] == pytest.approx(peer.coef_[0, :3], abs=1e-4)


def test_the_fast_logarithm():
    from numba import njit

    log = njit(lambda value: fast_log(value))
    values = np.exp(np.random.default_rng(0).uniform(-600, 600, 2000))
    assert [log(value) for value in values] == pytest.approx(np.log(values), abs=1e-10)


@pytest.mark.parametrize("memory", ["300KB", "256MB"])
def test_whole_and_partial_requests_do_not_disturb_each_other(memory):
    requests = [sample if number % 3 else {"text": sample["text"]} for number, sample in enumerate(TEST[:300])]
    model = learned(TRAIN[:1000], max_memory=memory)
    model.predict({})
    apart = [table(copy.deepcopy(model), [request])[0] for request in requests[:30]]
    assert table(model, requests)[:30] == pytest.approx(np.array(apart))


@pytest.mark.parametrize(
    ("draw", "limit", "beyond"),
    [
        (lambda dice: dice.normal(70, 5, 6000), 80, [110, 500, 1e300]),
        (lambda dice: dice.lognormal(4, 1.3, 6000).round(2), 1000, [1e6]),
        (lambda dice: dice.integers(6000, size=6000), 5000, [6100]),
        (lambda dice: dice.integers(10**7, size=6000), 9 * 10**6, [2 * 10**7]),
    ],
)
def test_a_number_beyond_all_that_were_learned_is_read_as_the_nearest(draw, limit, beyond):
    values = draw(np.random.default_rng(0)).tolist()
    model = learned([{"label": "high" if x > limit else "fine", "x": x} for x in values], explain=1)
    for x in beyond:
        (answer,) = model.predict({"x": x})
        assert answer.probabilities["high"] > 0.8
        assert answer.explanation[0]["value"] == x
    assert shares(model, {"x": min(values) - 10 * limit})["fine"] > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_rows_that_repeat_get_their_share(seed):
    counts = {("web", "fraud"): 400, ("web", "ok"): 3600, ("shop", "fraud"): 16, ("shop", "ok"): 25_000}
    samples = [{"channel": channel, "label": label} for (channel, label), count in counts.items() for _ in range(count)]
    np.random.default_rng(seed).shuffle(samples)
    assert shares(learned(samples), {"channel": "web"})["fraud"] == pytest.approx(0.1, abs=0.02)
