"""Fixtures that run real workers."""

from contextlib import closing

import pytest

from streamnb.worker import warming
from streamnb.worker.inputs import intake
from streamnb.worker.monitoring import watch
from tests.worker.rig import Rig


@pytest.fixture(scope="session")
def compiled():
    """A first compile would outlast the tests' deadlines."""
    warming.compile_kernels()


@pytest.fixture
def brisk(monkeypatch, compiled):
    monkeypatch.setattr(watch, "WATCH_EVERY", 0.2)
    monkeypatch.setattr(intake, "DRAIN_SECONDS", 2.0)


@pytest.fixture
def rig(embedded, tmp_path, brisk):
    """On the embedded broker, whose faults the `broker` fixture injects."""
    with closing(Rig(embedded, tmp_path)) as rig:
        yield rig


@pytest.fixture
def any_rig(cluster, tmp_path, brisk):
    """On each kind of cluster in turn."""
    with closing(Rig(cluster, tmp_path)) as rig:
        yield rig
