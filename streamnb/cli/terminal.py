"""Results go to stdout, and notes and progress to stderr. Users' text never steers the terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from streamnb.text import printable


def counted(count: int, noun: str) -> str:
    """Writes a count with its noun: "1 class", "2,000 classes"."""
    if count != 1:
        noun += "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}"


def note(message: str) -> None:
    click.echo(printable(message), err=True)


def print_json(result: Any) -> None:
    import msgspec

    click.echo(msgspec.json.encode(result))


def write_out(data: bytes | memoryview) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


@contextmanager
def progress(task: str, total: int | None, *, shown: bool = True) -> Iterator[Callable[[int], None]]:
    """Shows a bar if stderr is a terminal. Call what it yields with how much of `total` is done."""
    if not shown or not sys.stderr.isatty():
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
