"""What numbers say of each class: normal likelihoods, or under auto scoring Student's t.

Every number is measured in units of its *spread*, its standard deviation over all classes, so that no
floor or shrinkage depends on the user's units.
"""

import math
from typing import NamedTuple

import numpy as np

from streamnb.jit import Floats, Int32s, Ints, inlined, kernel
from streamnb.model.blocks import Blocks, load_block
from streamnb.model.logarithm import fast_log
from streamnb.model.moments import Moments
from streamnb.model.ranges import LARGEST
from streamnb.model.rows import NOWHERE
from streamnb.model.token_scores import Tally
from streamnb.model.welford import DIAGONAL, PER_CLASS, Sums
from streamnb.samples.cells import Numbers

FREEDOM = 5
"""Student's degrees of freedom. Its heavy tails keep one odd number from deciding the answer."""

BORROWED = 2
"""Under auto scoring, a class's covariance starts with this many samples' worth of the pooled one."""

BLENDED_FLOOR, TEXTBOOK_FLOOR, SINGULAR_SHRINKAGE = 1e-4, 1e-9, 1e-3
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
    kept, dims = moments.dims[fields], np.full_like(moments.dims, NOWHERE)
    dims[fields] = np.arange(fields.size)
    centers, spreads = units.centers[kept], units.spreads[kept]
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
    counts, sizes, squares = alone.counts, _freedom(alone.counts) if blended else alone.counts, alone.squares
    if moments.form != PER_CLASS:
        counts, sizes, squares = (sums.sum(axis=0, keepdims=True) for sums in (counts, sizes, squares))
    pair_counts, _, pair_squares, products = (sums.take(kept, 1).take(kept, 2) for sums in moments.together)
    diagonal, roots = np.arange(kept.size), np.sqrt(pair_squares)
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
    return roots[:, :, None] * roots[:, None, :]


def _clip_eigenvalues(matrices: Floats, floor: float) -> Floats:
    values, vectors = np.linalg.eigh(matrices)
    clipped: Floats = (vectors * np.maximum(values, floor)[:, None, :]) @ vectors.swapaxes(1, 2)
    return clipped


def _per_sample(scatter: Floats, counts: Floats) -> Floats:
    return scatter / _outer_roots(counts)


def _blended_covariances(counts: Floats, scatter: Floats) -> Floats:
    identity = np.eye(counts.shape[1])
    all_counts, all_scatter = counts.sum(axis=0, keepdims=True), scatter.sum(axis=0, keepdims=True)
    pooled = _per_sample(all_scatter + BORROWED * identity, all_counts + BORROWED) + BLENDED_FLOOR * identity
    return _per_sample(scatter + BORROWED * pooled, counts + BORROWED) + BLENDED_FLOOR * identity


def _textbook_covariances(counts: Floats, scatter: Floats) -> Floats:
    identity = np.eye(counts.shape[1])
    covariances = _per_sample(scatter, np.where(counts > 0, counts, 1)) + (counts == 0)[:, None] * identity
    singular = np.linalg.eigvalsh(covariances)[:, 0] < TEXTBOOK_FLOOR
    covariances[singular] += SINGULAR_SHRINKAGE * identity
    return covariances


def _factored(covariances: Floats) -> tuple[Floats, Floats]:
    try:
        return covariances, np.ascontiguousarray(np.linalg.cholesky(covariances))
    except np.linalg.LinAlgError:  # Rounding, after a subtraction.
        return _factored(_clip_eigenvalues(covariances, max(BLENDED_FLOOR, 1e-12 * np.abs(covariances).max())))


class NumberWeights(NamedTuple):
    """Each likelihood's weight, and the view that it adds to."""

    alone: Floats  # [fields]
    views: Int32s  # [fields]
    joint: float
    joint_view: int


