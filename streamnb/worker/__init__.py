"""The worker: learns from one topic and answers another."""

from streamnb.worker.service import Worker

__all__ = ["Worker"]
