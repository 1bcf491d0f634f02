"""All the statistics of a model, kept in step."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from typing import Self

import numpy as np

from streamnb.arrays.jit import Floats
from streamnb.model.budget import Budget
from streamnb.model.numbering import Kept, Renumbering, Shape
from streamnb.model.rows import Rows
from streamnb.model.saved import Saved, State
from streamnb.model.statistics.class_weights import ClassWeights
from streamnb.model.statistics.fences import Fences
from streamnb.model.statistics.moments import Moments
from streamnb.model.statistics.statistic import Statistic
from streamnb.model.statistics.token_counts import TokenCounts
from streamnb.model.statistics.vector_moments import VectorMoments
from streamnb.settings import ModelSettings

MAX_SAY = 50.0
"""Under auto scoring a longer text counts as so many words in all, so that a pasted log is still one sample."""


class Statistics:
    """Passes each operation of a `Statistic` on to all of them."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.classes = ClassWeights()
        self.counts = TokenCounts(MAX_SAY if settings.scoring == "auto" else math.inf)
        self.moments = Moments.empty(settings)
        self.vectors = VectorMoments(Budget.of(settings.max_bytes).vectors)
        self.fences: Fences | None = None
        """Until there are any, the moments take every number as it is."""
        self.decay = 1.0
        """What a stored weight is worth. A half-life lowers this, and so touches no count."""

    @property
    def _parts(self) -> dict[str, Statistic]:
        """Each statistic by the name of its attribute, which is also its key in a snapshot."""
        return {"classes": self.classes, "counts": self.counts, "moments": self.moments, "vectors": self.vectors}

    @property
    def shape(self) -> Shape:
        return Shape(self.classes.weights.size, self.moments.dims.size)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self._parts.values())

    @property
    def dense_bytes(self) -> int:
        """What it takes however few samples it holds."""
        arrays = (*self.counts.totals, *self.moments.alone, *self.moments.together)
        return sum(array.nbytes for array in arrays) + self.vectors.nbytes

    @property
    def live_classes(self) -> int:
        """How many classes have samples."""
        return int(np.count_nonzero(self.classes.weights))

    def class_weights(self) -> Floats:
        """The present weight of each class's samples."""
        return self.decay * self.classes.weights

    def total_weight(self) -> float:
        return self.decay * float(self.classes.weights.sum())

    def field_weights(self) -> Floats:
        """The present weight of the samples that have each field."""
        with_tokens = self.counts.totals.samples.sum(axis=1)
        weights: Floats = self.decay * np.maximum(with_tokens, self.moments.field_counts())
        return weights

    def resize(self, shape: Shape) -> None:
        if shape != self.shape:
            for part in self._parts.values():
                part.resize(shape)
            self.fences = self.fences and self.fences.resized(shape.fields)

    def reindex(self, kept: Kept) -> None:
        for part in self._parts.values():
            part.reindex(kept)
        self.fences = self.fences and self.fences.only(kept.fields)

    def fenced(self, rows: Rows) -> Rows:
        """The rows as the moments take them."""
        return self.fences.applied_to(rows) if self.fences else rows

    def add(self, rows: Rows) -> None:
        for part in self._parts.values():
            part.add(self.fenced(rows) if part is self.moments else rows)

    def remove(self, rows: Rows) -> None:
        for part in self._parts.values():
            part.remove(self.fenced(rows) if part is self.moments else rows)

    def scale(self, factor: float) -> None:
        for part in self._parts.values():
            part.scale(factor)

    def merge(self, other: Self, renumbering: Renumbering) -> None:
        for name, part in self._parts.items():
            part.merge(other._parts[name], renumbering)
        if other.fences:
            self.fences = (self.fences or Fences.closed(self.shape.fields)).joined(other.fences, renumbering.fields)

    def emptied(self) -> Self:
        """Statistics of the same shape and decay, with no samples."""
        empty = type(self)(self.settings)
        empty.resize(self.shape)
        empty.decay = self.decay
        return empty

    def restricted_to(self, rows: Rows) -> Self:
        """A copy that scores `rows` as this does, at a cost in proportion to them."""
        restricted = copy(self)
        for name, part in self._parts.items():
            setattr(restricted, name, part.restricted_to(rows))
        return restricted

    @contextmanager
    def without(self, rows: Rows) -> Iterator[None]:
        """Makes it for a while as if `rows` had never been learned."""
        with ExitStack() as undo:
            for part in self._parts.values():
                undo.callback(part.restore_point())
            self.remove(rows)
            yield

    def state(self) -> State:
        parts = {name: part.state() for name, part in self._parts.items()}
        return {"decay": self.decay, "fences": self.fences and self.fences.state()} | parts

    def load(self, saved: Saved, shape: Shape) -> None:
        self.decay = saved.number("decay", 1e-100, 1e100)
        self.fences = Fences.load(saved.part("fences"), shape.fields) if saved.has("fences") else None
        for name, part in self._parts.items():
            part.load(saved.part(name), shape)