@kernel
def score_numbers(
    model: Densities,
    weights: NumberWeights,
    blocks: Blocks,
    numbers: Numbers,
    out: Tally,
    scratch: Floats,
    factor: Floats,
) -> None:
    """`scratch` is [dims + 1, rows of a block], and `factor` is the size of one of `model.factors`."""
    first, scores, groups = 0, scratch[-1], model.factors.shape[0]
    while first < blocks.order.size:
        count, size = load_block(blocks, numbers, first)
        rows, present = blocks.order[first : first + count], blocks.present[:size]
        first += count
        for place in range(size):
            _standardise(blocks.values[place], count, model.centers[present[place]], model.spreads[present[place]])
        for row in rows:
            out.known[row] += size
        for label in range(model.means.shape[0] if size else 0):
            for place in range(size if model.heavy_tailed or not groups else 0):
                field = model.fields[present[place]]
                _add_alone(model, label, present[place], weights.alone[field], blocks.values[place], scores, count)
                if place + 1 == size or weights.views[model.fields[present[place + 1]]] != weights.views[field]:
                    _flush(scores, rows, out.scores, weights.views[field], label)
            if groups:
                is_whole = size == model.fields.size
                if not is_whole and label < groups:
                    _factor_part(model.covariances[label], present, factor)
                lower = model.factors[min(label, groups - 1)] if is_whole else factor
                _add_joint(model, label, lower, present, weights.joint, blocks.values, scratch, count)
                _flush(scores, rows, out.scores, weights.joint_view, label)


@inlined
def _standardise(values: Floats, count: int, center: float, spread: float) -> None:
    per_unit = 1 / spread
    for row in range(count):
        value = (values[row] - center) * per_unit
        values[row] = LARGEST if value > LARGEST else -LARGEST if value < -LARGEST else value


@kernel
def _add_alone(
    model: Densities, label: int, dim: int, weight: float, values: Floats, scores: Floats, count: int
) -> None:
    mean, precision = model.means[label, dim], 1 / model.deviations[label, dim] ** 2
    width = weight * model.log_deviations[label, dim]
    if model.heavy_tailed:
        slope, precision = weight * (FREEDOM + 1) / 2, precision / FREEDOM
        for row in range(count):
            scores[row] -= slope * fast_log(1 + (values[row] - mean) ** 2 * precision) + width
    else:
        for row in range(count):
            scores[row] -= 0.5 * (values[row] - mean) ** 2 * precision + width


@inlined
def _flush(scores: Floats, rows: Ints, out: Floats, view: int, label: int) -> None:
    for place in range(rows.size):
        out[np.uint64(rows[place]), np.uint64(view), np.uint64(label)] += scores[place]
        scores[place] = 0


@kernel
def _factor_part(covariance: Floats, present: Int32s, lower: Floats) -> None:
    """Cholesky's factor of the rows and columns that are present."""
    for i in range(present.size):
        for j in range(i + 1):
            rest = covariance[present[i], present[j]]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            lower[i, j] = math.sqrt(max(rest, 1e-12)) if i == j else rest / lower[j, j]


@kernel
def _add_joint(
    model: Densities,
    label: int,
    lower: Floats,
    present: Int32s,
    weight: float,
    values: Floats,
    scratch: Floats,
    count: int,
) -> None:
    """Solves lower @ y = x - mean by forward substitution: |y|² is the squared Mahalanobis distance."""
    distances, half_log_det = scratch[-1], 0.0
    for i in range(present.size):
        solved, given, mean, factors = scratch[i], values[i], model.means[label, present[i]], lower[i]
        for row in range(count):
            solved[row] = given[row] - mean
        for j in range(0, i - 3, 4):
            a, b, c, d = factors[j], factors[j + 1], factors[j + 2], factors[j + 3]
            ya, yb, yc, yd = scratch[j], scratch[j + 1], scratch[j + 2], scratch[j + 3]
            for row in range(count):
                solved[row] -= (a * ya[row] + b * yb[row]) + (c * yc[row] + d * yd[row])
        for j in range(i - i % 4, i):
            a, ya = factors[j], scratch[j]
            for row in range(count):
                solved[row] -= a * ya[row]
        inverse = 1 / factors[i]
        half_log_det += math.log(factors[i])
        for row in range(count):
            solved[row] *= inverse
            distances[row] += solved[row] * solved[row]
    for row in range(count):
        distance = distances[row] if distances[row] < 1e300 else 1e300
        if model.heavy_tailed:
            distance = (FREEDOM + present.size) * fast_log(1 + distance / FREEDOM)
        distances[row] = -weight * (distance / 2 + half_log_det)
