"""Compiles or loads every kernel that a worker uses, so that none does so in mid-stream."""

import logging

from streamnb import model, transport
from streamnb.process import announcing_compilation
from streamnb.settings import Settings

logger = logging.getLogger(__name__)


def compile_kernels(settings: Settings) -> None:
    with announcing_compilation(logger.info):
        transport.compile_kernels()
        model.compile_kernels(settings)
