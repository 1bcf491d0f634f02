"""Each class's means, variances and covariances."""

import copy
from typing import Any, Self

import numpy as np

from streamnb.arrays.growing import padded
from streamnb.arrays.jit import Flags, Floats, Int32s, Ints, kernel
from streamnb.model.rows import NOWHERE, Rows, State
from streamnb.model.saved import LARGEST, Saved
from streamnb.model.statistics.blocks import blocks_of
from streamnb.model.statistics.welford import DIAGONAL, PER_CLASS, SHARED, PairSums, Sums, add_rows, chan
from streamnb.samples.evidence import Numbers

PAIR_BYTES = 8 * len(PairSums._fields)


class Moments:
    def __init__(self, form: int, max_bytes: int, max_dims: int) -> None:
        self.form = form
        self._max_bytes = max_bytes
        self._max_dims = max_dims
        self.dims = np.empty(0, np.int32)
        """Each field's place in the arrays, or NOWHERE if it never was a number."""
        self.alone = Sums(*np.zeros((3, 0, 0)))
        self.together = PairSums(*np.zeros((4, int(form == SHARED), 0, 0)))

    @property
    def size(self) -> int:
        return int(self.alone.counts.shape[1])

    @property
    def covariance_bytes(self) -> int:
        return PAIR_BYTES * self.together.counts.size

    def copy(self) -> Self:
        return copy.deepcopy(self)

    def resize(self, classes: int, fields: int) -> None:
        self.dims = padded(self.dims, (fields,), NOWHERE)
        size = int(np.count_nonzero(self.dims != NOWHERE))
        if self.form == PER_CLASS and PAIR_BYTES * classes * size**2 > self._max_bytes:
            self._reduce(SHARED)
        if PAIR_BYTES * size**2 > self._max_bytes or size > self._max_dims:
            self._reduce(DIAGONAL)
        groups = classes if self.form == PER_CLASS else int(self.form == SHARED)
        self.alone = Sums(*(padded(sums, (classes, size)) for sums in self.alone))
        self.together = PairSums(*(padded(sums, (groups, size, size)) for sums in self.together))

    def add(self, rows: Rows, sign: float = 1.0) -> None:
        if rows.numbers.starts[0] == rows.numbers.starts[-1]:
            return
        unplaced = np.zeros(self.dims.size, np.bool_)
        if _find_unplaced(rows.numbers, rows.labels, self.dims, unplaced):
            self._place(unplaced)
        blocks = blocks_of(rows.numbers, self.dims, self.size, rows.labels)
        add_rows(self.alone, self.together, self.form, blocks, rows, sign)

    def multiply(self, factor: float) -> None:
        for sums in (self.alone.counts, self.alone.squares, self.together.counts, *self.together[2:]):
            sums *= factor

    def keep_fields(self, kept: Ints) -> None:
        dims = self.dims[kept]
        placed = dims[dims != NOWHERE]
        self.alone = Sums(*(sums.take(placed, 1) for sums in self.alone))
        self.together = PairSums(*(sums.take(placed, 1).take(placed, 2) for sums in self.together))
        dims[dims != NOWHERE] = np.arange(placed.size)
        self.dims = dims

    def merge(self, other: "Moments", fields: Int32s, classes: Int32s, factor: float) -> None:
        other = other.copy()
        other.multiply(factor)
        other.keep_fields(np.flatnonzero(fields != NOWHERE))
        numeric = fields[fields != NOWHERE][other.dims != NOWHERE]
        self._place(np.isin(np.arange(self.dims.size), numeric) & (self.dims == NOWHERE))
        self._reduce(other.form)
        other._reduce(self.form)
        dims = self.dims[numeric]
        gaps, gains = _merge_into(self.alone, np.ix_(classes, dims), other.alone)
        if self.form == PER_CLASS:
            place = np.ix_(classes, dims, dims)
            gaps, gains = _merge_into(self.together, place, other.together)
            self.together.products[place] += other.together.products + gains * gaps * gaps.swapaxes(1, 2)
        elif self.form == SHARED:
            place = np.ix_([0], dims, dims)
            reach = np.sqrt(gains) * gaps
            self.together.counts[place] += other.together.counts
            self.together.squares[place] += other.together.squares + (reach**2).sum(axis=0)[:, None]
            self.together.products[place] += other.together.products + reach.T @ reach

    def state(self) -> State:
        sums: dict[str, Sums | PairSums] = {"alone": self.alone, "together": self.together}
        return {"form": self.form, "dims": self.dims} | {name: value._asdict() for name, value in sums.items()}

    def load(self, saved: Saved, shape: tuple[int, int]) -> None:
        classes, fields = shape
        self.form = saved.count("form", DIAGONAL)
        self.dims = saved.indexes("dims", np.int32, fields, below=fields, low=NOWHERE).copy()
        placed = np.sort(self.dims[self.dims != NOWHERE])
        saved.require("dims", (placed == np.arange(placed.size)).all(), "two fields share a place")
        groups = classes if self.form == PER_CLASS else int(self.form == SHARED)
        self.alone = Sums(*_loaded(saved.part("alone"), Sums._fields, classes, placed.size))
        self.together = PairSums(*_loaded(saved.part("together"), PairSums._fields, groups, placed.size, placed.size))
        self.resize(classes, fields)

    def _place(self, fields: Flags) -> None:
        self.dims[fields] = self.size + np.arange(np.count_nonzero(fields))
        self.resize(len(self.alone.counts), self.dims.size)

    def _reduce(self, form: int) -> None:
        if form > self.form:
            groups = int(form == SHARED)
            self.form = form
            self.together = PairSums(*(sums.sum(axis=0, keepdims=True)[:groups] for sums in self.together))


def _loaded(saved: Saved, names: tuple[str, ...], *shape: int) -> list[Floats]:
    bounds = {"counts": (0, 1e100), "means": (-1e101, 1e101), "squares": (0, LARGEST), "products": (-LARGEST, LARGEST)}
    return [saved.floats(name, *shape, low=bounds[name][0], high=bounds[name][1]) for name in names]


def _merge_into(sums: Sums | PairSums, place: Any, other: Sums | PairSums) -> tuple[Any, Any]:
    """Returns the gaps between the means, and what each square of one gained."""
    gaps = other.means - sums.means[place]
    sums.counts[place], step, gains = chan(sums.counts[place], other.counts)
    sums.means[place] += step * gaps
    sums.squares[place] += other.squares + gains * gaps**2
    return gaps, gains


@kernel
def _find_unplaced(numbers: Numbers, labels: Int32s, dims: Int32s, unplaced: Flags) -> bool:
    found = False
    for row in range(labels.size):
        for field in numbers.fields[numbers.starts[row] : numbers.starts[row + 1]]:
            if field != NOWHERE and dims[np.uint32(field)] == NOWHERE and labels[row] != NOWHERE:
                found = unplaced[field] = True
    return found
