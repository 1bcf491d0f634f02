"""What streaming work asks of the interpreter, BLAS and the allocator. Importing this does not load numpy."""

import ctypes
import gc
import mmap
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

SWITCH_INTERVAL = 0.00005
"""A thread that comes back from a kernel waits this long for the GIL, not Python's 5 ms."""

_BLAS_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")

# The parameters of glibc's mallopt.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8

ALLOWANCE = 400 * 2**20
"""What a process may take beside `model.max_memory`."""

_FRUGAL_BELOW = 200 * 2**20
_LEEWAY = 40 * 2**20
_TIGHT_BELOW = 140 * 2**20


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keeps BLAS to one thread in the whole process, and then restores its limit. Cheap enough for every fit.

    The matrices are small, so more threads would only wait for each other, and take cores from other replicas.
    """
    with _thread_pools().limit(limits=1):
        yield


def default_to_one_blas_thread() -> None:
    """Keeps BLAS from starting threads at all, unless the user's environment asks for them. Call before numpy loads."""
    for variable in _BLAS_VARIABLES:
        os.environ.setdefault(variable, "1")


@cache
def _thread_pools() -> Any:
    """Finds the loaded libraries that have thread pools, which takes milliseconds."""
    import numpy  # noqa: F401  The controller sees only what is already loaded.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def tuned_for_streaming() -> Iterator[None]:
    """Sets quick thread switches and one BLAS thread, and hides existing objects from the collector.

    Enter it once everything is loaded.
    """
    interval = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_INTERVAL)
    gc.freeze()
    try:
        with one_blas_thread():
            yield
    finally:
        gc.unfreeze()
        sys.setswitchinterval(interval)


def yield_to_other_threads() -> None:
    """Lowers this thread's priority, where threads have their own."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.nice(10)


class Heap:
    """Trades memory for speed while the process has room to spare, and gives it back when it has not.

    Left alone, glibc maps fresh pages for each batch's buffers, and every page faults. Kept for reuse, those
    buffers leave holes of a hundred megabytes and more.
    """

    def __init__(self, model_bytes: int) -> None:
        """`model_bytes` is the most that the model may take."""
        self._limit = model_bytes + ALLOWANCE
        self._is_frugal: bool | None = None
        _glibc("mallopt", _M_ARENA_MAX, 1)  # Or each thread would keep buffers of its own.
        self.adapt()

    def room(self) -> int:
        """How many more bytes the process may take. For any thread."""
        return self._limit - _resident_bytes()

    def is_tight(self) -> bool:
        """Whether the room left is no more than a fit and a batch may need."""
        return self.room() < _TIGHT_BELOW

    def adapt(self) -> None:
        """Tells the allocator to keep or to return freed memory, by the room left. Call it between batches."""
        if self.is_tight():
            gc.collect()  # The collector goes by how many objects there are, and a few can hold large buffers.
        is_frugal = self.room() < _FRUGAL_BELOW + (_LEEWAY if self._is_frugal else 0)
        if is_frugal != self._is_frugal:
            self._is_frugal = is_frugal
            _glibc("mallopt", _M_MMAP_THRESHOLD, 2**17 if is_frugal else 8 * 2**20)
            _glibc("mallopt", _M_TRIM_THRESHOLD, 2**20 if is_frugal else 48 * 2**20)
        if is_frugal:
            _glibc("malloc_trim", 0)


def _resident_bytes() -> int:
    """The process's resident memory, or 0 where the system does not tell."""
    try:
        _total, resident, *_ = os.pread(_statm(), 64, 0).split()
        return int(resident) * mmap.PAGESIZE
    except OSError:
        return 0


@cache
def _statm() -> int:
    """A descriptor of the process's memory figures, kept open since every batch asks."""
    return os.open("/proc/self/statm", os.O_RDONLY)


def _glibc(name: str, *arguments: int) -> None:
    """Calls a function of the C library, if there is one of that name."""
    if sys.platform == "linux" and (function := getattr(_c_library(), name, None)):
        function(*arguments)


@cache
def _c_library() -> ctypes.CDLL:
    return ctypes.CDLL(None)
