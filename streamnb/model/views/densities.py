"""From moments to each class's mean and covariance, floored and shrunk.

Every number is measured in units of its *spread*, its standard deviation over all classes, so that no
floor or shrinkage depends on the user's units.
"""

from typing import NamedTuple

import numpy as np

from streamnb.arrays.jit import Floats, Int32s
from streamnb.model.rows import NOWHERE
from streamnb.model.statistics.moments import Moments
from streamnb.model.statistics.welford import DIAGONAL, PER_CLASS, Sums

BORROWED = 2
"""Under auto scoring, a class's covariance starts with this many samples' worth of the pooled one."""

BLENDED_FLOOR = 1e-4
TEXTBOOK_FLOOR = 1e-9
SINGULAR_SHRINKAGE = 1e-3
_TINY = np.finfo(float).tiny


class Units(NamedTuple):
    centers: Floats  # [dims]
    spreads: Floats  # 0 for a constant


class Densities(NamedTuple):
    """Of the numbers that vary, in their Units."""

    heavy_tailed: bool
    dims: Int32s  # [fields]
    fields: Int32s  # [dims]
    centers: Floats
    spreads: Floats
    means: Floats  # [classes, dims]
    deviations: Floats
    log_deviations: Floats
    covariances: Floats  # [classes or 1 or 0, dims, dims]
    factors: Floats  # Cholesky's, of the covariances


def units_of(moments: Moments) -> Units:
    counts, means, squares = moments.alone
    shares = counts / np.maximum(counts.sum(axis=0), _TINY)
    centers = (shares * means).sum(axis=0)
    variances = squares / np.maximum(counts, _TINY) + (means - centers) ** 2
    spreads = np.sqrt((shares * variances).sum(axis=0))
    return Units(centers, np.where(spreads > 1e-13 * np.abs(centers), spreads, 0))


def densities_of(moments: Moments, units: Units, scale: float, blended: bool) -> Densities:
    numeric = (moments.dims != NOWHERE).nonzero()[0]
    fields = numeric[units.spreads[moments.dims[numeric]] > 0].astype(np.int32)
    kept = moments.dims[fields]
    dims = np.full_like(moments.dims, NOWHERE)
    dims[fields] = np.arange(fields.size)
    centers = units.centers[kept]
    spreads = units.spreads[kept]
    counts, means, squares = (sums.take(kept, 1) for sums in moments.alone)
    alone = Sums(scale * counts, np.where(counts > 0, (means - centers) / spreads, 0), scale * squares / spreads**2)
    variances = _blended_variances(alone) if blended else _textbook_variances(alone)
    covariances = np.empty((0, 0, 0))
    if moments.form != DIAGONAL and fields.size > int(blended):
        covariances = _covariances(moments, alone, kept, scale, blended)
    deviations = np.sqrt(variances)
    return Densities(
        blended, dims, fields, centers, spreads, alone.means, deviations, np.log(deviations), *_factored(covariances)
    )


def _freedom(counts: Floats) -> Floats:
    """A class's first sample only places its mean."""
    return np.maximum(counts - 1, 0)


def _blended_variances(alone: Sums) -> Floats:
    freedom = _freedom(alone.counts)
    pooled = (alone.squares.sum(axis=0) + BORROWED) / (freedom.sum(axis=0) + BORROWED) + BLENDED_FLOOR
    return np.where(alone.counts > 0, (alone.squares + BORROWED * pooled) / (freedom + BORROWED) + BLENDED_FLOOR, 1)


def _textbook_variances(alone: Sums) -> Floats:
    """A class that never had the field gets the variance of all classes, which in Units is 1."""
    variances = alone.squares / np.maximum(alone.counts, _TINY)
    return np.where(alone.counts > 0, np.maximum(variances, TEXTBOOK_FLOOR), 1)


def _covariances(moments: Moments, alone: Sums, kept: Int32s, scale: float, blended: bool) -> Floats:
    """[classes or 1, dims, dims]. Each correlation comes from the samples that have both its numbers."""
    counts = alone.counts
    sizes = _freedom(alone.counts) if blended else alone.counts
    squares = alone.squares
    if moments.form != PER_CLASS:
        counts, sizes, squares = (sums.sum(axis=0, keepdims=True) for sums in (counts, sizes, squares))
    pair_counts, _, pair_squares, products = (sums.take(kept, 1).take(kept, 2) for sums in moments.together)
    diagonal = np.arange(kept.size)
    roots = np.sqrt(pair_squares)
    bounds = roots * roots.swapaxes(1, 2)
    correlations = products.clip(-bounds, bounds) / np.maximum(bounds, _TINY)
    lacking = 1 - scale * pair_counts / np.maximum(_outer_roots(counts), _TINY)
    lacking[:, diagonal, diagonal] = 0
    correlations[:, diagonal, diagonal] = 1
    if (lacking[_outer_roots(counts) > 0] > 1e-9).any():
        # A pair that was seldom seen together is trusted less, and pairs may contradict each other.
        correlations *= 1 - lacking * BORROWED / (scale * pair_counts + BORROWED)
        correlations = _clip_eigenvalues(correlations, 0)
    return (_blended_covariances if blended else _textbook_covariances)(sizes, correlations * _outer_roots(squares))


def _outer_roots(values: Floats) -> Floats:
    roots = np.sqrt(values)
    outer: Floats = roots[:, :, None] * roots[:, None, :]
    return outer


def _clip_eigenvalues(matrices: Floats, floor: float) -> Floats:
    values, vectors = np.linalg.eigh(matrices)
    clipped: Floats = (vectors * np.maximum(values, floor)[:, None, :]) @ vectors.swapaxes(1, 2)
    return clipped


def _per_sample(scatter: Floats, counts: Floats) -> Floats:
    return scatter / _outer_roots(counts)


def _blended_covariances(counts: Floats, scatter: Floats) -> Floats:
    identity = np.eye(counts.shape[1])
    all_counts = counts.sum(axis=0, keepdims=True)
    all_scatter = scatter.sum(axis=0, keepdims=True)
    pooled = _per_sample(all_scatter + BORROWED * identity, all_counts + BORROWED) + BLENDED_FLOOR * identity
    return _per_sample(scatter + BORROWED * pooled, counts + BORROWED) + BLENDED_FLOOR * identity


def _textbook_covariances(counts: Floats, scatter: Floats) -> Floats:
    identity = np.eye(counts.shape[1])
    covariances: Floats = _per_sample(scatter, np.where(counts > 0, counts, 1)) + (counts == 0)[:, None] * identity
    singular = np.linalg.eigvalsh(covariances)[:, 0] < TEXTBOOK_FLOOR
    covariances[singular] += SINGULAR_SHRINKAGE * identity
    return covariances


def _factored(covariances: Floats) -> tuple[Floats, Floats]:
    try:
        return covariances, np.ascontiguousarray(np.linalg.cholesky(covariances))
    except np.linalg.LinAlgError:  # Rounding, after a subtraction.
        return _factored(_clip_eigenvalues(covariances, max(BLENDED_FLOOR, 1e-12 * np.abs(covariances).max())))
