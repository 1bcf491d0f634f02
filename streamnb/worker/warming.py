"""Compiles or loads every kernel that a worker uses, so that none does so in mid-stream."""

import logging

from streamnb import transport
from streamnb.compiling import compiling_elsewhere
from streamnb.model import warming

logger = logging.getLogger(__name__)


def compile_kernels() -> None:
    with compiling_elsewhere(logger.info):
        transport.compile_kernels()
        warming.compile_kernels()
