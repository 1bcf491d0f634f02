"""What numbers say of each class, one at a time and together, by Student's t distribution."""

import math

import numpy as np

from streamnb.arrays.hashing import U64
from streamnb.arrays.jit import Flags, Floats, Int32s, Ints, inlined, kernel
from streamnb.arrays.logarithm import fast_log
from streamnb.model.numbering import NOWHERE
from streamnb.model.statistics.blocks import BLOCK_ROWS
from streamnb.model.views.densities import SHRUNK, Densities
from streamnb.model.views.estimates import Query, Scores
from streamnb.model.views.number_blocks import NumberBlocks, block_at, densities, number_blocks
from streamnb.model.views.view import NUMBERS, Makeup, View, ViewWeights

FREEDOM = 5
"""Student's degrees of freedom. Its heavy tails keep one odd number from deciding the answer."""


class NumberAlone(View):
    """Each number's likelihood by itself."""

    name = "numbers alone"
    channel = NUMBERS
    estimator = SHRUNK
    is_heavy_tailed = True
    """Otherwise the distribution is normal."""

    def starting_weight(self, makeup: Makeup) -> float:
        return 0.5 / math.sqrt(max(makeup.numbers, 1))

    def score(self, query: Query, weights: ViewWeights, scores: Scores) -> None:
        if not query.rows.has_numbers:
            return
        model = query.estimates.derive(densities, self.estimator)
        if model.fields.size:
            blocks = query.derive(number_blocks, self.estimator)
            sums = np.zeros(BLOCK_ROWS)
            _score_alone(
                model,
                self.is_heavy_tailed,
                blocks,
                weights.values,
                weights.slots,
                scores.padded,
                scores.has_evidence,
                sums,
            )


class NumbersTogether(View):
    """The joint likelihood of a sample's numbers, which sees how they go together."""

    name = "numbers together"
    estimator = SHRUNK
    is_heavy_tailed = True

    def starting_weight(self, makeup: Makeup) -> float:
        return 0.1

    def score(self, query: Query, weights: ViewWeights, scores: Scores) -> None:
        if not query.rows.has_numbers:
            return
        model = query.estimates.derive(densities, self.estimator)
        if model.factors.size:
            blocks = query.derive(number_blocks, self.estimator)
            scratch = np.zeros((model.fields.size + 1, min(query.rows.size, BLOCK_ROWS)))
            factor = np.empty(model.factors.shape[1:])
            weight = float(weights.values[0])
            slot = int(weights.slots[0])
            _score_together(
                model, self.is_heavy_tailed, blocks, weight, slot, scores.padded, scores.has_evidence, scratch, factor
            )


@kernel
def _score_alone(
    model: Densities,
    is_heavy_tailed: bool,
    blocks: NumberBlocks,
    weights: Floats,
    slots: Int32s,
    scores: Floats,
    has_evidence: Flags,
    sums: Floats,
) -> None:
    """`weights` and `slots` are [fields]. `sums` [rows of a block] is scratch, and begins and ends as zeros."""
    for index in range(blocks.row_starts.size - 1):
        rows, dims, values = block_at(blocks, index)
        _mark(rows, dims, has_evidence)
        for label in range(model.means.shape[0]):
            for place in range(dims.size):
                field = model.fields[dims[place]]
                if slots[field] == NOWHERE:
                    continue
                own = values[place * rows.size : (place + 1) * rows.size]
                _add_alone(model, is_heavy_tailed, label, dims[place], weights[field], own, sums)
                if place + 1 == dims.size or slots[model.fields[dims[place + 1]]] != slots[field]:
                    _flush(sums, rows, scores, slots[field], label)


@kernel
def _add_alone(
    model: Densities, is_heavy_tailed: bool, label: int, dim: int, weight: float, values: Floats, sums: Floats
) -> None:
    """Adds the weighted log density of each of `values` in one class."""
    mean = model.means[label, dim]
    precision = 1 / model.deviations[label, dim] ** 2
    width = weight * model.log_deviations[label, dim]
    if is_heavy_tailed:
        slope = weight * (FREEDOM + 1) / 2
        precision /= FREEDOM
        for row in range(values.size):
            sums[row] -= slope * fast_log(1 + (values[row] - mean) ** 2 * precision) + width
    else:
        for row in range(values.size):
            sums[row] -= weight / 2 * (values[row] - mean) ** 2 * precision + width


