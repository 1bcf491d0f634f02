"""The model's own numbers for classes."""

from collections.abc import Iterable, Sequence

import numpy as np

from streamnb.arrays.jit import Int32s, Ints
from streamnb.model.numbering import NOWHERE
from streamnb.samples.packed import Problem


class Classes:
    """Numbers classes as they first come, up to a limit. They close up when one has no sample left."""

    def __init__(self, limit: int, names: Sequence[str] = ()) -> None:
        self._limit = limit
        self.names = list(names)
        """Replaced and never changed, since answers on their way hold it."""
        self._numbers = {name: number for number, name in enumerate(names)}
        self.too_many = Problem(
            "too_many_classes",
            f"there would be over {limit:,} classes: check samples.label, or raise model.max_classes",
        )

    def __len__(self) -> int:
        return len(self.names)

    def knows(self, names: Iterable[str]) -> bool:
        return all(name in self._numbers for name in names)

    def has_room_for(self, names: Iterable[str]) -> bool:
        return len({*self.names, *names}) <= self._limit

    def admit(self, names: Iterable[str]) -> None:
        """Numbers the new ones, in order, while there is room."""
        for name in names:
            if len(self._numbers) < self._limit:
                self._numbers.setdefault(name, len(self._numbers))
        self.names = list(self._numbers)

    def only(self, kept: Ints) -> "Classes":
        return Classes(self._limit, [self.names[number] for number in kept.tolist()])

    def find(self, names: Iterable[str]) -> Int32s:
        """Each one's number, or NOWHERE."""
        return np.array([self._numbers.get(name, NOWHERE) for name in names], np.int32)
