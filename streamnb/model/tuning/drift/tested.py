"""How the experts did on the latest labels, and the weights that this earns them."""

from typing import NamedTuple, Self

import numpy as np

from streamnb.arrays.jit import Floats, Ints
from streamnb.model.saved import Saved, State
from streamnb.model.tuning.drift.experts import EXPERTS

LOYALTY = 0.5
"""The first expert starts with this many labels to its credit. A rare class has few to set against them."""

HALF_LIFE = 700
"""A label has half the say in the weights after so many more."""

STEPS = 40
LEAST_WEIGHT = 0.02


class Tested(NamedTuple):
    """How the experts did on some samples."""

    serials: Ints  # [samples]
    chances: Floats  # [samples, experts] the probability that each gave the label

    @classmethod
    def nothing(cls) -> Self:
        return cls(np.empty(0, np.int64), np.empty((0, len(EXPERTS))))

    def among(self, serials: Ints) -> Self:
        is_kept = np.isin(self.serials, serials)
        return type(self)(self.serials[is_kept], self.chances[is_kept])

    def extended(self, serials: Ints, chances: Floats) -> Self:
        return type(self)(np.append(self.serials, serials), np.concatenate([self.chances, chances]))

    def weights(self) -> Floats:
        """[experts] those of the mixture that best explains the labels, by expectation-maximisation."""
        chances = self.chances
        says = 0.5 ** (np.arange(len(chances))[::-1] / HALF_LIFE)
        credit = LOYALTY * np.eye(len(EXPERTS))[0]
        # What all experts agree on is shared out to none, or the many easy labels would slow every step.
        disputed = chances - chances.min(axis=1, keepdims=True)
        weights = np.full(len(EXPERTS), 1 / len(EXPERTS))
        for _ in range(STEPS):
            weights = weights * ((says / (chances @ weights)) @ disputed) + credit
            weights /= weights.sum()
        weights[1:] *= weights[1:] >= LEAST_WEIGHT
        weights /= weights.sum()
        return weights

    def gain(self, weights: Floats, burst: int) -> float:
        """The log of how much likelier such a mixture makes the labels than the first expert does.

        The `burst` of labels in a row on which it gains most is left out.
        """
        sums = np.append(0, np.log(self.chances @ weights / self.chances[:, 0]).cumsum())
        return float(sums[-1] - (sums[burst:] - sums[: sums.size - burst]).max()) if burst < sums.size else 0.0

    def state(self) -> State:
        chances = {expert.name: self.chances[:, index] for index, expert in enumerate(EXPERTS)}
        return {"serials": self.serials, "chances": chances}

    @classmethod
    def load(cls, saved: Saved) -> Self:
        serials = saved.array("serials", np.int64, None)
        chances = [saved.part("chances").floats(expert.name, serials.size, low=1e-12, high=2) for expert in EXPERTS]
        return cls(serials, np.column_stack(chances))
