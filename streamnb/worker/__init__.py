"""The worker: learns from one topic and answers another."""

from streamnb.worker.service import Worker
from streamnb.worker.warming import compile_kernels

__all__ = ["Worker", "compile_kernels"]
