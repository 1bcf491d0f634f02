"""The demo on screen: redrawn in place on a terminal, and line by line elsewhere."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise

import click
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from streamnb.demo.scenario import Event, Scenario
from streamnb.text import printable

_BARS = "▁▂▃▄▅▆▇█"
_FRAME = 0.2  # seconds
_LINE_EVERY = 2.0  # seconds


@contextmanager
def live_view(scenario: Scenario, seconds: float) -> Iterator[Callable[[], None]]:
    """Yields a function that redraws the screen if a frame is due."""
    console = Console(markup=False, highlight=False)
    drawn = -_FRAME

    def show() -> None:
        nonlocal drawn
        if scenario.now.seconds >= min(drawn + _FRAME, seconds):
            drawn = scenario.now.seconds
            live.update(_screen(scenario, seconds, console.width), refresh=True)

    with Live(console=console, auto_refresh=False) as live:
        yield show


@contextmanager
def plain_view(scenario: Scenario, *, err: bool) -> Iterator[Callable[[], None]]:
    """Yields a function that prints new events, and now and then a line of figures. With `err`, to stderr."""
    events_shown = 0
    next_line = 1.0

    def show() -> None:
        nonlocal events_shown, next_line
        for event in scenario.events[events_shown:]:
            click.echo(_event_line(event), err=err)
        events_shown = len(scenario.events)
        if scenario.now.seconds >= next_line and scenario.latest:
            next_line = scenario.now.seconds + _LINE_EVERY
            answer = scenario.latest[0]
            example = printable(f'"{answer.text}" -> {answer.label} {answer.confidence:.2f}')
            click.echo(f"{scenario.now.seconds:5.1f}s  {', '.join(_figures(scenario))}: {example}", err=err)

    yield show


def _screen(scenario: Scenario, seconds: float, width: int) -> RenderableType:
    heading = Text(f"{scenario.now.seconds:.0f} of {seconds:.0f} s   ", "dim")
    heading.append("   ".join(_figures(scenario)), "bold not dim")
    events = [Text(_event_line(event), "green" if event.kind.endswith("ed") else "") for event in scenario.events]
    return Group("", heading, _chart(scenario, width), "", _answers(scenario), "", *events, "")


def _figures(scenario: Scenario) -> list[str]:
    now = scenario.now
    before = scenario.lately()
    span = max(now.seconds - before.seconds, 1e-3)
    accuracy = now.accuracy_since(before)
    return [
        "accuracy -" if accuracy is None else f"accuracy {accuracy:.1%}",
        f"{(now.predictions - before.predictions) / span:,.0f} answers/s",
        f"{(now.learned - before.learned) / span:,.0f} labels/s",
        f"{now.learned:,} learned",
    ]


def _chart(scenario: Scenario, width: int) -> Text:
    """Draws accuracy from 50% to 100%, two lines high."""
    shares = [later.accuracy_since(earlier) or 0 for earlier, later in pairwise(scenario.history)]
    columns = max(width - 5, 1)
    heights = [round(max(share - 0.5, 0) * 4 * len(_BARS)) for share in shares[-columns:]]
    chart = Text(no_wrap=True)
    for label, floor in (("100% ", len(_BARS)), ("\n 50% ", 0)):
        chart.append(label, "dim")
        chart.append("".join(_bar(height - floor) for height in heights), "cyan")
    return chart


def _bar(eighths: int) -> str:
    """Returns the character that fills so many eighths of a line, or as near as one can."""
    return " " if eighths <= 0 else _BARS[min(eighths, len(_BARS)) - 1]


def _answers(scenario: Scenario) -> Table:
    request = Column("request", width=44, no_wrap=True)
    table = Table(request, Column("answer", width=8), "confidence", "", box=None, pad_edge=False)
    for answer in scenario.latest:
        verdict = Text("✓", "green") if answer.label == answer.truth else Text(f"✗ {answer.truth}", "red")
        table.add_row(answer.text, printable(answer.label or "-"), f"{answer.confidence:.2f}", verdict)
    return table


def _event_line(event: Event) -> str:
    return f"{event.seconds:5.1f}s  {event.message}"
