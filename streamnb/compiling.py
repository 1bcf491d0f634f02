"""The first start compiles the kernels in other processes.

Compiling holds the GIL, so two processes are quicker than one. It also leaves 100 MB behind that a process never
gives back.
"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event

from streamnb.arrays import jit

_HALVES = (
    "from streamnb import transport; from streamnb.model import warming; "
    "transport.compile_kernels(); warming.compile_learning()",
    "from streamnb.model import warming; warming.compile_statistics()",
)


class _FirstMiss(event.Listener):  # type: ignore[misc]
    """Fills the cache when numba first has to compile a kernel."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._has_happened = False

    def on_start(self, _: Any) -> None:
        if not self._has_happened:
            self._has_happened = True
            self._say("compiling kernels, which only the first start has to do")
            _fill_cache()

    def on_end(self, _: Any) -> None:
        pass


def _fill_cache() -> None:
    """Compiles the kernels in helper processes. What one fails to compile is compiled here, where its error shows."""
    if not jit.has_cache():
        return
    commands = [[sys.executable, "-P", "-c", half] for half in _HALVES]
    helpers = [subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for command in commands]
    for helper in helpers:
        helper.wait()


@contextmanager
def compiling_elsewhere(say: Callable[[str], None]) -> Iterator[None]:
    """If a kernel is not in the cache, says so once and has the others compiled into it."""
    with event.install_listener("numba:compile", _FirstMiss(say)):
        yield
