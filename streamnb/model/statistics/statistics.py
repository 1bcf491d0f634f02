"""The sufficient statistics of all classes: they add, subtract, merge and decay."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import numpy as np

from streamnb.arrays.growing import padded
from streamnb.arrays.jit import Floats, Int32s, Ints, kernel
from streamnb.model.budget import Budget
from streamnb.model.rows import NOWHERE, Rows, State
from streamnb.model.saved import Saved
from streamnb.model.statistics.moments import Moments
from streamnb.model.statistics.token_counts import NO_SPELLINGS, Counts
from streamnb.model.statistics.token_table import less
from streamnb.model.statistics.welford import DIAGONAL, PER_CLASS, SHARED
from streamnb.samples.evidence import Spellings
from streamnb.settings import ModelSettings

MAX_BLENDED_DIMS = 128
"""Under auto scoring, more numbers than this are not read together: the cost grows as their square."""


def empty_moments(settings: ModelSettings) -> Moments:
    max_bytes = Budget.of(settings.max_bytes).covariance
    if settings.scoring == "auto":
        return Moments(PER_CLASS, max_bytes, MAX_BLENDED_DIMS)
    form = {"full": PER_CLASS, "shared": SHARED, "diagonal": DIAGONAL}[settings.covariance]
    return Moments(form, max_bytes, max_bytes)


class Statistics:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.classes = np.zeros(0)
        """The weight of each class's samples."""
        self.counts = Counts()
        self.moments = empty_moments(settings)
        self.scale = 1.0
        """What a stored count is worth. Forgetting lowers this, and so touches no count."""

    @property
    def shape(self) -> tuple[int, int]:
        """How many classes and fields."""
        return self.classes.size, self.moments.dims.size

    @property
    def dense_bytes(self) -> int:
        """What it takes however few samples it holds."""
        return sum(array.nbytes for array in (*self.counts.totals, *self.moments.alone, *self.moments.together))

    def resize(self, classes: int, fields: int) -> None:
        if (classes, fields) != self.shape:
            self.classes = padded(self.classes, (classes,))
            self.counts.resize(classes, fields)
            self.moments.resize(classes, fields)

    def add(self, rows: Rows, spellings: Spellings = NO_SPELLINGS) -> None:
        _weigh_classes(self.classes, rows.labels, rows.weights, False)
        self.counts.add(rows, spellings)
        self.moments.add(rows)

    def remove(self, rows: Rows) -> None:
        _weigh_classes(self.classes, rows.labels, rows.weights, True)
        self.counts.remove(rows)
        self.moments.add(rows, -1.0)

    def multiply(self, factor: float) -> None:
        self.classes *= factor
        self.counts.multiply(factor)
        self.moments.multiply(factor)

    def keep_fields(self, kept: Ints) -> None:
        """Drops the other fields, and numbers these in their order."""
        self.counts.keep_fields(kept)
        self.moments.keep_fields(kept)

    def merge(self, other: "Statistics", fields: Int32s, classes: Int32s) -> None:
        """`fields` and `classes` give this one's number for each of the other's."""
        factor = other.scale / self.scale
        self.classes[classes] += factor * other.classes
        self.counts.merge(other.counts, fields, classes, factor)
        self.moments.merge(other.moments, fields, classes, factor)

    def emptied(self) -> Self:
        empty = type(self)(self.settings)
        empty.resize(*self.shape)
        empty.scale = self.scale
        return empty

    def restricted_to(self, rows: Rows) -> Self:
        """A copy that knows only the tokens of `rows`, and scores them as this does."""
        copy = type(self)(self.settings)
        copy.classes = self.classes.copy()
        copy.scale = self.scale
        copy.counts = self.counts.restricted_to(rows)
        copy.moments = self.moments.copy()
        return copy

    @contextmanager
    def without(self, rows: Rows) -> Iterator[None]:
        """Meanwhile it is as if `rows` had never been learned. Only what changes is copied."""
        changing = [self.classes, self.counts.entries().counts, *self.counts.totals]
        before = [array.copy() for array in changing]
        moments = self.moments.copy()
        self.remove(rows)
        try:
            yield
        finally:
            self.moments = moments
            for array, values in zip(changing, before, strict=True):
                array[:] = values

    def field_weights(self) -> Floats:
        """The weight of the samples that have each field."""
        weights: Floats = self.counts.totals.samples.sum(axis=1)
        numeric = self.moments.dims != NOWHERE
        weights[numeric] = np.maximum(
            weights[numeric], self.moments.alone.counts.sum(axis=0)[self.moments.dims[numeric]]
        )
        return self.scale * weights

    def state(self) -> State:
        return {
            "classes": self.classes,
            "scale": self.scale,
            "counts": self.counts.state(),
            "moments": self.moments.state(),
        }

    def load(self, saved: Saved, shape: tuple[int, int]) -> None:
        """`shape` is how many classes and fields the model has."""
        self.classes = saved.amounts("classes", shape[0]).copy()
        self.scale = saved.number("scale", 1e-100, 1e100)
        self.counts.load(saved.part("counts"), shape)
        self.moments.load(saved.part("moments"), shape)


@kernel
def _weigh_classes(classes: Floats, labels: Int32s, weights: Floats, removing: bool) -> None:
    for row in range(labels.size):
        if labels[row] != NOWHERE:
            weight = classes[labels[row]]
            classes[labels[row]] = less(weight, weights[row]) if removing else weight + weights[row]
