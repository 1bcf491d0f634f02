"""The trees: what they add to the other views, where they keep silent, and their kernels."""

import itertools
import random

import numpy as np
import pytest

from streamnb import Classifier
from streamnb.model.views.trees.boosting import boost
from streamnb.model.views.trees.inputs import GAP
from streamnb.model.views.trees.splits import PENALTY, Coded
from tests.internals import fit_of, model_of
from tests.model.support import accuracy, learned, shares, table, tickets
from tests.snapshots.fuzz_loader import TOGETHER


def ruled(count, draw, label, seed=0):
    dice = random.Random(seed)
    return [sample | {"label": label(sample)} for sample in (draw(dice) for _ in range(count))]


def orders(count, seed=0):
    """Neither `gift` nor `amount` says anything alone, and `city` and `noise` say nothing at all."""

    def draw(dice):
        city = f"c{dice.randrange(30)}"
        return {"gift": dice.random() < 0.5, "amount": dice.gauss(0, 1), "city": city, "noise": dice.random()}

    return ruled(count, draw, lambda order: "ab"[order["gift"] != (order["amount"] > 0)], seed)


def has_trees(model):
    model.predict({})
    return fit_of(model_of(model)).parameters[-1].nbytes > 0


def held_out_accuracy(samples):
    split = 3 * len(samples) // 4
    return accuracy(learned(samples[:split]), samples[split:])


def test_fields_that_matter_only_together():
    model = learned(orders(2000))
    answers = model.predict(orders(1000, seed=1))
    assert accuracy(model, orders(1000, seed=1)) > 0.98
    assert np.mean([answer.confidence for answer in answers]) > 0.97


@pytest.mark.parametrize("offset", [0, 1000, -1e12])
def test_thresholds_far_from_zero(offset):
    draw = lambda dice: {"x": offset + dice.uniform(0, 4)}  # noqa: E731
    assert held_out_accuracy(ruled(4000, draw, lambda row: int(2 * (row["x"] - offset)) % 2)) > 0.98


@pytest.mark.parametrize("stores", [8, 200])
def test_a_category_of_many_values_that_matters_with_another(stores):
    def draw(dice):
        return {"store": f"s{dice.randrange(stores)}", "weekend": dice.random() < 0.5, "noise": dice.random()}

    assert held_out_accuracy(ruled(8000, draw, lambda row: (int(row["store"][1:]) + row["weekend"]) % 2)) > 0.97


def test_a_gap_that_matters_with_another_field():
    def draw(dice):
        return {"member": dice.random() < 0.5, "income": dice.gauss(0, 1) if dice.random() < 0.5 else None}

    assert held_out_accuracy(ruled(2000, draw, lambda row: int(row["member"] != (row["income"] is None)))) > 0.99


def test_many_classes():
    draw = lambda dice: {"row": f"r{dice.randrange(60)}", "shift": f"s{dice.randrange(4)}"}  # noqa: E731
    label = lambda row: (int(row["row"][1:]) + 7 * int(row["shift"][1:]) ** 2) % 60  # noqa: E731
    assert held_out_accuracy(ruled(8000, draw, label)) > 0.95


def test_they_are_left_out_where_they_gain_nothing():
    draw = lambda dice: {"plan": dice.choice("abc"), "noise": dice.random(), "luck": dice.random()}  # noqa: E731
    samples = ruled(3000, draw, lambda row: row.pop("luck") < {"a": 0.1, "b": 0.5, "c": 0.8}[row["plan"]])
    assert not has_trees(learned(samples))
    assert not has_trees(learned(tickets(500), only=["text"]))
    assert has_trees(learned(orders(500)))
    assert has_trees(learned(TOGETHER))


def test_a_request_that_lacks_a_field_is_as_sure_as_the_rest_allow():
    model = learned(orders(3000))
    assert shares(model, {"gift": True, "amount": 1.0})["a"] > 0.9
    assert 0.3 < shares(model, {"amount": 1.0, "city": "c1", "noise": 0.5})["a"] < 0.7


def from_atlantis(count, seed):
    return [order | {"label": "new", "city": "atlantis"} for order in orders(count, seed)]


def with_telling_cities(samples):
    """A tenth of the cities have one label, so that the counts of `city` have a say."""
    return [order | {"label": "a"} if order["city"] in ("c0", "c1", "c2") else order for order in samples]


def test_they_do_not_outvote_a_class_that_they_have_not_met():
    model = learned(with_telling_cities(orders(5000)))
    assert has_trees(model)
    model.learn(from_atlantis(8, seed=1))
    assert accuracy(model, from_atlantis(50, seed=2)) > 0.9
    assert accuracy(model, with_telling_cities(orders(500, seed=3))) > 0.98
    assert fit_of(model_of(model)).rows == 5000


def test_a_new_class_is_soon_fitted_where_no_count_has_a_say():
    model = learned(orders(5000))
    assert has_trees(model)
    model.learn(from_atlantis(20, seed=1))
    assert accuracy(model, from_atlantis(50, seed=2)) > 0.9


def test_they_do_not_outvote_a_correction(monkeypatch):
    samples = [order | {"_key": key} for key, order in enumerate(with_telling_cities(orders(5000)))]
    model = learned(samples)
    corrected = [one | {"label": "b"} for one in samples if one["city"] == "c0"]
    assert accuracy(model, corrected) < 0.05
    fitted = fit_of(model_of(model))
    # As while a worker's fit is under way.
    monkeypatch.setattr("streamnb.model.tuning.schedule.OVERTURNED", 0)
    monkeypatch.setattr("streamnb.model.tuning.schedule.EARLY_GROWTH", 1)
    model.learn(corrected)
    assert accuracy(model, corrected) > 0.95
    assert accuracy(model, [one for one in samples if one["city"] != "c0"]) > 0.98
    assert fit_of(model_of(model)).parameters == fitted.parameters


