"""The sums of one space of vectors: each class's mean, and the scatter about those means, which all classes share.

The scatter of 4,096 numbers would take 134 MB. So that of a long vector is kept *folded*: multiplied by a fixed matrix
of few columns. That still adds and subtracts, and gives the largest directions back (Nyström's approximation).
"""

from typing import NamedTuple, Self

import numpy as np

from streamnb.arrays.growing import padded
from streamnb.arrays.hashing import GOLDEN, U64
from streamnb.arrays.jit import Floats, Int32s, Ints, Singles
from streamnb.model.saved import Saved, State
from streamnb.model.statistics.statistic import RESIDUE

WHOLE_UP_TO = 512
FOLDED_RANK = 128

_CELLS_AT_ONCE = 2**19


def folded(values: Floats, rank: int) -> Floats:
    """[rows, rank] the sums of every `rank`-th column. To fold by 128 and then by 64 is to fold by 64."""
    rows, size = values.shape
    sums: Floats = padded(values, (rows, -(-size // rank) * rank)).reshape(rows, -1, rank).sum(axis=1)
    return sums


def signs(size: int) -> Floats:
    """[size] 1 or -1, as by chance, so that numbers which go together do not pile up. Snapshots depend on these."""
    bits = np.arange(1, size + 1, dtype=U64) * GOLDEN
    return np.where((bits ^ bits >> U64(29)) * GOLDEN >> U64(63), 1.0, -1.0)


class VectorSums(NamedTuple):
    """It never changes, so copies of the statistics share it."""

    weights: Floats  # [classes]
    means: Floats  # [classes, size]
    squares: Floats  # [size] the scatter's diagonal
    scatter: Floats  # [size, rank] with its columns signed and folded

    @classmethod
    def empty(cls, classes: int, size: int) -> Self:
        rank = size if size <= WHOLE_UP_TO else FOLDED_RANK
        return cls(np.zeros(classes), np.zeros((classes, size)), np.zeros(size), np.zeros((size, rank)))

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self.means, self.squares, self.scatter))

    @property
    def rank(self) -> int:
        return int(self.scatter.shape[1])

    def resized(self, classes: int) -> Self:
        means = padded(self.means, (classes, self.squares.size))
        return self._replace(weights=padded(self.weights, (classes,)), means=means)

    def only(self, classes: Ints) -> Self:
        return self._replace(weights=self.weights[classes], means=self.means[classes])

    def scaled(self, factor: float) -> Self:
        return type(self)(factor * self.weights, self.means, factor * self.squares, factor * self.scatter)

    def with_rank(self, rank: int) -> Self:
        return self if rank == self.rank else self._replace(scatter=folded(self.scatter, rank))

    def plus(self, vectors: Singles, labels: Int32s, weights: Floats) -> Self:
        """With these vectors too, or without them if their weights are negative."""
        sums = self
        step = _CELLS_AT_ONCE // self.squares.size
        for first in range(0, labels.size, step):
            span = slice(first, first + step)
            sums = sums._plus(vectors[span].astype(float), labels[span], weights[span])
        return sums

    def _plus(self, vectors: Floats, labels: Int32s, weights: Floats) -> Self:
        classes, places = np.unique(labels, return_inverse=True)
        totals = np.bincount(places, weights).astype(float)
        shares = np.zeros((classes.size, labels.size))
        shares[places, np.arange(labels.size)] = weights / totals[places]
        means = shares @ vectors
        return self._joined(classes, totals, means, vectors - means[places], weights)

    def merged(self, other: Self, classes: Int32s) -> Self:
        """With the other's too, whose classes have these numbers here."""
        rank = min(self.rank, other.rank)
        scatter = self.with_rank(rank).scatter + other.with_rank(rank).scatter
        both = self._replace(squares=self.squares + other.squares, scatter=scatter)
        return both._joined(classes, other.weights, other.means, other.means[:0], np.zeros(0))

    def _joined(self, classes: Int32s, totals: Floats, means: Floats, residuals: Floats, weights: Floats) -> Self:
        """Welford's update for groups (Chan, Golub and LeVeque), given the groups' own weighted `residuals`."""
        before = self.weights[classes]
        after = before + totals
        after[after <= RESIDUE * before] = 0
        shares = np.divide(totals, after, out=np.zeros(after.size), where=after > 0)
        gaps = means - self.means[classes]
        new_weights = self.weights.copy()
        new_means = self.means.copy()
        new_weights[classes] = after
        new_means[classes] = (self.means[classes] + shares[:, None] * gaps) * (after > 0)[:, None]
        deviations = np.concatenate([residuals, gaps])
        weighted = deviations * np.concatenate([weights, before * shares])[:, None]
        scatter = weighted.T @ folded(deviations * signs(self.squares.size), self.rank)
        scatter += self.scatter
        squares = np.maximum(self.squares + (weighted * deviations).sum(axis=0), 0)
        return type(self)(new_weights, new_means, squares, scatter)

    def state(self) -> State:
        return self._asdict()

    @classmethod
    def load(cls, saved: Saved, classes: int, size: int) -> Self:
        scatter = saved.floats("scatter", size, None, low=-1e150, high=1e150)
        rank = scatter.shape[1]
        saved.require("scatter", rank == size or (rank < size and rank.bit_count() == 1), "it has an odd width")
        means = saved.floats("means", classes, size, low=-1e50, high=1e50)
        return cls(
            saved.floats("weights", classes, low=0, high=1e150),
            means,
            saved.floats("squares", size, low=0, high=1e150),
            scatter,
        )
