"""The worker: learns from one topic and answers another."""

from streamnb.worker.warming import compile_kernels
from streamnb.worker.worker import Worker

__all__ = ["Worker", "compile_kernels"]
