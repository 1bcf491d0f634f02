"""The linear discriminant: each class is a normal distribution about its mean, and all have one covariance.

The means are as they stand, so a label counts at once. The covariance is taken at each fit, as a `Whitening`.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamnb.arrays.jit import Floats, Ints, Singles
from streamnb.model.numbering import NOWHERE, Kept, Renumbering, Shape
from streamnb.model.saved import Saved, State
from streamnb.model.statistics import Statistics
from streamnb.model.statistics.units import TINY
from streamnb.model.statistics.vector_moments import reindexed, renumbered, saved_spaces, spaces_state
from streamnb.model.views.estimates import Estimates, Query, Scores
from streamnb.model.views.vectors.whitening import Whitening, center_of
from streamnb.model.views.view import VECTORS, Makeup, Parameters, Trainer, TrainingSet, View, ViewWeights
from streamnb.samples.vectors import Space, by_space

LEAST_ROWS = 100
"""With fewer, a sphere does as well as a covariance, and the fits that follow every label stay quick."""

MODEST_SAY = 0.15
"""Embeddings are not quite normal, so the discriminant is too sure until a fit has weighed it."""

_LEAST_SPREAD = 1e-3
"""Of the classes' means, as a share of the variance within a class."""


@dataclass(frozen=True, eq=False)
class Whitenings(Parameters):
    by_space: dict[Space, Whitening] = field(default_factory=dict)
    takes_from_tokens = True

    @classmethod
    def of(cls, statistics: Statistics) -> "Whitenings":
        decay = statistics.decay
        spaces = statistics.vectors.spaces.items()
        return cls(
            {space: Whitening.of(sums, decay) for space, sums in spaces if decay * sums.weights.sum() >= LEAST_ROWS}
        )

    @property
    def nbytes(self) -> int:
        return sum(whitening.nbytes for whitening in self.by_space.values())

    def reindexed(self, kept: Kept) -> "Whitenings":
        return Whitenings(reindexed(self.by_space, kept))

    def merged(self, other: "Whitenings", renumbering: Renumbering, shape: Shape, share: float) -> "Whitenings":
        theirs = renumbered(other.by_space, renumbering.fields)
        return Whitenings(self.by_space | theirs if share > 0.5 else theirs | self.by_space)

    def state(self) -> State:
        return spaces_state({space: whitening.state() for space, whitening in self.by_space.items()})

    def loaded(self, saved: Saved, shape: Shape) -> "Whitenings":
        return Whitenings({space: Whitening.load(own, space.size) for space, own in saved_spaces(saved, shape)})


class Discriminant(NamedTuple):
    """One space's classes, once it is centered and whitened."""

    center: Singles  # [size]
    whitening: Whitening
    means: Singles  # [classes, size]

    @classmethod
    def of(cls, estimates: Estimates, space: Space, fitted: Whitenings) -> "Discriminant":
        """Each mean is pulled to the center as far as it is likely to be noise (James and Stein)."""
        sums = estimates.statistics.vectors.spaces[space]
        decay = estimates.statistics.decay
        whitening = fitted.by_space.get(space) or Whitening.round(sums, decay)
        center = center_of(sums)
        counts = decay * sums.weights
        means = whitening.applied_to((sums.means - center).astype(np.float32))
        squares = (means**2).mean(axis=1)
        spread = max((counts @ squares - np.count_nonzero(counts)) / max(counts.sum(), TINY), _LEAST_SPREAD)
        kept = np.maximum(counts / (counts + 1 / spread), 1 - 1 / np.maximum(counts * squares, 1))
        return cls(center.astype(np.float32), whitening, means * kept[:, None].astype(np.float32))

    def judge(self, vectors: Singles) -> tuple[Singles, Floats]:
        """The log likelihoods [vectors, classes], and each vector's mean square distance from its nearest class."""
        whitened = self.whitening.applied_to(vectors - self.center)
        likelihoods = whitened @ self.means.T - (self.means**2).sum(axis=1) / 2
        nearest = (whitened**2).sum(axis=1, dtype=float) - 2 * likelihoods.max(axis=1)
        return likelihoods, nearest / self.center.size


SPHERES = Whitenings()


def vectors_in(query: Query) -> list[tuple[Space, Ints, Singles]]:
    return list(by_space(query.rows.vectors))


class VectorView(View):
    """A view of each field's vector."""

    channel = VECTORS

    def is_usable(self, estimates: Estimates) -> bool:
        return bool(estimates.statistics.vectors.spaces)

    @staticmethod
    def add(found: Ints, field: int, likelihoods: Singles, weights: ViewWeights, scores: Scores) -> None:
        """Adds the log likelihoods [rows, classes] of the rows that were `found` to have a field's vector."""
        if weights.slots[field] != NOWHERE:
            scores.values[found, weights.slots[field]] += weights.values[field] * likelihoods
            scores.has_evidence[found] = True


class NearestMean(VectorView):
    """The log likelihood under a sphere, which is surer than a covariance while the classes lie close together."""

    name = "vectors alone"
    unfitted = SPHERES

    def score(self, query: Query, weights: ViewWeights, scores: Scores) -> None:
        assert isinstance(weights.parameters, Whitenings)
        for space, rows, vectors in query.derive(vectors_in):
            if space in query.estimates.statistics.vectors.spaces:
                discriminant = query.estimates.derive(Discriminant.of, space, weights.parameters)
                likelihoods, distances = discriminant.judge(vectors)
                self.add(rows, space.field, likelihoods, weights, scores)
                scores.vector_distances[space] = (rows, np.log(np.maximum(distances, 1e-6)))


class VectorMeans(NearestMean):
    """The log likelihood under the shared covariance. It comes after `NearestMean`, so that its distances stand."""

    name = "vectors together"

    def starting_weight(self, makeup: Makeup) -> float:
        return MODEST_SAY

    def fit(self, pool: TrainingSet) -> Trainer | None:
        return (lambda _, statistics: Whitenings.of(statistics)) if pool.rows.vectors else None