@pytest.mark.parametrize("clock", [lambda row: row, lambda row: 1.7e9 + 0.37 * row, lambda row: 10**12 + 977 * row])
def test_they_do_not_learn_a_row_number_or_a_clock(clock):
    ordered = sorted(orders(3000), key=lambda order: order["label"])
    model = learned([order | {"at": clock(row)} for row, order in enumerate(ordered)])
    assert accuracy(model, [order | {"at": clock(3000 + row)} for row, order in enumerate(orders(500, 1))]) > 0.97


def test_a_sensor_that_was_sorted_is_no_clock():
    draw = lambda dice: {"gift": dice.random() < 0.5, "heat": dice.uniform(0, 100)}  # noqa: E731
    samples = ruled(4500, draw, lambda row: int(row["gift"] != (row["heat"] > 60)))
    backfill = sorted(samples[:2000], key=lambda row: row["heat"])
    assert accuracy(learned(backfill + samples[2000:3500]), samples[3500:]) > 0.98


def test_explanations_name_their_fields_and_values():
    model = learned(orders(3000), explain=2)
    (answer,) = model.predict({"gift": True, "amount": 1.5, "city": "c1", "noise": 0.5})
    assert {(cause["field"], cause["value"]) for cause in answer.explanation} == {("gift", "true"), ("amount", 1.5)}
    odds = np.log(answer.probabilities["a"] / max(answer.probabilities["b"], 1e-6))
    assert sum(cause["contribution"] for cause in answer.explanation) == pytest.approx(odds, rel=0.2)


def test_neither_order_nor_names_change_them():
    samples = orders(1500)
    renamed = [{f"the {name}" if name != "label" else name: one[name] for name in reversed(one)} for one in samples]
    assert table(learned(renamed[::-1]), renamed[:200]) == pytest.approx(
        table(learned(samples), samples[:200]), abs=1e-4
    )


def test_they_are_saved_and_merged(tmp_path):
    model = learned(orders(2000))
    model.save(tmp_path / "model")
    asked = orders(300, seed=1)
    assert (table(Classifier.load(tmp_path / "model"), asked) == table(model, asked)).all()
    small = learned(
        [{"label": "z", "other": 1}, *({name: one[name] for name in reversed(one)} for one in orders(20, 2))]
    )
    small.save(tmp_path / "small")
    merged = Classifier.load(tmp_path / "small")
    merged.merge(Classifier.load(tmp_path / "model"))
    assert accuracy(merged, asked) > 0.97


def test_they_outlast_an_eviction_of_fields():
    model = learned([{"label": "a", "early": 1}, *orders(8000)], max_memory="16MB")
    assert has_trees(model)
    model.learn([one | {f"span{row}_{n}": "x" for n in range(40)} for row, one in enumerate(orders(120, 2))])
    assert "early" not in model_of(model).field_names
    assert accuracy(model, orders(300, seed=1)) > 0.97


def grown_on_noise(classes=3):
    random = np.random.default_rng(0)
    coded = Coded(random.integers(1, 9, (4, 400), np.uint8), np.full(4, 9), np.array([False, False, True, True]))
    labels = ((coded.codes[0] > 4) + (random.random(400) < 0.3)).astype(np.int32) % classes
    return coded, labels, boost(coded, labels, np.ones(400), np.zeros((classes, 400), np.float32), 2**20)


def leaf_of(grown, tree, codes):
    return sum(int(grown.sides[tree, level, codes[own]]) << level for level, own in enumerate(grown.inputs[tree]))


def test_the_first_tree_takes_the_best_split_and_a_newton_step():
    coded, labels, grown = grown_on_noise()
    assert (grown.inputs[0, 0], grown.sides[0, 0, 1:9].tolist()) == (0, [0] * 4 + [1] * 4)
    leaves = np.array([leaf_of(grown, 0, codes) for codes in coded.codes.T])
    sizes = np.bincount(leaves, minlength=64)
    steps = np.bincount(leaves, (labels == 0) - 1 / 3, 64) / (sizes * 2 / 9 + PENALTY)
    assert grown.covers[0].tolist() == sizes.tolist()
    assert np.corrcoef(steps, grown.leaves[0, :, 0])[0, 1] == pytest.approx(1, abs=1e-6)


def test_scores_and_effects_agree_with_a_plain_walk():
    coded, _, grown = grown_on_noise()
    codes = coded.codes[:, :30].copy()
    codes[1, ::2] = GAP
    expected = np.zeros((30, 3))
    for row, tree in itertools.product(range(30), range(len(grown.inputs))):
        known = sum(1 << level for level, own in enumerate(grown.inputs[tree]) if codes[own, row] != GAP)
        is_possible = np.arange(64) & known == leaf_of(grown, tree, codes[:, row]) & known
        expected[row] += np.average(grown.leaves[tree, is_possible, :3], 0, grown.covers[tree, is_possible] + 1e-6)
    needs_value = np.ones(4, np.bool_)
    assert grown.scores(codes, coded.is_category, needs_value)[:, :3] == pytest.approx(expected, abs=1e-3)

    means = np.einsum("tl,tlc->c", grown.covers / 400, grown.leaves)
    effects = grown.effects(codes, needs_value, np.tile([2, 0], (30, 1)))
    assert effects.sum(axis=0) == pytest.approx(expected[:, 2] - expected[:, 0] - (means[2] - means[0]), abs=1e-3)
    assert not effects[1, ::2].any()
