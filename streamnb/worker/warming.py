"""Compiles or loads every kernel that a worker uses, so that none does so in mid-stream."""

import logging
import subprocess
import sys
from contextlib import ExitStack

from streamnb import transport
from streamnb.model import warming
from streamnb.process import announcing_compilation

logger = logging.getLogger(__name__)

_OTHER_HALF = f"from {warming.__name__} import compile_statistics; compile_statistics()"


def compile_kernels() -> None:
    """Compiling holds the GIL, so on a first start a second process fills half of the cache."""
    helper = ExitStack()

    def begin(notice: str) -> None:
        logger.info(notice)
        helper.enter_context(subprocess.Popen([sys.executable, "-P", "-c", _OTHER_HALF], stderr=subprocess.DEVNULL))

    with announcing_compilation(begin), helper:
        transport.compile_kernels()
        warming.compile_reading()
        helper.close()
        warming.compile_kernels()
