"""The weights that blend the likelihoods under auto scoring."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from streamnb.arrays.growing import padded
from streamnb.arrays.jit import Floats, Int32s, Ints
from streamnb.model.rows import NOWHERE, State
from streamnb.model.saved import Saved
from streamnb.model.scoring.scorer import Scorer, ViewWeights
from streamnb.model.views.linear import NO_MARGINS, Margins
from streamnb.model.views.numbers import NumberWeights
from streamnb.model.views.profiles import SOFT, WORD_VIEWS
from streamnb.samples.channels import CHANNEL_COUNT, WORD

NUMBER = CHANNEL_COUNT
"""A field's weights have a row for each of its channels, and then one for its number."""

START_JOINT = 0.1
MAX_WEIGHT = 1e12


def starting_weights(texts: float, categories: float, numbers: float) -> Floats:
    """One field's weights before any fit, given how many of each kind of evidence a sample has."""
    weights = np.zeros((CHANNEL_COUNT + 1, WORD_VIEWS))
    weights[:, 0] = 0.5 / np.sqrt(max(categories, 1))
    weights[NUMBER, 0] = 0.5 / np.sqrt(max(numbers, 1))
    weights[WORD] = 0
    weights[WORD, SOFT] = 1 / np.sqrt(max(texts, 1))
    return weights


@dataclass
class Blend:
    fields: Floats  # [fields, CHANNEL_COUNT + 1, WORD_VIEWS]
    newcomer: Floats  # [CHANNEL_COUNT + 1, WORD_VIEWS] for a field that appears after the fit
    joint: float
    bias: Floats  # [classes]
    noise: float = 0.0
    """The share of labels that no evidence explains, and so of each answer that is left to the prior."""

    @classmethod
    def unfitted(cls, *, blended: bool) -> Self:
        """Textbook scoring gives every likelihood the weight 1."""
        newcomer = starting_weights(1, 1, 1) if blended else np.ones((CHANNEL_COUNT + 1, WORD_VIEWS))
        return cls(np.zeros((0, *newcomer.shape)), newcomer, START_JOINT if blended else 1.0, np.zeros(0))

    def resize(self, classes: int, fields: int) -> None:
        self.fields = padded(self.fields, (fields, *self.newcomer.shape), self.newcomer)
        self.bias = padded(self.bias, (classes,))

    def keep_fields(self, kept: Ints) -> None:
        self.fields = self.fields[kept[kept < len(self.fields)]]

    def lens(self, scorer: Scorer, margins: Margins) -> ViewWeights:
        """Everything adds to one view, which is the answer."""
        tokens = np.ascontiguousarray(self.fields[:, :CHANNEL_COUNT]).reshape(-1, WORD_VIEWS)
        numbers = NumberWeights(self.fields[:, NUMBER, 0].copy(), np.zeros(len(self.fields), np.int32), self.joint, 0)
        return scorer.lens(tokens, margins, numbers, np.zeros(len(tokens), np.int32))

    def merge(self, other: "Blend", fields: Int32s, classes: Int32s, share: float, field_shares: Floats) -> None:
        """Averages. The other has `share` of all samples, and `field_shares` of those with each of its fields."""
        kept = fields != NOWHERE
        self.fields[fields[kept]] += field_shares[kept, None, None] * (other.fields[kept] - self.fields[fields[kept]])
        self.newcomer = self.newcomer + share * (other.newcomer - self.newcomer)
        self.joint += share * (other.joint - self.joint)
        self.noise += share * (other.noise - self.noise)
        self.bias *= 1 - share
        self.bias[classes] += share * other.bias

    def state(self) -> State:
        return {name: np.copy(value) if isinstance(value, np.ndarray) else value for name, value in vars(self).items()}

    @classmethod
    def load(cls, saved: Saved, shape: tuple[int, int]) -> Self:
        def weights(key: str, *axes: int) -> Floats:
            return saved.floats(key, *axes, low=-MAX_WEIGHT, high=MAX_WEIGHT).copy()

        classes, fields = shape
        return cls(
            weights("fields", fields, CHANNEL_COUNT + 1, WORD_VIEWS),
            weights("newcomer", CHANNEL_COUNT + 1, WORD_VIEWS),
            saved.number("joint", -MAX_WEIGHT, MAX_WEIGHT),
            weights("bias", classes),
            saved.number("noise", 0, 1),
        )


class Fit(NamedTuple):
    whole: Blend
    partial: Blend
    """For requests that lack a field which nearly every sample had."""
    margins: Margins = NO_MARGINS
    rows: int = 0
    """Of the pool that it was fitted on."""

    @classmethod
    def of(cls, blend: Blend) -> "Fit":
        return cls(blend, blend).copy()

    def copy(self) -> "Fit":
        return self._replace(whole=Blend(**self.whole.state()), partial=Blend(**self.partial.state()))

    def state(self) -> State:
        return {name: getattr(self, name).state() for name in ("whole", "partial", "margins")} | {"rows": self.rows}

    @classmethod
    def load(cls, saved: Saved, shape: tuple[int, int]) -> "Fit":
        whole, partial = (Blend.load(saved.part(name), shape) for name in ("whole", "partial"))
        return cls(whole, partial, Margins.load(saved.part("margins"), shape[0]), saved.count("rows"))
