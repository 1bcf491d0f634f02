"""What streaming work asks of the interpreter, the allocator and the compiler."""

import ctypes
import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from numba.core import event
from threadpoolctl import threadpool_limits

SWITCH_INTERVAL = 0.00005
"""A thread that comes back from a kernel waits this long for the GIL, not Python's 5 ms."""

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class _Announcer(event.Listener):  # type: ignore[misc]
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say, self._announced = say, False

    def on_start(self, _: Any) -> None:
        if not self._announced:
            self._say("compiling kernels, which only the first start has to do")
        self._announced = True

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def announcing_compilation(say: Callable[[str], None]) -> Iterator[None]:
    """Says so once, if a kernel is not in the cache."""
    with event.install_listener("numba:compile", _Announcer(say)):
        yield


@contextmanager
def tuned_for_streaming() -> Iterator[None]:
    """Enter once everything is loaded: the collector then never looks at those objects again."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_INTERVAL)
    _keep_freed_memory()
    gc.freeze()
    try:
        with threadpool_limits(1):  # BLAS threads would fight the broker and other replicas for cores.
            yield
    finally:
        gc.unfreeze()
        sys.setswitchinterval(interval)


def yield_to_other_threads() -> None:
    """Lowers this thread's priority, where threads have their own."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.nice(10)


def release_freed_memory() -> None:
    _glibc("malloc_trim", 0)


def _keep_freed_memory() -> None:
    """Otherwise glibc maps fresh pages for each batch's buffers, and every page faults."""
    _glibc("mallopt", _M_MMAP_THRESHOLD, 8 * 2**20)
    _glibc("mallopt", _M_TRIM_THRESHOLD, 48 * 2**20)


def _glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
