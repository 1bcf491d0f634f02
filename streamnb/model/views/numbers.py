"""What numbers say of each class: normal likelihoods, or under auto scoring Student's t."""

import math
from typing import NamedTuple

import numpy as np

from streamnb.arrays.jit import Floats, Int32s, Ints, inlined, kernel
from streamnb.arrays.logarithm import fast_log
from streamnb.model.learning.ranges import LARGEST
from streamnb.model.statistics.blocks import Blocks, load_block
from streamnb.model.views.densities import Densities
from streamnb.model.views.tokens import Scores
from streamnb.samples.evidence import Numbers

FREEDOM = 5
"""Student's degrees of freedom. Its heavy tails keep one odd number from deciding the answer."""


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
    out: Scores,
    scratch: Floats,
    factor: Floats,
) -> None:
    """`scratch` is [dims + 1, rows of a block], and `factor` is the size of one of `model.factors`."""
    first = 0
    scores = scratch[-1]
    groups = model.factors.shape[0]
    while first < blocks.order.size:
        count, size = load_block(blocks, numbers, first)
        rows = blocks.order[first : first + count]
        present = blocks.present[:size]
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
    mean = model.means[label, dim]
    precision = 1 / model.deviations[label, dim] ** 2
    width = weight * model.log_deviations[label, dim]
    if model.heavy_tailed:
        slope = weight * (FREEDOM + 1) / 2
        precision = precision / FREEDOM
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
    distances = scratch[-1]
    half_log_det = 0.0
    for i in range(present.size):
        solved = scratch[i]
        given = values[i]
        mean = model.means[label, present[i]]
        factors = lower[i]
        for row in range(count):
            solved[row] = given[row] - mean
        for j in range(0, i - 3, 4):
            a = factors[j]
            b = factors[j + 1]
            c = factors[j + 2]
            d = factors[j + 3]
            ya = scratch[j]
            yb = scratch[j + 1]
            yc = scratch[j + 2]
            yd = scratch[j + 3]
            for row in range(count):
                solved[row] -= (a * ya[row] + b * yb[row]) + (c * yc[row] + d * yd[row])
        for j in range(i - i % 4, i):
            a = factors[j]
            ya = scratch[j]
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
