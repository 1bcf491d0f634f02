"""Each class's means, variances and covariances."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

import numpy as np

from streamnb.arrays.growing import padded
from streamnb.arrays.jit import Flags, Floats, Int32s, Ints, kernel
from streamnb.model.budget import Budget
from streamnb.model.numbering import NOWHERE, Kept, Renumbering, Shape
from streamnb.model.rows import Rows
from streamnb.model.saved import Saved, State
from streamnb.model.statistics.blocks import blocks_of
from streamnb.model.statistics.welford import DIAGONAL, FORMS, PER_CLASS, SHARED, PairSums, Sums, add_rows, chan
from streamnb.samples.evidence import Numbers
from streamnb.settings import ModelSettings

PAIR_BYTES = 8 * len(PairSums._fields)

MAX_AUTO_DIMS = 128
"""Under auto scoring, more numbers than this are not read together: the cost grows as their square."""


class Moments:
    """The statistic of numbers. A field that has been a number is a *dim*, and only dims take room here."""

    def __init__(self, form: int, max_bytes: int, max_dims: int) -> None:
        """Covariances are kept in a smaller `form` past `max_bytes`, and not at all past `max_dims`."""
        self.form = form
        self._max_bytes = max_bytes
        self._max_dims = max_dims
        self.dims = np.empty(0, np.int32)
        """Each field's place in the arrays, or NOWHERE if it never was a number."""
        self.alone = Sums(*np.zeros((3, 0, 0)))
        self.together = PairSums(*np.zeros((4, self._groups(classes=0), 0, 0)))

    @classmethod
    def empty(cls, settings: ModelSettings) -> Self:
        max_bytes = Budget.of(settings.max_bytes).covariance
        if settings.scoring == "auto":
            return cls(PER_CLASS, max_bytes, MAX_AUTO_DIMS)
        return cls(FORMS.index(settings.covariance), max_bytes, max_dims=max_bytes)

    @property
    def size(self) -> int:
        """How many dims there are."""
        return int(self.alone.counts.shape[1])

    @property
    def nbytes(self) -> int:
        return PAIR_BYTES * self.together.counts.size

    def by_field(self, by_dim: Floats) -> Floats:
        """Spreads the last axis from the dims over the fields, with 0 for those that are no number."""
        return padded(by_dim, (*by_dim.shape[:-1], by_dim.shape[-1] + 1)).take(self.dims, axis=-1)

    def field_counts(self) -> Floats:
        """The stored weight of each field's numbers."""
        return self.by_field(self.alone.counts.sum(axis=0))

    def copy(self) -> Self:
        return deepcopy(self)

    def resize(self, shape: Shape) -> None:
        self.dims = padded(self.dims, (shape.fields,), NOWHERE)
        size = int(np.count_nonzero(self.dims != NOWHERE))
        if self.form == PER_CLASS and PAIR_BYTES * shape.classes * size**2 > self._max_bytes:
            self._reduce(SHARED)
        if PAIR_BYTES * size**2 > self._max_bytes or size > self._max_dims:
            self._reduce(DIAGONAL)
        groups = self._groups(shape.classes)
        self.alone = Sums(*(padded(sums, (shape.classes, size)) for sums in self.alone))
        self.together = PairSums(*(padded(sums, (groups, size, size)) for sums in self.together))

    def reindex(self, kept: Kept) -> None:
        dims = self.dims[kept.fields]
        kept_dims = dims[dims != NOWHERE]
        groups = kept.classes if self.form == PER_CLASS else slice(None)
        self.alone = Sums(*(sums[kept.classes] for sums in self.alone.take(kept_dims)))
        self.together = PairSums(*(sums[groups] for sums in self.together.take(kept_dims)))
        dims[dims != NOWHERE] = np.arange(kept_dims.size)
        self.dims = dims

    def add(self, rows: Rows) -> None:
        self._update(rows, sign=1.0)

    def remove(self, rows: Rows) -> None:
        self._update(rows, sign=-1.0)

    def scale(self, factor: float) -> None:
        alone = self.alone
        together = self.together
        for sums in (alone.counts, alone.squares, together.counts, together.squares, together.products):
            sums *= factor

    def merge(self, other: Self, renumbering: Renumbering) -> None:
        classes, fields, factor = renumbering
        other = other.copy()
        other.scale(factor)
        other.reindex(Kept(np.arange(classes.size), np.flatnonzero(fields != NOWHERE)))
        numeric = fields[fields != NOWHERE][other.dims != NOWHERE]
        self.place(np.isin(np.arange(self.dims.size), numeric) & (self.dims == NOWHERE))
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

    def place(self, fields: Flags) -> None:
        """Gives these fields the next dims."""
        self.dims[fields] = self.size + np.arange(np.count_nonzero(fields))
        self.resize(Shape(len(self.alone.counts), self.dims.size))

    def adopt(self, other: Self, classes: Ints) -> None:
        """Takes over the other's moments of these classes, in the fields that both have and as far as forms allow."""
        fields = np.flatnonzero((self.dims != NOWHERE) & (other.dims != NOWHERE))
        mine = self.dims[fields]
        theirs = other.dims[fields]
        for target, source in zip(self.alone, other.alone, strict=True):
            target[np.ix_(classes, mine)] = source[np.ix_(classes, theirs)]
        if self.form == other.form == PER_CLASS:
            for target, source in zip(self.together, other.together, strict=True):
                target[np.ix_(classes, mine, mine)] = source[np.ix_(classes, theirs, theirs)]

    def restricted_to(self, rows: Rows) -> Self:
        return self.copy()

    def restore_point(self) -> Callable[[], None]:
        before = self.copy()

        def restore() -> None:
            self.form = before.form
            self.dims = before.dims
            self.alone = before.alone
            self.together = before.together

        return restore

    def state(self) -> State:
        return {
            "form": FORMS[self.form],
            "dims": self.dims,
            "alone": _sums_state(self.alone),
            "together": _sums_state(self.together) | {"products": self.together.products},
        }

    def load(self, saved: Saved, shape: Shape) -> None:
        form = saved.value("form", str)
        saved.require("form", form in FORMS, "it is unknown")
        self.form = FORMS.index(form)
        self.dims = saved.indexes("dims", np.int32, shape.fields, below=shape.fields, low=NOWHERE).copy()
        placed = np.sort(self.dims[self.dims != NOWHERE])
        saved.require("dims", (placed == np.arange(placed.size)).all(), "two fields share a place")
        self.alone = _loaded_sums(saved.part("alone"), shape.classes, placed.size)
        together = saved.part("together")
        axes = (self._groups(shape.classes), placed.size, placed.size)
        self.together = PairSums(*_loaded_sums(together, *axes), together.floats("products", *axes))
        self.resize(shape)

    def _groups(self, classes: int) -> int:
        """How many covariance matrices its form keeps."""
        return {PER_CLASS: classes, SHARED: 1, DIAGONAL: 0}[self.form]

    def _update(self, rows: Rows, sign: float) -> None:
        if not rows.has_numbers:
            return
        is_unplaced = np.zeros(self.dims.size, np.bool_)
        if _find_unplaced(rows.numbers, rows.labels, self.dims, is_unplaced):
            self.place(is_unplaced)
        blocks = blocks_of(rows.numbers, self.dims, self.size, rows.labels)
        add_rows(self.alone, self.together, self.form, blocks, rows, sign)

    def _reduce(self, form: int) -> None:
        """Pools or drops the covariances, if `form` is a smaller one than its own."""
        if form > self.form:
            self.form = form
            groups = self._groups(len(self.alone.counts))
            self.together = PairSums(*(sums.sum(axis=0, keepdims=True)[:groups] for sums in self.together))


