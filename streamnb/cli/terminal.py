"""Results go to stdout, and notes and progress to stderr. Users' text never steers the terminal."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

# Control characters, line separators, the marks that reorder text, and lone surrogates.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text on one line, with whatever a terminal would obey spelled out as an escape."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def note(message: str) -> None:
    click.echo(printable(message), err=True)


def print_json(result: Any) -> None:
    import msgspec

    click.echo(msgspec.json.encode(result))


@contextmanager
def progress(task: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Shows a bar if stderr is a terminal. Call what it yields with how much of `total` is done."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn() if total else bars.TimeElapsedColumn(),
    )
    console = Console(stderr=True)
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
        bar = display.add_task(printable(task), total=total)
        yield lambda done: display.update(bar, completed=done)
