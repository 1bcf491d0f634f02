"""The means and the shared covariance of each field's vectors."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from typing import Self, TypeVar

import numpy as np

from streamnb.arrays.jit import Floats, Int32s
from streamnb.model.numbering import NOWHERE, Kept, Renumbering, Shape
from streamnb.model.rows import Rows
from streamnb.model.saved import Saved, State
from streamnb.model.statistics.vector_sums import VectorSums
from streamnb.samples.vectors import LONGEST_VECTOR, Space, by_space

Held = TypeVar("Held")

MAX_SPACES = 8
LEAST_RANK = 8


class VectorMoments:
    """The statistic that has `VectorSums` for each space. So a vector of another size never meets the others."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._shape = Shape(0, 0)
        self.spaces: dict[Space, VectorSums] = {}
        """Replaced and never changed."""

    @property
    def nbytes(self) -> int:
        return sum(sums.nbytes for sums in self.spaces.values())

    def field_weights(self) -> Floats:
        """[fields] the stored weight of each one's vectors."""
        weights = np.zeros(self._shape.fields)
        for space, sums in self.spaces.items():
            weights[space.field] += sums.weights.sum()
        return weights

    def resize(self, shape: Shape) -> None:
        self._shape = shape
        self._keep({space: sums.resized(shape.classes) for space, sums in self.spaces.items()})

    def reindex(self, kept: Kept) -> None:
        spaces = reindexed(self.spaces, kept)
        self._shape = Shape(kept.classes.size, kept.fields.size)
        self.spaces = {space: sums.only(kept.classes) for space, sums in spaces.items()}

    def add(self, rows: Rows) -> None:
        self._update(rows, 1.0)

    def remove(self, rows: Rows) -> None:
        self._update(rows, -1.0)

    def _update(self, rows: Rows, sign: float) -> None:
        for space, places, vectors in by_space(rows.vectors):
            counts = rows.is_labeled[places] & (rows.weights[places] > 0)
            if counts.any() and (sign > 0 or space in self.spaces):
                sums = self.spaces.get(space) or VectorSums.empty(self._shape.classes, space.size)
                places = places[counts]
                sums = sums.plus(vectors[counts], rows.labels[places], sign * rows.weights[places])
                self._keep(self.spaces | {space: sums})

    def scale(self, factor: float) -> None:
        self.spaces = {space: sums.scaled(factor) for space, sums in self.spaces.items()}

    def merge(self, other: Self, renumbering: Renumbering) -> None:
        for space, theirs in renumbered(other.spaces, renumbering.fields).items():
            mine = self.spaces.get(space) or VectorSums.empty(self._shape.classes, space.size)
            self._keep(self.spaces | {space: mine.merged(theirs.scaled(renumbering.factor), renumbering.classes)})

    def restricted_to(self, rows: Rows) -> Self:
        return copy(self)

    def restore_point(self) -> Callable[[], None]:
        return partial(setattr, self, "spaces", self.spaces)

    def state(self) -> State:
        return spaces_state({space: sums.state() for space, sums in self.spaces.items()})

    def load(self, saved: Saved, shape: Shape) -> None:
        self._shape = shape
        self._keep(
            {space: VectorSums.load(own, shape.classes, space.size) for space, own in saved_spaces(saved, shape)}
        )

    def _keep(self, spaces: dict[Space, VectorSums]) -> None:
        """Keeps the commonest spaces, each folded as far as it takes to fit in the memory that those before it left."""
        self.spaces = {}
        room = self._max_bytes
        scatter_room = room // 5  # Fits copy the scatter several times.
        for space in sorted(spaces, key=lambda space: -spaces[space].weights.sum())[:MAX_SPACES]:
            sums = spaces[space]
            while (sums.nbytes > room or sums.scatter.nbytes > scatter_room) and sums.rank > LEAST_RANK:
                sums = sums.with_rank(1 << (sums.rank - 1).bit_length() - 1)
            if sums.nbytes <= room and sums.weights.any():
                self.spaces[space] = sums
                room -= sums.nbytes
                scatter_room -= sums.scatter.nbytes


def renumbered(by_own_space: dict[Space, Held], fields: Int32s) -> dict[Space, Held]:
    """For another numbering of the fields."""
    return {
        space._replace(field=int(fields[space.field])): held
        for space, held in by_own_space.items()
        if fields[space.field] != NOWHERE
    }


def reindexed(by_own_space: dict[Space, Held], kept: Kept) -> dict[Space, Held]:
    return renumbered(by_own_space, kept.new_fields(1 + max((space.field for space in by_own_space), default=0)))


def spaces_state(states: dict[Space, State]) -> State:
    return {str(place): space._asdict() | state for place, (space, state) in enumerate(states.items())}


def saved_spaces(saved: Saved, shape: Shape) -> Iterator[tuple[Space, Saved]]:
    for place in filter(saved.has, map(str, range(MAX_SPACES))):
        own = saved.part(place)
        yield Space(own.count("field", shape.fields - 1), int(own.number("size", 1, LONGEST_VECTOR))), own
