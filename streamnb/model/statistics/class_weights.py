"""How much of each class was learned."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Self

import numpy as np

from streamnb.arrays.growing import padded
from streamnb.arrays.jit import Floats, Int32s, kernel
from streamnb.model.numbering import NOWHERE, Kept, Renumbering, Shape
from streamnb.model.rows import Rows
from streamnb.model.saved import Saved, State
from streamnb.model.statistics.statistic import less


class ClassWeights:
    """The statistic that sums the weight of each class's rows."""

    def __init__(self) -> None:
        self.weights = np.zeros(0)

    @property
    def nbytes(self) -> int:
        return self.weights.nbytes

    def resize(self, shape: Shape) -> None:
        self.weights = padded(self.weights, (shape.classes,))

    def reindex(self, kept: Kept) -> None:
        self.weights = self.weights[kept.classes]

    def add(self, rows: Rows) -> None:
        _update(self.weights, rows.labels, rows.weights, False)

    def remove(self, rows: Rows) -> None:
        _update(self.weights, rows.labels, rows.weights, True)

    def scale(self, factor: float) -> None:
        self.weights *= factor

    def merge(self, other: Self, renumbering: Renumbering) -> None:
        self.weights[renumbering.classes] += renumbering.factor * other.weights

    def restricted_to(self, rows: Rows) -> Self:
        return deepcopy(self)

    def restore_point(self) -> Callable[[], None]:
        return partial(np.copyto, self.weights, self.weights.copy())

    def state(self) -> State:
        return {"weights": self.weights}

    def load(self, saved: Saved, shape: Shape) -> None:
        self.weights = saved.amounts("weights", shape.classes).copy()


@kernel
def _update(sums: Floats, labels: Int32s, weights: Floats, is_removal: bool) -> None:
    """Adds or subtracts each row's weight in `sums` [classes]."""
    for row in range(labels.size):
        label = labels[row]
        if label != NOWHERE:
            sums[label] = less(sums[label], weights[row]) if is_removal else sums[label] + weights[row]
