"""A saved state, whose every value is checked as it is taken out.

Kernels check no bounds, and a checksum guards only against damage that came after it was computed.
"""

from collections.abc import Container, Iterable, Sequence
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamnb.errors import Damaged, SnapshotError
from streamnb.model.numbering import translate
from streamnb.samples.channels import CHANNEL_NAMES, column_of

LARGEST = 1e280
"""No sum of squares that learning makes comes near this."""

State = dict[str, Any]
"""A part of a model as a snapshot holds it: plain values, arrays and more such maps, under explicit keys."""

Length = int | None
"""The length of an axis, or None for any."""


class Saved:
    """A map within a saved model. Each method takes out one value, and raises `Damaged` unless that is sound."""

    def __init__(self, values: State, place: str = "", channels: Sequence[str] = CHANNEL_NAMES) -> None:
        self._values = values
        self._place = place
        self.channels = channels
        """The names of the channels, in the order in which the saved columns number them."""

    @classmethod
    def model(cls, state: State) -> Self:
        """The top of a saved model."""
        top = cls(state)
        top.channels = top.names("channels")
        top.require("channels", top.channels, "there is none")
        _refuse_unknown("channel", top.channels, CHANNEL_NAMES)
        return top

    def fault(self, key: str, why: str) -> Damaged:
        return Damaged(f"the model is damaged ({self._place}{key}: {why}): use another copy, or train it again")

    def require(self, key: str, is_sound: object, why: str) -> None:
        if not is_sound:
            raise self.fault(key, why)

    def has(self, key: str) -> bool:
        return self._values.get(key) is not None

    def part(self, key: str) -> "Saved":
        found = self._values.get(key)
        if not isinstance(found, dict):
            raise self.fault(key, "it is missing")
        return Saved(found, f"{self._place}{key}.", self.channels)

    def allow_only(self, kind: str, known: Container[str]) -> None:
        """Refuses any other key, since passing over it would lose a part of the model."""
        _refuse_unknown(kind, self._values, known)

    def names(self, key: str) -> list[str]:
        """A list of distinct names."""
        names: list[str] = self.value(key, list[str])
        self.require(key, len(set(names)) == len(names), "a name repeats")
        return names

    def value(self, key: str, kind: Any) -> Any:
        """A plain value of the given type."""
        try:
            return msgspec.convert(self._values.get(key), kind)
        except ValueError as error:
            raise self.fault(key, str(error)) from None

    def number(self, key: str, low: float = 0, high: float = LARGEST) -> float:
        found = self._values.get(key)
        if not isinstance(found, int | float) or not low <= found <= high:
            raise self.fault(key, f"it is no number from {low:g} to {high:g}")
        return float(found)

    def count(self, key: str, high: int = 2**62) -> int:
        return int(self.number(key, 0, high))

    def array(self, key: str, kind: type[np.generic], *shape: Length) -> NDArray[Any]:
        found = self._values.get(key)
        if not isinstance(found, np.ndarray) or found.dtype != kind or found.ndim != len(shape):
            raise self.fault(key, f"it is no array of {kind.__name__} with {len(shape)} axes")
        fits = all(wanted in (None, length) for wanted, length in zip(shape, found.shape, strict=True))
        self.require(key, fits, f"its shape is {found.shape}, not {shape}")
        return found

    def floats(
        self,
        key: str,
        *shape: Length,
        low: float = -LARGEST,
        high: float = LARGEST,
        kind: type[np.generic] = np.float64,
    ) -> NDArray[Any]:
        return self._within(key, self.array(key, kind, *shape), low, high)

    def amounts(self, key: str, *shape: Length) -> NDArray[Any]:
        """Counts and weights, which cannot be negative."""
        return self.floats(key, *shape, low=0)

    def indexes(self, key: str, kind: type[np.generic], *shape: Length, below: int, low: int = 0) -> NDArray[Any]:
        return self._within(key, self.array(key, kind, *shape), low, below - 1)

    def offsets(self, key: str, length: Length, *, up_to: int) -> NDArray[np.int64]:
        """Places in another array, in ascending order."""
        found = self.indexes(key, np.int64, length, below=up_to + 1)
        self.require(key, (found[1:] >= found[:-1]).all(), "it is out of order")
        return found

    def columns(self, key: str, length: Length, *, fields: int, low: int = 0) -> NDArray[np.int32]:
        """Columns, numbered by today's table of channels whatever the table was when they were saved."""
        found = self.indexes(key, np.int32, length, below=fields * len(self.channels), low=low)
        if self.channels == CHANNEL_NAMES:
            return found
        channels = np.array([CHANNEL_NAMES.index(name) for name in self.channels], np.int32)
        return translate(found, column_of(np.arange(fields, dtype=np.int32)[:, None], channels).ravel())

    def _within(self, key: str, array: NDArray[Any], low: float, high: float) -> NDArray[Any]:
        is_within = array.size == 0 or low <= array.min().item() <= array.max().item() <= high
        self.require(key, is_within, f"a value is not from {low:g} to {high:g}")
        return array


def _refuse_unknown(kind: str, names: Iterable[str], known: Container[str]) -> None:
    """An unknown name is no damage, or a worker would set a later release's snapshot aside and go on without it."""
    for name in names:
        if name not in known:
            raise SnapshotError(f"the model has the {kind} {name!r:.80}, which this streamnb lacks: upgrade streamnb")