def _sums_state(sums: Sums | PairSums) -> State:
    return {"counts": sums.counts, "means": sums.means, "squares": sums.squares}


def _loaded_sums(saved: Saved, *shape: int) -> Sums:
    return Sums(
        saved.floats("counts", *shape, low=0, high=1e100),
        saved.floats("means", *shape, low=-1e101, high=1e101),
        saved.amounts("squares", *shape),
    )


def _merge_into(sums: Sums | PairSums, place: Any, other: Sums | PairSums) -> tuple[Any, Any]:
    """Joins `other` to the sums at `place`. Returns the gaps between the means, and what each square of one gained."""
    gaps = other.means - sums.means[place]
    sums.counts[place], step, gains = chan(sums.counts[place], other.counts)
    sums.means[place] += step * gaps
    sums.squares[place] += other.squares + gains * gaps**2
    return gaps, gains


@kernel
def _find_unplaced(numbers: Numbers, labels: Int32s, dims: Int32s, is_unplaced: Flags) -> bool:
    """Marks in `is_unplaced` [fields] the numbers of labeled rows that have no dim, and says if there are any."""
    found = False
    for row in range(labels.size):
        for field in numbers.fields[numbers.starts[row] : numbers.starts[row + 1]]:
            if field != NOWHERE and dims[np.uint32(field)] == NOWHERE and labels[row] != NOWHERE:
                is_unplaced[field] = True
                found = True
    return found
