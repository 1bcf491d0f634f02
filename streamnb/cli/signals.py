"""How a long-running command is told to stop."""

import os
import signal
from collections.abc import Callable

_SIGNALS = signal.SIGINT, signal.SIGTERM


def on_stop(finish: Callable[[], object]) -> None:
    """Makes the first SIGINT or SIGTERM call `finish`, and the second end the process at once."""

    def first(*_: object) -> None:
        for number in _SIGNALS:
            signal.signal(number, second)
        finish()

    def second(number: int, _: object) -> None:
        os._exit(128 + number)

    for number in _SIGNALS:
        signal.signal(number, first)
