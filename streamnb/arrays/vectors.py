"""Eight float32 as one value in a kernel. numba vectorises long loops, but never a row this short."""

from collections.abc import Callable
from typing import Any, NewType

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from streamnb.arrays.jit import Singles

WIDTH = 8

Vector = NewType("Vector", object)

_MACHINE_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


def vector_table(rows: int) -> Singles:
    """Makes zeros [rows, WIDTH], of which no row straddles two cache lines."""
    room = np.zeros((rows + 1) * WIDTH, np.float32)
    first = -room.ctypes.data // room.itemsize % WIDTH
    return room[first : first + rows * WIDTH].reshape(rows, WIDTH)


class _VectorType(numba.types.Type):  # type: ignore[misc]
    """What numba knows a Vector as."""


_VECTOR = _VectorType("vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _MACHINE_VECTOR))


def _row_address(context: Any, builder: Any, kind: Any, table: Any, row: Any) -> Any:
    """The address of `table[row]`, checked under NUMBA_BOUNDSCHECK=1."""
    view = context.make_array(kind)(context, builder, table)
    first = cgutils.get_item_pointer(
        context, builder, kind, view, [row, row.type(0)], boundscheck=context.enable_boundscheck
    )
    return builder.bitcast(first, _MACHINE_VECTOR.as_pointer())


def _load(_: Any, table: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_row_address(context, builder, table, *args), align=4)

    return _VECTOR(table, numba.int64), emit


def _store(_: Any, table: Any, row: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _row_address(context, builder, table, *args[:2]), align=4)

    return numba.void(table, numba.int64, _VECTOR), emit


def _add_scaled(_: Any, base: Any, factor: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        base, factor, vector = args
        factors = _MACHINE_VECTOR(None)
        for lane in range(WIDTH):
            factors = builder.insert_element(factors, factor, ir.IntType(32)(lane))
        return builder.fadd(base, builder.fmul(factors, vector))

    return _VECTOR(_VECTOR, numba.float32, _VECTOR), emit


load_vector: Callable[[Singles, int], Vector] = intrinsic(_load)
"""A row of a contiguous table [rows, WIDTH]."""

store_vector: Callable[[Singles, int, Vector], None] = intrinsic(_store)
"""Writes a row of a contiguous table [rows, WIDTH]."""

add_scaled: Callable[[Vector, float | np.float32, Vector], Vector] = intrinsic(_add_scaled)
"""`add_scaled(base, factor, vector)` is `base + factor * vector`."""