@kernel
def _score_together(
    model: Densities,
    is_heavy_tailed: bool,
    blocks: NumberBlocks,
    weight: float,
    slot: int,
    scores: Floats,
    has_evidence: Flags,
    scratch: Floats,
    factor: Floats,
) -> None:
    """`scratch` is [dims + 1, rows of a block] of zeros, and `factor` the size of one of `model.factors`."""
    groups = model.factors.shape[0]
    distances = scratch[-1]
    for index in range(blocks.row_starts.size - 1):
        rows, dims, values = block_at(blocks, index)
        if dims.size == 0:
            continue
        _mark(rows, dims, has_evidence)
        has_all = dims.size == model.fields.size
        for label in range(model.means.shape[0]):
            if not has_all and label < groups:
                _factor_part(model.covariances[label], dims, factor)
            lower = model.factors[min(label, groups - 1)] if has_all else factor
            half_log_det = _add_distances(model.means[label], lower, dims, values, scratch, rows.size)
            for row in range(rows.size):
                distance = distances[row] if distances[row] < 1e300 else 1e300
                if is_heavy_tailed:
                    distance = (FREEDOM + dims.size) * fast_log(1 + distance / FREEDOM)
                distances[row] = -weight * (distance / 2 + half_log_det)
            _flush(distances, rows, scores, slot, label)


@kernel
def _factor_part(covariance: Floats, dims: Int32s, lower: Floats) -> None:
    """Writes Cholesky's factor of the rows and columns of these dims."""
    for i in range(dims.size):
        for j in range(i + 1):
            rest = covariance[dims[i], dims[j]]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            lower[i, j] = math.sqrt(max(rest, 1e-12)) if i == j else rest / lower[j, j]


@kernel
def _add_distances(means: Floats, lower: Floats, dims: Int32s, values: Floats, scratch: Floats, count: int) -> float:
    """Adds each row's squared Mahalanobis distance to the last line of `scratch`. Returns ln det(lower).

    That is |y|², where lower @ y = x - mean. The other lines of `scratch` take y, by forward substitution.
    """
    distances = scratch[-1]
    log_det = 0.0
    for i in range(dims.size):
        solved = scratch[i]
        given = values[i * count : (i + 1) * count]
        mean = means[dims[i]]
        for row in range(count):
            solved[row] = given[row] - mean
        _subtract_solved(solved, lower[i], scratch, i, count)
        inverse = 1 / lower[i, i]
        log_det += math.log(lower[i, i])
        for row in range(count):
            solved[row] *= inverse
            distances[row] += solved[row] * solved[row]
    return log_det


@inlined
def _subtract_solved(target: Floats, factors: Floats, solved: Floats, size: int, count: int) -> None:
    """Subtracts factors[j] * solved[j] for each j below `size`, four at a time, which saves stores."""
    for j in range(0, size - 3, 4):
        a = factors[j]
        b = factors[j + 1]
        c = factors[j + 2]
        d = factors[j + 3]
        first = solved[j]
        second = solved[j + 1]
        third = solved[j + 2]
        fourth = solved[j + 3]
        for row in range(count):
            target[row] -= (a * first[row] + b * second[row]) + (c * third[row] + d * fourth[row])
    for j in range(size - size % 4, size):
        a = factors[j]
        first = solved[j]
        for row in range(count):
            target[row] -= a * first[row]


@inlined
def _mark(rows: Ints, dims: Int32s, has_evidence: Flags) -> None:
    for row in rows:
        has_evidence[U64(row)] |= dims.size > 0


@inlined
def _flush(sums: Floats, rows: Ints, scores: Floats, slot: int, label: int) -> None:
    """Moves a block's `sums` to its rows' scores."""
    for place in range(rows.size):
        scores[U64(rows[place]), U64(slot), U64(label)] += sums[place]
        sums[place] = 0
