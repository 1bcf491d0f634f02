"""What views read: the statistics as they stand, and the rows to score."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, Concatenate, NamedTuple, ParamSpec, Self, TypeVar

import numpy as np

from streamnb.arrays.jit import Flags, Floats, Int32s, Ints, Singles
from streamnb.model.rows import Rows
from streamnb.model.statistics import Statistics
from streamnb.model.statistics.units import Units, units_of
from streamnb.model.views.profiles import ProfileCache, lanes
from streamnb.samples.vectors import Space

Arguments = ParamSpec("Arguments")
Derived = TypeVar("Derived")

MAX_SCORES = 2**18
"""How many scores to hold at once, whatever the number of classes."""


class _Memo:
    """Lets views share what they derive from an object, without its knowing what that is."""

    def __init__(self) -> None:
        self._derived: dict[Hashable, Any] = {}

    def derive(
        self,
        function: Callable[Concatenate[Self, Arguments], Derived],
        *args: Arguments.args,
        **named: Arguments.kwargs,
    ) -> Derived:
        """`function(self, ...)`, computed once."""
        key = (function, *args, *named.items())
        if key not in self._derived:
            self._derived[key] = function(self, *args, **named)
        derived: Derived = self._derived[key]
        return derived


class Estimates(_Memo):
    """Statistics, and all that has been derived from them. A change to the statistics needs a new one."""

    def __init__(
        self, statistics: Statistics, cache: ProfileCache, units: Units | None = None, declared: Ints | None = None
    ) -> None:
        """`units` replaces the statistics' own. `declared` [fields] is how many categories the settings list."""
        super().__init__()
        self.statistics = statistics
        self.cache = cache
        self.version = object()
        """Stands for it in the cache, which must not keep the statistics alive."""
        self.declared = declared
        self.classes = statistics.shape.classes
        self._units = units

    @property
    def units(self) -> Units:
        self._units = self._units or units_of(self.statistics.moments)
        return self._units

    def rows_at_once(self, slots: int = 1) -> int:
        """How many rows' scores fit in MAX_SCORES."""
        return max(MAX_SCORES // (slots * lanes(self.classes)), 1)

    def queries(self, rows: Rows, slots: int = 1) -> Iterator[tuple[slice, "Query"]]:
        """The rows in order, as many at a time as can be scored in so many slots."""
        step = self.rows_at_once(slots)
        for first in range(0, rows.size, step):
            yield (
                slice(first, first + step),
                Query(self, rows if rows.size <= step else rows.between(first, first + step)),
            )


class Query(_Memo):
    """Rows that are to be scored by some estimates."""

    def __init__(self, estimates: Estimates, rows: Rows) -> None:
        super().__init__()
        self.estimates = estimates
        self.rows = rows


class KnownTokens(NamedTuple):
    """The tokens of some rows that have a count and a slot."""

    starts: Ints  # [rows + 1]
    tokens: Int32s  # [known] their numbers in the vocabulary
    cells: Int32s  # [known] where each is in the rows' Tokens
    factors: Floats  # [known] how much each counts
    commonness: Singles  # [known] as `commonness_of` gives it, once its profile has been added


class Scores:
    """Where views add up log likelihoods. Answers use one *slot*, and a fit has one for each weight."""

    def __init__(self, rows: int, slots: int, classes: int) -> None:
        self.padded = np.zeros((rows, slots, lanes(classes)))
        """For kernels: `values`, with the classes padded to whole lanes."""
        self.values: Floats = self.padded[:, :, :classes]
        """[rows, slots, classes]"""
        self.has_evidence: Flags = np.zeros(rows, np.bool_)
        """[rows] whether any view had something to go on."""
        self.words = 0
        self.known_words = 0
        self.known: KnownTokens | None = None
        self.vector_distances: dict[Space, tuple[Ints, Floats]] = {}
        """Each space's rows, and the log of their mean square distances from the nearest class."""

    @classmethod
    def of(cls, query: Query, slots: int = 1) -> Self:
        return cls(query.rows.size, slots, query.estimates.classes)
