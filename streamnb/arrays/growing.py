"""Making room in arrays, and giving it back."""

import ctypes
import mmap
import sys
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = TypeVar("Array", bound=NDArray[Any])

LARGE = 2**17
"""From this many items on, `grown` makes all the room at once."""

_OWN_PAGES_FROM = 2**20
_MOVED_AT_ONCE = 2**20
_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None


def lasting(size: int, kind: DTypeLike) -> NDArray[Any]:
    """Makes an unset array to keep. A large one has pages of its own, so that it pins no part of the heap."""
    nbytes = size * np.dtype(kind).itemsize
    if nbytes < _OWN_PAGES_FROM:
        return np.empty(size, kind)
    return np.frombuffer(mmap.mmap(-1, nbytes, flags=mmap.MAP_PRIVATE), kind)


def release(array: NDArray[Any]) -> None:
    """Makes a large array cost no memory until it is written again. Its items are then unset."""
    if array.nbytes < _OWN_PAGES_FROM or not array.flags.carray or _LIBC is None:
        return
    margin = -array.ctypes.data % mmap.PAGESIZE  # The pages at its ends may hold something else too.
    size = (array.nbytes - margin) // mmap.PAGESIZE * mmap.PAGESIZE
    _LIBC.madvise(ctypes.c_void_p(array.ctypes.data + margin), ctypes.c_size_t(size), mmap.MADV_DONTNEED)


def grown(array: Array, size: int, most: int = 0) -> Array:
    """Returns `array` with room for `size` items. The new ones are unset, and cost no memory until used.

    A large one gets room for the `most` that it will ever hold, so that it is never copied again. It is moved a
    piece at a time and never held twice, so `array` must not be read afterwards.
    """
    if size <= len(array):
        return array
    room = max(size, len(array) * 3 // 2, most if size > LARGE else 0)
    larger = cast(Array, lasting(room, array.dtype))
    for start in range(0, len(array), _MOVED_AT_ONCE):
        piece = array[start : start + _MOVED_AT_ONCE]
        larger[start : start + len(piece)] = piece
        release(piece)
    return larger


def padded(array: Array, shape: tuple[int, ...], fill: Any = 0) -> Array:
    """Returns `array` in the corner of one of this shape, with `fill` around it."""
    if array.shape == shape:
        return array
    larger = cast(Array, np.full_like(array, fill, shape=shape))
    larger[tuple(map(slice, array.shape))] = array
    return larger
