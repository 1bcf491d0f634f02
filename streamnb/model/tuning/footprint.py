"""What the statistics were like at the last fit, to tell when they have changed under it."""

from typing import NamedTuple, Self

import numpy as np

from streamnb.arrays.growing import padded
from streamnb.arrays.jit import Flags, Floats
from streamnb.model.numbering import Kept, Shape
from streamnb.model.saved import Saved, State
from streamnb.model.statistics import Statistics
from streamnb.model.statistics.units import TINY
from streamnb.samples.channels import WORD, by_field

SHIFT = 0.15
"""How far a class's mean can move: a number's in its standard deviations, and a text's length as a share of that.

A backfill that is sorted by a number moves the one, and a few huge texts the other."""

CHANCE = 2.0
"""It can move further by this, over the root of the class's samples."""

LEAST_WEIGHT = 100

SHARE_SHIFT = 0.015
"""How far a class's share of the samples can move, beyond chance. A backfill that is sorted by label moves it."""


class Footprint(NamedTuple):
    """The weight of each class, and its *means*: of each field's number, and of how many words that has."""

    weights: Floats  # [classes]
    means: Floats  # [classes, fields, 2]
    slack: Floats  # [classes, fields, 2] how far each may move

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(0), np.zeros((0, 0, 2)), np.zeros((0, 0, 2)))

    @classmethod
    def of(cls, statistics: Statistics, is_counter: Flags) -> Self:
        counts, _, squares = map(statistics.moments.by_field, statistics.moments.alone)
        means = _means(statistics)
        units = np.dstack([np.sqrt(squares / np.maximum(counts, TINY)), means[:, :, 1]])
        weights = statistics.decay * np.dstack([counts, statistics.counts.totals.samples.T])
        is_watched = (weights >= LEAST_WEIGHT) & (units > 0) & ~is_counter[:, None]
        slack = units * (SHIFT + CHANCE / np.sqrt(np.maximum(weights, 1)))
        return cls(statistics.class_weights(), means, np.where(is_watched, slack, np.inf))

    def resized(self, shape: Shape) -> Self:
        weights = padded(self.weights, (shape.classes,))
        return type(self)(weights, padded(self.means, (*shape, 2)), padded(self.slack, (*shape, 2), np.inf))

    def reindexed(self, kept: Kept) -> Self:
        classes, fields = kept.within(Shape(*self.means.shape[:2]))
        cells = np.ix_(classes, fields)
        return type(self)(self.weights[classes], self.means[cells], self.slack[cells])

    def has_doubled(self, statistics: Statistics, least: float) -> bool:
        """Whether a class has doubled or halved, by at least so many samples."""
        weights = statistics.class_weights()
        less = np.minimum(weights, self.weights)
        more = np.maximum(weights, self.weights)
        return bool(((more > 2 * less) & (more >= less + least)).any())

    def has_shifted(self, statistics: Statistics) -> bool:
        """Whether a class's share has moved, or one of its means."""
        weights = statistics.class_weights()
        moves = np.abs(weights / max(weights.sum(), TINY) - self.weights / max(self.weights.sum(), TINY))
        if moves.max() > SHARE_SHIFT + 0.5 / np.sqrt(max(weights.sum(), 1)):
            return True
        return bool((np.abs(_means(statistics) - self.means) > self.slack).any())

    def state(self) -> State:
        return self._asdict()

    @classmethod
    def load(cls, saved: Saved, shape: Shape) -> Self:
        slack = saved.floats("slack", *shape, 2, low=0, high=np.inf)
        return cls(saved.amounts("weights", shape.classes), saved.floats("means", *shape, 2), slack)


def _means(statistics: Statistics) -> Floats:
    totals = statistics.counts.totals
    words = by_field(totals.tokens)[:, WORD]
    lengths = np.divide(words, totals.samples, out=np.zeros_like(words), where=totals.samples > 1e-9 * words)
    return np.dstack([statistics.moments.by_field(statistics.moments.alone.means), lengths.T])
