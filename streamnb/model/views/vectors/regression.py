"""A logistic regression on the pool's vectors. It finds the borders that means and one covariance miss."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from streamnb.arrays.descent import descend
from streamnb.arrays.jit import Floats, Int32s, Ints, Singles
from streamnb.model.numbering import NOWHERE, Kept, Renumbering, Shape, numbers_after, translate
from streamnb.model.rows import Rows
from streamnb.model.saved import Saved, State
from streamnb.model.statistics import Statistics
from streamnb.model.statistics.vector_moments import reindexed, renumbered, saved_spaces, spaces_state
from streamnb.model.views.estimates import Estimates, Query, Scores
from streamnb.model.views.vectors.discriminant import (
    LEAST_ROWS,
    MODEST_SAY,
    SPHERES,
    Discriminant,
    VectorView,
    vectors_in,
)
from streamnb.model.views.vectors.whitening import center_of, standard_scales
from streamnb.model.views.view import Parameters, Trainer, TrainingSet, ViewWeights
from streamnb.samples.vectors import Space, by_space

PENALTY = 0.05
"""On the squares of the weights, for inputs of about the length 1."""

STEPS = 25
MAX_PRODUCTS = 5e8
"""Rows times numbers times classes. Past it, it learns from fewer rows."""

_LARGEST = 1e20


class Regression(NamedTuple):
    """For the classes that it has met."""

    classes: Int32s  # [met] or NOWHERE, once gone
    weights: Singles  # [met, size]
    biases: Singles  # [met]

    def likelihoods(self, vectors: Singles, classes: int, by_means: Callable[[], Singles]) -> Singles:
        """[vectors, classes] A class that it has not met keeps the odds that the means give it against the best met."""
        is_there = self.classes != NOWHERE
        met = self.classes[is_there]
        scores = (vectors @ self.weights.T + self.biases)[:, is_there]
        likelihoods = np.zeros((len(vectors), classes), np.float32)
        if 0 < met.size < classes:
            likelihoods = MODEST_SAY * by_means()
            likelihoods += scores.max(axis=1, keepdims=True) - likelihoods[:, met].max(axis=1, keepdims=True)
        likelihoods[:, met] = scores
        return likelihoods

    def renumbered(self, classes: Int32s) -> "Regression":
        return self._replace(classes=translate(self.classes, classes))


@dataclass(frozen=True, eq=False)
class Regressions(Parameters):
    by_space: dict[Space, Regression] = field(default_factory=dict)
    takes_from_tokens = True

    @property
    def nbytes(self) -> int:
        return sum(regression.weights.nbytes for regression in self.by_space.values())

    def reindexed(self, kept: Kept) -> "Regressions":
        known = max((int(each.classes.max()) for each in self.by_space.values()), default=0)
        classes = numbers_after(kept.classes, 1 + kept.classes.max(initial=max(known, 0)))
        return Regressions({space: each.renumbered(classes) for space, each in reindexed(self.by_space, kept).items()})

    def merged(self, other: "Regressions", renumbering: Renumbering, shape: Shape, share: float) -> "Regressions":
        """The larger model's stay."""
        theirs = {
            space: each.renumbered(renumbering.classes)
            for space, each in renumbered(other.by_space, renumbering.fields).items()
        }
        return Regressions(self.by_space | theirs if share > 0.5 else theirs | self.by_space)

    def state(self) -> State:
        return spaces_state({space: regression._asdict() for space, regression in self.by_space.items()})

    def loaded(self, saved: Saved, shape: Shape) -> "Regressions":
        return Regressions({space: _loaded(own, space, shape) for space, own in saved_spaces(saved, shape)})


def _loaded(saved: Saved, space: Space, shape: Shape) -> Regression:
    classes = saved.indexes("classes", np.int32, None, below=shape.classes, low=NOWHERE)
    saved.require("classes", classes.size, "there is none")
    floats = partial(saved.floats, low=-_LARGEST, high=_LARGEST, kind=np.float32)
    return Regression(classes, floats("weights", classes.size, space.size), floats("biases", classes.size))


class VectorRegression(VectorView):
    name = "vector regression"
    unfitted = Regressions()

    def fit(self, pool: TrainingSet) -> Trainer | None:
        return partial(_train, pool.rows) if pool.rows.vectors else None

    def score(self, query: Query, weights: ViewWeights, scores: Scores) -> None:
        assert isinstance(weights.parameters, Regressions)
        for space, rows, vectors in query.derive(vectors_in):
            regression = weights.parameters.by_space.get(space)
            if regression and space in query.estimates.statistics.vectors.spaces:
                by_means = partial(_by_means, query.estimates, space, vectors)
                likelihoods = regression.likelihoods(vectors, query.estimates.classes, by_means)
                self.add(rows, space.field, likelihoods, weights, scores)


def _by_means(estimates: Estimates, space: Space, vectors: Singles) -> Singles:
    return estimates.derive(Discriminant.of, space, SPHERES).judge(vectors)[0]


def _train(pool: Rows, importance: Floats, statistics: Statistics) -> Regressions:
    found = {}
    for space, rows, vectors in by_space(pool.vectors):
        sums = statistics.vectors.spaces.get(space)
        if sums is None or rows.size < LEAST_ROWS:
            continue
        chosen = _chosen(pool.labels[rows], importance[rows], space.size)
        classes, labels = np.unique(pool.labels[rows[chosen]], return_inverse=True)
        if classes.size < 2:
            continue
        center = center_of(sums).astype(np.float32)
        inputs = _centered_in_place(vectors, chosen, center)
        scales = standard_scales(np.einsum("ij,ij->j", inputs, inputs, dtype=float) / chosen.size)
        scales = (scales / np.sqrt(space.size)).astype(np.float32)
        inputs *= scales
        weights = scales * _minimised(inputs, labels, importance[rows[chosen]], classes.size)
        found[space] = Regression(classes, weights, -weights @ center)
    return Regressions(found)


def _chosen(labels: Int32s, importance: Floats, size: int) -> Ints:
    """As many of the first rows as are affordable, which are a fair sample."""
    rows = importance.nonzero()[0]
    return rows[: int(MAX_PRODUCTS / size / max(np.unique(labels[rows]).size, 1))]


def _centered_in_place(vectors: Singles, chosen: Ints, center: Singles) -> Singles:
    """A few at a time, so that the pool's vectors are held once."""
    step = 2**20 // center.size
    for first in range(0, chosen.size, step):
        own = chosen[first : first + step]
        vectors[first : first + own.size] = vectors[own] - center
    return vectors[: chosen.size]


def _minimised(inputs: Singles, labels: Ints, importance: Floats, classes: int) -> Singles:
    """[classes, size] the weights of the least penalised log loss, beside the prior, by L-BFGS."""
    rows = np.arange(labels.size)
    counts = (importance / importance.mean()).astype(np.float32)
    prior = np.log(np.bincount(labels, counts)).astype(np.float32)

    def loss(weights: Singles) -> tuple[float, Singles]:
        scores = inputs @ weights.T + prior
        scores -= scores.max(axis=1, keepdims=True)
        errors = np.exp(np.maximum(scores, -30))  # Smaller floats are slow.
        totals = errors.sum(axis=1)
        value = counts @ (np.log(totals) - scores[rows, labels]) + PENALTY / 2 * np.vdot(weights, weights)
        errors *= (counts / totals)[:, None]
        errors[rows, labels] -= counts
        return float(value), errors.T @ inputs + PENALTY * weights

    return descend(loss, np.zeros((classes, inputs.shape[1]), np.float32), STEPS)
