"""Made-up streams of text, of numbers and of both."""

from collections.abc import Callable

import numpy as np

from tools.accidents.kinds import Record


def texts(count: int, seed: int) -> list[Record]:
    """Each of eight topics favours its own part of a vocabulary that follows Zipf's law."""
    dice = np.random.default_rng(seed)
    shares = np.exp(0.8 * dice.normal(size=(8, 3000))) / np.arange(10, 3010)
    bounds = (shares / shares.sum(axis=1, keepdims=True)).cumsum(axis=1)
    vocabulary = ["".join(dice.choice(list("abcdefghiklmnoprstu"), dice.integers(3, 9))) for _ in range(3001)]
    records = []
    for number, label in enumerate(dice.integers(8, size=count).tolist()):
        words = np.searchsorted(bounds[label], dice.random(dice.integers(5, 25)))
        records.append({"id": number, "label": f"c{label}", "text": " ".join(vocabulary[word] for word in words)})
    return records


def numbers(count: int, seed: int) -> list[Record]:
    """Ten sensors of different scales. Each of six classes has its own means and correlations."""
    dice = np.random.default_rng(seed)
    centers = 0.5 * dice.normal(size=(6, 10))
    mixes = 0.3 * dice.normal(size=(6, 10, 10))
    scales = 10 ** dice.uniform(-2, 3, 10)
    labels = dice.integers(6, size=count)
    values = scales * (5 + centers[labels] + np.einsum("rij,rj->ri", mixes[labels], dice.normal(size=(count, 10))))
    return [
        {"id": number, "label": f"c{label}"} | {f"x{dim}": value for dim, value in enumerate(row)}
        for number, (label, row) in enumerate(zip(labels.tolist(), values.tolist(), strict=True))
    ]


def orders(count: int, seed: int) -> list[Record]:
    """A skewed amount, an age, two categories and a remark, which tell the class together."""
    dice = np.random.default_rng(seed)
    records = []
    for number in range(count):
        amount = round(dice.lognormal(4, 1.2), 2)
        age = int(dice.integers(18, 80))
        plan = int(dice.integers(4))
        is_abroad = bool(dice.random() < 0.2)
        risk = np.log(amount) - 0.6 * plan + 2 * (is_abroad and age < 40) + 0.4 * dice.normal()
        label = int(np.searchsorted([3, 4.8], risk))
        remark = [f"w{word}" for word in dice.integers(10 * label, 10 * label + 100, size=5)]
        evidence = {"amount": amount, "age": age, "plan": f"p{plan}", "abroad": is_abroad, "remark": " ".join(remark)}
        records.append({"id": number, "label": f"c{label}"} | evidence)
    return records


GENERATED: list[Callable[[int, int], list[Record]]] = [texts, numbers, orders]
