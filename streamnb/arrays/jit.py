"""How kernels are compiled, and the few machine instructions that numba has no name for."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Hashes = NDArray[np.uint64]
Ints = NDArray[np.int64]
Int32s = NDArray[np.int32]
Singles = NDArray[np.float32]

wide = cast(Callable[[Any], int], np.int64)
"""Casts to 64 bits. In a kernel, `int` would keep a narrower type, and compile its callees once more for it."""

KERNEL_PACKAGES = ("arrays", "model", "samples", "settings", "transport")
"""Where kernels are defined, and whatever they use. A change to any file there compiles them all anew."""

Function = TypeVar("Function", bound=Callable[..., Any])

# Without numba's runtime a kernel cannot allocate, and so never counts references, which would
# cost more than the work of a byte loop. Callers pass in the output and scratch arrays.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compiles a function that Python calls. It releases the GIL and checks no bounds."""
    return _cached(function, {"contract"})


def vector_kernel(function: Function) -> Function:
    """Compiles a kernel whose sums may be reordered, so that they vectorise. NaN keeps its meaning."""
    return _cached(function, {"reassoc", "contract"})


def _cached(function: Function, liberties: set[str]) -> Function:
    """Compiles a function when it is first called, with these fast-math flags, and keeps it on disk."""
    # numba names its cache files after the function, and would miss a change in another file's helper.
    function.__qualname__ += f"_{_source_checksum():08x}"
    compiled = numba.njit(fastmath=liberties, **_OPTIONS)(function)
    if has_cache():
        compiled.enable_caching()
    return cast(Function, compiled)


@cache
def has_cache() -> bool:
    """Whether numba has a writable folder for compiled kernels. Without one, each start compiles anew."""
    try:
        numba.njit(_source_checksum.__wrapped__).enable_caching()
    except RuntimeError:
        return False
    return True


@cache
def _source_checksum() -> int:
    """One checksum of all the source that kernels draw on."""
    root = Path(__file__).parents[1]
    files = sorted(file for package in KERNEL_PACKAGES for file in (root / package).rglob("*.py"))
    return zlib.crc32(b"".join(file.read_bytes() for file in files))


def inlined(function: Function) -> Function:
    """Compiles a function that only kernels call."""
    compiler = numba.njit(forceinline=True, fastmath={"contract"}, no_cpython_wrapper=True, **_OPTIONS)
    return cast(Function, compiler(function))


def also_in_kernels(function: Function) -> Function:
    """Leaves a function as it is for Python, and lets kernels call it too."""
    return cast(Function, register_jitable(forceinline=True, _nrt=False, error_model="numpy")(function))


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any, size: Any) -> Any:
    """The address of `size` bytes from `array[at]` on, checked under NUMBA_BOUNDSCHECK=1."""
    view = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        limit = builder.add(view.nitems, at.type(1))
        with builder.if_then(builder.icmp_signed("<", at, at.type(0))):
            context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))
        cgutils.do_boundscheck(context, builder, builder.add(at, size), limit)
    return builder.gep(view.data, [at])


def _load(context: Any, builder: Any, signature: Any, args: Any, kind: Any, size: int) -> Any:
    """Emits an unaligned load of `size` bytes, as the type `kind`, for an intrinsic that takes `(data, at)`."""
    data, at = args
    data_type, _ = signature.args
    address = _address(context, builder, data_type, data, at, at.type(size))
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=1)


def _load_word(_: Any, data: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _load(context, builder, signature, args, ir.IntType(64), 8)

    return numba.uint64(data, numba.int64), emit


def _nonzero_bits(_: Any, data: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        block = _load(context, builder, signature, args, ir.VectorType(ir.IntType(8), 64), 64)
        return builder.bitcast(builder.icmp_unsigned("!=", block, block.type(None)), ir.IntType(64))

    return numba.uint64(data, numba.int64), emit


def _copy_bytes(_: Any, target: Any, to: Any, source: Any, start: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        target, to, source, start, size = args
        target_type, _, source_type, _, _ = signature.args
        into = _address(context, builder, target_type, target, to, size)
        out_of = _address(context, builder, source_type, source, start, size)
        cgutils.raw_memcpy(builder, into, out_of, size, 1)
        return builder.add(to, size)

    return numba.int64(target, numba.int64, source, numba.int64, numba.int64), emit


def _instruction(result: Any, argument: Any, emit: Callable[[Any, Any], Any]) -> Any:
    """Makes an intrinsic of one argument, from its two types and a function that emits its code."""

    def typed(_: Any, value: Any) -> Any:
        return result(argument), lambda _context, builder, _signature, args: emit(builder, args[0])

    return intrinsic(typed)


load_word: Callable[[Bytes, int], np.uint64] = intrinsic(_load_word)
"""The eight bytes from `data[at]` on, the first of them lowest."""

nonzero_bits: Callable[[Bytes, int], np.uint64] = intrinsic(_nonzero_bits)
"""One bit for each of the 64 bytes from `data[at]` on, set where the byte is not zero."""

copy_bytes: Callable[[Bytes, int, Bytes, int, int], int] = intrinsic(_copy_bytes)
"""`copy_bytes(target, to, source, start, size)` copies, and returns `to + size`."""

swap_bytes: Callable[[np.uint64], np.uint64] = _instruction(
    numba.uint64, numba.uint64, lambda builder, word: builder.bswap(word)
)
"""A word with its bytes in the opposite order."""

lowest_bit: Callable[[np.uint64], int] = _instruction(
    numba.int64, numba.uint64, lambda builder, word: builder.cttz(word, ir.IntType(1)(0))
)
"""The place of the lowest set bit in a word, or 64."""

float_bits: Callable[[float], np.uint64] = _instruction(
    numba.uint64, numba.float64, lambda builder, value: builder.bitcast(value, ir.IntType(64))
)
"""The 64 bits of a float."""

bits_float: Callable[[np.uint64], float] = _instruction(
    numba.float64, numba.uint64, lambda builder, word: builder.bitcast(word, ir.DoubleType())
)
"""The float that has these 64 bits."""
