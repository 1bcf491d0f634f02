"""What every statistic can do. Corrections, folds, half-lives and merges rest on this alone."""

from collections.abc import Callable
from typing import Protocol, Self

from streamnb.arrays.jit import inlined
from streamnb.model.numbering import Kept, Renumbering, Shape
from streamnb.model.rows import Rows
from streamnb.model.saved import Saved, State

RESIDUE = 1e-9
"""What is left of a count after a subtraction is rounding, if it is under this share of it."""


class Statistic(Protocol):
    """A sum over weighted, labeled rows."""

    @property
    def nbytes(self) -> int:
        """What it takes of the model's memory, apart from what each field is charged in any case."""

    def resize(self, shape: Shape) -> None:
        """Makes room for new classes and fields."""

    def reindex(self, kept: Kept) -> None:
        """Drops the other classes and fields, and numbers these in their order."""

    def add(self, rows: Rows) -> None: ...

    def remove(self, rows: Rows) -> None: ...

    def scale(self, factor: float) -> None:
        """Multiplies the weight of every row so far."""

    def merge(self, other: Self, renumbering: Renumbering) -> None: ...

    def restricted_to(self, rows: Rows) -> Self:
        """A copy that need only score `rows` as this does."""

    def restore_point(self) -> Callable[[], None]:
        """A function that exactly undoes any `remove` between now and its call."""

    def state(self) -> State: ...

    def load(self, saved: Saved, shape: Shape) -> None: ...


@inlined
def less(count: float, taken: float) -> float:
    """`count - taken`, or 0 if no more than rounding is left."""
    return count - taken if count - taken > RESIDUE * min(count, 1e3 * taken) else 0.0
