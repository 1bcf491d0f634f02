"""Each class's means, variances and covariances, as Welford's moments merged by Chan's formula."""

import copy
from typing import Any, NamedTuple, Self

import numpy as np

from streamnb.jit import Flags, Floats, Int32s, inlined, kernel, vector_kernel
from streamnb.model.blocks import Blocks, blocks_of, load_block
from streamnb.model.counts import RESIDUE
from streamnb.model.rows import NOWHERE, Rows, State
from streamnb.samples.arrays import padded
from streamnb.samples.cells import Numbers

# How covariances are kept. Past its share of memory, each gives way to the next.
PER_CLASS, SHARED, DIAGONAL = range(3)


class Sums(NamedTuple):
    """Of single numbers, [classes, dims]; or of pairs, [classes or 1 or 0, dims, dims].

    For a pair (i, j), all three are over the samples that have both, and the mean is that of i.
    """

    counts: Floats
    means: Floats
    products: Floats
    """Of the differences from the means: M2, or the co-moment."""


def chan(count: Any, added: Any, first_gap: Any, second_gap: Any) -> tuple[Any, Any, Any]:
    """For joining two sets whose means lie the given gaps apart; a negative `added` takes one away.

    Returns the new count, how much of a gap the mean moves by, and what the co-moment gains beside
    the added set's own (Chan, Golub and LeVeque). Works on floats and on arrays.
    """
    total = (count + added) * (count + added > RESIDUE * count)
    step = added / (total + (total == 0))
    return total, step, first_gap * count * step * second_gap


_chan = inlined(chan)


class Moments:
    def __init__(self, form: int, max_bytes: int, max_dims: int) -> None:
        self.form, self._max_bytes, self._max_dims = form, max_bytes, max_dims
        self.dims = np.empty(0, np.int32)
        """Each field's place in the arrays, or NOWHERE if it never was a number."""
        self.alone = Sums(*np.zeros((3, 0, 0)))
        self.together = Sums(*np.zeros((3, int(form == SHARED), 0, 0)))

    @property
    def size(self) -> int:
        return int(self.alone.counts.shape[1])

    @property
    def nbytes(self) -> int:
        return 3 * (self.alone.counts.nbytes + self.together.counts.nbytes)

    def copy(self) -> Self:
        return copy.deepcopy(self)

    def resize(self, classes: int, fields: int) -> None:
        self.dims = padded(self.dims, (fields,), NOWHERE)
        size = int(np.count_nonzero(self.dims != NOWHERE))
        if self.form == PER_CLASS and 24 * classes * size**2 > self._max_bytes:
            self._reduce(SHARED)
        if 24 * size**2 > self._max_bytes or size > self._max_dims:
            self._reduce(DIAGONAL)
        groups = classes if self.form == PER_CLASS else int(self.form == SHARED)
        self.alone = Sums(*(padded(sums, (classes, size)) for sums in self.alone))
        self.together = Sums(*(padded(sums, (groups, size, size)) for sums in self.together))

    def add(self, rows: Rows, sign: float = 1.0) -> None:
        if rows.numbers.starts[0] == rows.numbers.starts[-1]:
            return
        unplaced = np.zeros(self.dims.size, np.bool_)
        if _find_unplaced(rows.numbers, rows.labels, self.dims, unplaced):
            self._place(unplaced)
        blocks = blocks_of(rows.numbers, self.dims, self.size, rows.labels)
        means, scratch = np.empty(self.size), np.empty((2, blocks.values.shape[1]))
        _add_blocks(
            self.alone,
            self.together,
            self.form,
            blocks,
            rows.numbers,
            rows.labels,
            rows.weights,
            sign,
            means,
            scratch,
        )

    def multiply(self, factor: float) -> None:
        for sums in (self.alone, self.together):
            sums.counts[:] *= factor
            sums.products[:] *= factor

    def drop_fields(self, dropped: Flags) -> None:
        fields = ((self.dims != NOWHERE) & ~dropped).nonzero()[0]
        kept = self.dims[fields]
        self.alone = Sums(*(sums.take(kept, 1) for sums in self.alone))
        self.together = Sums(*(sums.take(kept, 1).take(kept, 2) for sums in self.together))
        self.dims = np.full_like(self.dims, NOWHERE)
        self.dims[fields] = np.arange(fields.size)

    def merge(self, other: "Moments", fields: Int32s, classes: Int32s, factor: float) -> None:
        other = other.copy()
        other.multiply(factor)
        other.drop_fields(fields == NOWHERE)
        numeric = fields[other.dims != NOWHERE]
        self._place(np.isin(np.arange(self.dims.size), numeric) & (self.dims == NOWHERE))
        self._reduce(other.form)
        other._reduce(self.form)
        dims = self.dims[numeric]
        mine = Sums(*(sums[np.ix_(classes, dims)] for sums in self.alone))
        if self.form == PER_CLASS:
            _merge_into(self.together, np.ix_(classes, dims, dims), other.together, 2)
        elif self.form == SHARED:
            gaps = other.alone.means - mine.means
            reach = np.sqrt(chan(mine.counts, other.alone.counts, 1, 1)[2]) * gaps
            self.together.counts[np.ix_([0], dims, dims)] += other.together.counts
            self.together.products[np.ix_([0], dims, dims)] += other.together.products + reach.T @ reach
        _merge_into(self.alone, np.ix_(classes, dims), other.alone, 1)

    def state(self) -> State:
        sums = {"alone": self.alone, "together": self.together}
        return {"form": self.form, "dims": self.dims.copy()} | {
            name: {part: array.copy() for part, array in value._asdict().items()}
            for name, value in sums.items()
        }

    def load(self, state: State) -> None:
        self.form, self.dims = state["form"], state["dims"].copy()
        self.alone, self.together = (
            Sums(*(state[name][part].copy() for part in Sums._fields)) for name in ("alone", "together")
        )
        self.resize(len(self.alone.counts), self.dims.size)

    def _place(self, fields: Flags) -> None:
        self.dims[fields] = self.size + np.arange(np.count_nonzero(fields))
        self.resize(len(self.alone.counts), self.dims.size)

    def _reduce(self, form: int) -> None:
        if form > self.form:
            groups = int(form == SHARED)
            self.form = form
            self.together = Sums(*(sums.sum(axis=0, keepdims=True)[:groups] for sums in self.together))


