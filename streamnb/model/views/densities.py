"""From moments to each class's mean and covariance, floored and shrunk.

Every number is measured in units of its *spread*, its standard deviation over all classes, so that no
floor or shrinkage depends on the user's units.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamnb.arrays.jit import Floats, Int32s
from streamnb.model.numbering import numbers_after
from streamnb.model.statistics import Statistics
from streamnb.model.statistics.units import TINY, Units
from streamnb.model.statistics.welford import DIAGONAL, PER_CLASS, Sums

BORROWED = 2
"""A shrunk covariance starts with this many samples' worth of the pooled one."""

SHRUNK_FLOOR = 1e-4
TEXTBOOK_FLOOR = 1e-9
SINGULAR_SHRINKAGE = 1e-3


class Densities(NamedTuple):
    """Each class's distribution of the numbers that vary, in their Units."""

    dims: Int32s  # [fields] its place in these arrays, or NOWHERE
    fields: Int32s  # [dims]
    centers: Floats  # [dims]
    spreads: Floats  # [dims]
    means: Floats  # [classes, dims]
    deviations: Floats  # [classes, dims]
    log_deviations: Floats
    covariances: Floats  # [classes or 1 or 0, dims, dims]
    factors: Floats  # Cholesky's, of the covariances


class Estimator(NamedTuple):
    """A way to turn sums of squares into variances."""

    variances: Callable[[Sums], Floats]
    covariances: Callable[[Floats, Floats], Floats]  # from the sample sizes and the scatter
    sample_sizes: Callable[[Floats], Floats]  # from the counts
    least_dims: int  # for there to be covariances


def densities_of(statistics: Statistics, units: Units, estimator: Estimator) -> Densities:
    moments = statistics.moments
    fields = np.flatnonzero(moments.by_field(units.spreads) > 0)
    kept = moments.dims[fields]
    centers = units.centers[kept]
    spreads = units.spreads[kept]
    counts, means, squares = moments.alone.take(kept)
    alone = Sums(
        statistics.decay * counts,
        np.where(counts > 0, (means - centers) / spreads, 0),
        statistics.decay * squares / spreads**2,
    )
    covariances = np.empty((0, 0, 0))
    if moments.form != DIAGONAL and fields.size >= estimator.least_dims:
        covariances = _covariances(statistics, alone, kept, estimator)
    deviations = np.sqrt(estimator.variances(alone))
    return Densities(
        numbers_after(fields, moments.dims.size),
        fields.astype(np.int32),
        centers,
        spreads,
        alone.means,
        deviations,
        np.log(deviations),
        *_factored(covariances),
    )


def _covariances(statistics: Statistics, alone: Sums, kept: Int32s, estimator: Estimator) -> Floats:
    """[classes or 1, dims, dims]. Each correlation comes from the samples that have both its numbers."""
    counts = alone.counts
    sizes = estimator.sample_sizes(counts)
    squares = alone.squares
    if statistics.moments.form != PER_CLASS:
        counts, sizes, squares = (sums.sum(axis=0, keepdims=True) for sums in (counts, sizes, squares))
    pairs = statistics.moments.together.take(kept)
    pair_counts = statistics.decay * pairs.counts
    diagonal = np.arange(kept.size)
    roots = np.sqrt(pairs.squares)
    bounds = roots * roots.swapaxes(1, 2)
    correlations = pairs.products.clip(-bounds, bounds) / np.maximum(bounds, TINY)
    correlations[:, diagonal, diagonal] = 1
    lacking = 1 - pair_counts / np.maximum(_outer_roots(counts), TINY)
    lacking[:, diagonal, diagonal] = 0
    if (lacking[_outer_roots(counts) > 0] > 1e-9).any():
        # A pair that was seldom seen together is trusted less, and pairs may contradict each other.
        correlations *= 1 - lacking * BORROWED / (pair_counts + BORROWED)
        correlations = _clip_eigenvalues(correlations, 0)
    return estimator.covariances(sizes, correlations * _outer_roots(squares))


def _outer_roots(values: Floats) -> Floats:
    """[groups, dims, dims] the geometric mean of each pair of `values` [groups, dims]."""
    roots = np.sqrt(values)
    outer: Floats = roots[:, :, None] * roots[:, None, :]
    return outer


def _clip_eigenvalues(matrices: Floats, floor: float) -> Floats:
    values, vectors = np.linalg.eigh(matrices)
    clipped: Floats = (vectors * np.maximum(values, floor)[:, None, :]) @ vectors.swapaxes(1, 2)
    return clipped


def _factored(covariances: Floats) -> tuple[Floats, Floats]:
    """The covariances, mended if they are not positive definite, and their Cholesky factors."""
    try:
        return covariances, np.ascontiguousarray(np.linalg.cholesky(covariances))
    except np.linalg.LinAlgError:  # Rounding, after a subtraction.
        return _factored(_clip_eigenvalues(covariances, max(SHRUNK_FLOOR, 1e-12 * np.abs(covariances).max())))


def _freedom(counts: Floats) -> Floats:
    """The degrees of freedom: a class's first sample only places its mean."""
    return np.maximum(counts - 1, 0)


def _shrunk_variances(alone: Sums) -> Floats:
    freedom = _freedom(alone.counts)
    pooled = (alone.squares.sum(axis=0) + BORROWED) / (freedom.sum(axis=0) + BORROWED) + SHRUNK_FLOOR
    return np.where(alone.counts > 0, (alone.squares + BORROWED * pooled) / (freedom + BORROWED) + SHRUNK_FLOOR, 1)


def _shrunk_covariances(sizes: Floats, scatter: Floats) -> Floats:
    identity = np.eye(sizes.shape[1])
    all_sizes = sizes.sum(axis=0, keepdims=True)
    all_scatter = scatter.sum(axis=0, keepdims=True)
    pooled = (all_scatter + BORROWED * identity) / _outer_roots(all_sizes + BORROWED) + SHRUNK_FLOOR * identity
    covariances: Floats = (scatter + BORROWED * pooled) / _outer_roots(sizes + BORROWED) + SHRUNK_FLOOR * identity
    return covariances


def _textbook_variances(alone: Sums) -> Floats:
    """The variances of maximum likelihood. A class that never had the field gets that of all classes, which is 1."""
    variances = alone.squares / np.maximum(alone.counts, TINY)
    return np.where(alone.counts > 0, np.maximum(variances, TEXTBOOK_FLOOR), 1)


def _textbook_covariances(sizes: Floats, scatter: Floats) -> Floats:
    identity = np.eye(sizes.shape[1])
    covariances: Floats = scatter / _outer_roots(np.where(sizes > 0, sizes, 1)) + (sizes == 0)[:, None] * identity
    is_singular = np.linalg.eigvalsh(covariances)[:, 0] < TEXTBOOK_FLOOR
    covariances[is_singular] += SINGULAR_SHRINKAGE * identity
    return covariances


SHRUNK = Estimator(_shrunk_variances, _shrunk_covariances, _freedom, least_dims=2)
"""Pulls each class towards the others, so that a few samples are enough."""

TEXTBOOK = Estimator(_textbook_variances, _textbook_covariances, np.asarray, least_dims=1)
