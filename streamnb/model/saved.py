"""A saved state, whose every value is checked as it is taken out.

Kernels check no bounds, and a checksum guards only against damage that came after it was computed.
"""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamnb.errors import Damaged

LARGEST = 1e280
"""No sum of squares that learning makes comes near this."""

Shape = int | None
"""The length of an axis, or None for any."""


class Saved:
    def __init__(self, values: dict[Any, Any], place: str = "") -> None:
        self._values = values
        self._place = place

    def fault(self, key: str | int, why: str) -> Damaged:
        return Damaged(f"the model is damaged ({self._place}{key}: {why}): use another copy, or train it again")

    def require(self, key: str | int, is_sound: object, why: str) -> None:
        if not is_sound:
            raise self.fault(key, why)

    def has(self, key: str) -> bool:
        return self._values.get(key) is not None

    def part(self, key: str) -> "Saved":
        """A map, or a list as a map of its indexes."""
        found = self._values.get(key)
        values = dict(enumerate(found)) if isinstance(found, list) else found
        if not isinstance(values, dict):
            raise self.fault(key, "it is missing")
        return Saved(values, f"{self._place}{key}.")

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

    def array(self, key: str | int, kind: type[np.generic], *shape: Shape) -> NDArray[Any]:
        found = self._values.get(key)
        if not isinstance(found, np.ndarray) or found.dtype != kind or found.ndim != len(shape):
            raise self.fault(key, f"it is no array of {kind.__name__} with {len(shape)} axes")
        fits = all(wanted in (None, length) for wanted, length in zip(shape, found.shape, strict=True))
        self.require(key, fits, f"its shape is {found.shape}, not {shape}")
        return found

    def floats(
        self,
        key: str | int,
        *shape: Shape,
        low: float = -LARGEST,
        high: float = LARGEST,
        kind: type[np.generic] = np.float64,
    ) -> NDArray[Any]:
        return self._within(key, self.array(key, kind, *shape), low, high)

    def amounts(self, key: str | int, *shape: Shape) -> NDArray[Any]:
        """Counts and weights, which cannot be negative."""
        return self.floats(key, *shape, low=0)

    def indexes(self, key: str | int, kind: type[np.generic], *shape: Shape, below: int, low: int = 0) -> NDArray[Any]:
        return self._within(key, self.array(key, kind, *shape), low, below - 1)

    def offsets(self, key: str | int, length: Shape, *, up_to: int) -> NDArray[np.int64]:
        """Places in another array, in ascending order."""
        found = self.indexes(key, np.int64, length, below=up_to + 1)
        self.require(key, (found[1:] >= found[:-1]).all(), "it is out of order")
        return found

    def _within(self, key: str | int, array: NDArray[Any], low: float, high: float) -> NDArray[Any]:
        is_within = array.size == 0 or low <= array.min().item() <= array.max().item() <= high
        self.require(key, is_within, f"a value is not from {low:g} to {high:g}")
        return array
