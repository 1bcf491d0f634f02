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
_FRAME = 0.2
_LINE_EVERY = 2.0


@contextmanager
def live_view(scenario: Scenario, seconds: float) -> Iterator[Callable[[], None]]:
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
    events_shown = 0
    next_line = 1.0

    def show() -> None:
        nonlocal events_shown, next_line
        for event in scenario.events[events_shown:]:
            click.echo(_event_line(event), err=err)
        events_shown = len(scenario.events)
        if scenario.now.seconds >= next_line and scenario.latest:
            next_line = scenario.now.seconds + _LINE_EVERY
            text, label, confidence, _ = scenario.latest[0]
            example = printable(f'"{text}" -> {label} {confidence:.2f}')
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
    """Accuracy from 50% to 100%, two lines high."""
    shares = [later.accuracy_since(earlier) or 0 for earlier, later in pairwise(scenario.history)]
    heights = [round(max(share - 0.5, 0) * 4 * len(_BARS)) for share in shares[-max(width - 5, 1) :]]
    chart = Text(no_wrap=True)
    for label, floor in (("100% ", len(_BARS)), ("\n 50% ", 0)):
        chart.append(label, "dim")
        chart.append("".join(f" {_BARS}"[min(max(height - floor, 0), len(_BARS))] for height in heights), "cyan")
    return chart


def _answers(scenario: Scenario) -> Table:
    request = Column("request", width=44, no_wrap=True)
    table = Table(request, Column("answer", width=8), "confidence", "", box=None, pad_edge=False)
    for text, label, confidence, truth in scenario.latest:
        verdict = Text("✓", "green") if label == truth else Text(f"✗ {truth}", "red")
        table.add_row(text, printable(label or "-"), f"{confidence:.2f}", verdict)
    return table


def _event_line(event: Event) -> str:
    return f"{event.seconds:5.1f}s  {event.message}"