def _merge_into(sums: Sums, place: Any, other: Sums, rank: int) -> None:
    gaps = other.means - sums.means[place]
    total, step, gain = chan(sums.counts[place], other.counts, gaps, gaps.swapaxes(1, rank))
    sums.counts[place] = total
    sums.means[place] += step * gaps
    sums.products[place] += other.products + gain


@kernel
def _find_unplaced(numbers: Numbers, labels: Int32s, dims: Int32s, unplaced: Flags) -> bool:
    found = False
    for row in range(labels.size):
        for field in numbers.fields[numbers.starts[row] : numbers.starts[row + 1]]:
            if field != NOWHERE and dims[np.uint32(field)] == NOWHERE and labels[row] != NOWHERE:
                found = unplaced[field] = True
    return found


@vector_kernel
def _dot(first: Floats, second: Floats, size: int) -> float:
    total = 0.0
    for at in range(size):
        total += first[at] * second[at]
    return total


@kernel
def _add_blocks(
    alone: Sums,
    together: Sums,
    form: int,
    blocks: Blocks,
    numbers: Numbers,
    labels: Int32s,
    weights: Floats,
    sign: float,
    means: Floats,
    scratch: Floats,
) -> None:
    """Takes each block's own moments, exactly, and merges them in. `scratch` is [2, BLOCK_ROWS]."""
    first, shares, weighted = 0, scratch[0], scratch[1]
    while first < labels.size:
        rows, size = load_block(blocks, numbers, first)
        label, weight = labels[blocks.order[first]], 0.0
        for row in range(rows):
            shares[row] = weights[blocks.order[first + row]]
            weight += shares[row]
        first += rows
        for place in range(size if weight > 0 else 0):
            values, dim = blocks.values[place], blocks.present[place]
            means[place] = _center(values, shares, rows, weight)
            for row in range(rows):
                weighted[row] = sign * shares[row] * values[row]
            for other in range(place if form != DIAGONAL else 0):
                product = _dot(weighted, blocks.values[other], rows)
                _merge_pair(
                    alone,
                    together,
                    form,
                    label,
                    dim,
                    blocks.present[other],
                    sign * weight,
                    means[place],
                    means[other],
                    product,
                )
            alone.products[label, dim] += _dot(weighted, values, rows)
        for place in range(size if weight > 0 else 0):
            _merge_single(alone, label, blocks.present[place], sign * weight, means[place])


@inlined
def _center(values: Floats, shares: Floats, rows: int, weight: float) -> float:
    """Subtracts the mean, and returns it. Starting from the first value keeps a constant exact."""
    origin = values[0]
    for row in range(rows):
        values[row] -= origin
    offset = _dot(shares, values, rows) / weight
    for row in range(rows):
        values[row] -= offset
    return float(origin + offset)


@inlined
def _merge_single(alone: Sums, label: int, dim: int, weight: float, mean: float) -> None:
    gap = mean - alone.means[label, dim]
    total, step, gain = _chan(alone.counts[label, dim], weight, gap, gap)
    alone.counts[label, dim] = total
    alone.means[label, dim] = alone.means[label, dim] + step * gap if total else 0.0
    alone.products[label, dim] = max(alone.products[label, dim] + gain, 0.0) if total else 0.0


@inlined
def _merge_pair(
    alone: Sums,
    pairs: Sums,
    form: int,
    label: int,
    i: int,
    j: int,
    weight: float,
    mean_i: float,
    mean_j: float,
    product: float,
) -> None:
    if form == SHARED:
        # With no means for each pair, those of the single numbers serve: exact unless rows have gaps.
        count = min(alone.counts[label, i], alone.counts[label, j])
        total, _, gain = _chan(count, weight, mean_i - alone.means[label, i], mean_j - alone.means[label, j])
        pairs.counts[0, i, j] = pairs.counts[0, j, i] = max(pairs.counts[0, i, j] + weight, 0.0)
        pairs.products[0, i, j] = pairs.products[0, j, i] = (
            pairs.products[0, i, j] + product + gain * (total > 0)
        )
        return
    gap_i, gap_j = mean_i - pairs.means[label, i, j], mean_j - pairs.means[label, j, i]
    total, step, gain = _chan(pairs.counts[label, i, j], weight, gap_i, gap_j)
    left = 1.0 if total else 0.0
    pairs.counts[label, i, j] = pairs.counts[label, j, i] = total
    pairs.means[label, i, j] = left * (pairs.means[label, i, j] + step * gap_i)
    pairs.means[label, j, i] = left * (pairs.means[label, j, i] + step * gap_j)
    pairs.products[label, i, j] = pairs.products[label, j, i] = left * (
        pairs.products[label, i, j] + product + gain
    )
