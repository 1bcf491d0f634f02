"""A pytest plugin. Enable it in conftest.py with `pytest_plugins = ["streamnb.testing.fixtures"]`."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from streamnb.settings import load_settings
from streamnb.testing.local import LocalWorker


@pytest.fixture
def streamnb_worker() -> Iterator[Callable[..., LocalWorker]]:
    """Starts real workers that end with the test: `streamnb_worker("streamnb.toml", "section.key=value")`."""
    with ExitStack() as stack:

        def start(config: str | os.PathLike[str] | None = None, *overrides: str) -> LocalWorker:
            # A request that waited for labels would hang the test, where `untrained` explains itself.
            fixed = ["metrics.listen=127.0.0.1:0", "predictions.min_learned=0"]
            settings = load_settings(Path(config) if config else None, [*overrides, *fixed], environment={})
            return stack.enter_context(LocalWorker(settings))

        yield start
