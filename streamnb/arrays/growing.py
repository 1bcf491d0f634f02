"""Making room in arrays."""

import mmap
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = TypeVar("Array", bound=NDArray[Any])

LARGE = 2**17
"""From this many items on, `grown` makes all the room at once."""

_OWN_PAGES_FROM = 2**20


def lasting(size: int, kind: DTypeLike) -> NDArray[Any]:
    """Makes an unset array to keep. A large one has pages of its own, so that it pins no part of the heap."""
    nbytes = size * np.dtype(kind).itemsize
    if nbytes < _OWN_PAGES_FROM:
        return np.empty(size, kind)
    return np.frombuffer(mmap.mmap(-1, nbytes, flags=mmap.MAP_PRIVATE), kind)


def grown(array: Array, size: int, most: int = 0) -> Array:
    """Returns `array` with room for `size` items. The new ones are unset, and cost no memory until used.

    A large one gets room for the `most` that it will ever hold, so that it is never copied again.
    """
    if size <= len(array):
        return array
    room = max(size, len(array) * 3 // 2, most if size > LARGE else 0)
    larger = cast(Array, lasting(room, array.dtype))
    larger[: len(array)] = array
    return larger


def padded(array: Array, shape: tuple[int, ...], fill: Any = 0) -> Array:
    """Returns `array` in the corner of one of this shape, with `fill` around it."""
    if array.shape == shape:
        return array
    larger = cast(Array, np.full_like(array, fill, shape=shape))
    larger[tuple(map(slice, array.shape))] = array
    return larger
