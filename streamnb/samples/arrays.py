"""Making room in arrays."""

from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Array = TypeVar("Array", bound=NDArray[Any])


def grown(array: Array, size: int) -> Array:
    """`array` with room for `size` items. The new ones are unset, and cost no memory until used."""
    if size <= len(array):
        return array
    larger: Array = np.empty_like(array, shape=(max(size, len(array) * 3 // 2), *array.shape[1:]))
    larger[: len(array)] = array
    return larger


def padded(array: Array, shape: tuple[int, ...], fill: Any = 0) -> Array:
    """`array` in the corner of a larger one."""
    if array.shape == shape:
        return array
    larger = cast(Array, np.full_like(array, fill, shape=shape))
    larger[tuple(map(slice, array.shape))] = array
    return larger
