"""What the worker asks of the interpreter, the allocator and the compiler."""

import ctypes
import gc
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event
from threadpoolctl import threadpool_limits

from streamnb import model, transport
from streamnb.samples.decoding import Decoder
from streamnb.samples.slices import Slices
from streamnb.settings import SampleSettings, Settings

logger = logging.getLogger(__name__)

SWITCH_INTERVAL = 0.0002
"""A thread that comes back from a kernel waits this long for the GIL, not Python's 5 ms."""

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class _Announcer(event.Listener):  # type: ignore[misc]
    announced = False

    def on_start(self, _: Any) -> None:
        if not self.announced:
            logger.info("compiling kernels, which only the first start has to do")
        self.announced = True

    def on_end(self, _: Any) -> None:
        pass


def compile_kernels(settings: Settings) -> None:
    with event.install_listener("numba:compile", _Announcer()):
        transport.compile_kernels()
        Decoder(SampleSettings()).decode(Slices.of([b"{}"]))
        model.compile_kernels(settings)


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


def _keep_freed_memory() -> None:
    """Otherwise glibc maps fresh pages for each batch's buffers, and every page faults."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)
