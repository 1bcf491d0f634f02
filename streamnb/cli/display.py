"""Scores and models as tables in the terminal."""

import sys
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from operator import attrgetter
from typing import Any

import click
import msgspec
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from streamnb.cli.terminal import counted
from streamnb.settings import Settings
from streamnb.text import printable

MAX_ROWS = 100


def show_scores(summary: dict[str, Any]) -> None:
    """Prints a `Scorecard.summary`."""
    figures = [
        ("Accuracy", f"{summary['accuracy']:.1%}", f"the majority baseline is {summary['baseline']:.1%}"),
        ("Macro F1", f"{summary['macro_f1']:.1%}", "rare classes count as much as common ones"),
        ("Log loss", f"{summary['log_loss']:.3f}", "lower is better"),
        ("Calibration error", f"{summary['ece']:.1%}", "the mean gap between confidence and accuracy"),
        ("Rows scored", f"{summary['scored']:,}", "each before it was learned"),
    ]
    if summary["coverage"] < 1:
        figures.append(("Answered", f"{summary['coverage']:.1%}", "the other rows count as wrong"))
    classes = [
        (name, f"{each['support']:,.0f}", *(f"{each[key]:.1%}" for key in ("precision", "recall", "f1")))
        for name, each in summary["classes"].items()
    ]
    overall = _table("<><", (), figures)
    by_class = _table("<>>>>", ("class", "rows", "precision", "recall", "F1"), classes)
    _show(overall, by_class)


def show_model(facts: dict[str, Any]) -> None:
    """Prints the facts that `streamnb inspect --json` would."""
    tables = [_table("<<", (), _overview(facts)), _classes(facts), _fields(facts["fields"])]
    if facts["progress"]:
        offsets = [[str(each[key]) for key in ("partition", "first", "next")] for each in facts["progress"]["offsets"]]
        tables.append(_table(">>>", ("partition", "first offset", "next offset"), offsets))
    _show(*tables)


def _overview(facts: dict[str, Any]) -> Iterable[tuple[str, str]]:
    yield "Learned", f"{counted(facts['learned'], 'sample')} in {counted(len(facts['classes']), 'class')}"
    yield "Holds", f"{counted(facts['tokens'], 'token')} and {counted(facts['keys'], 'key')}"
    yield "Memory", f"{facts['bytes'] / 2**20:.1f} MB"
    defaults = Settings()
    for key, value in facts["settings"].items():
        if key in ("model.scoring", "samples.label") or value != attrgetter(key)(defaults):
            yield key, msgspec.json.encode(value).decode()
    for key, value in (facts["progress"] or {}).items():
        if value and key != "offsets":
            title = key.replace("_", " ").capitalize()
            text = ", ".join(value) if key == "skips" else str(value)
            yield title, text


def _classes(facts: dict[str, Any]) -> Table:
    total = sum(facts["classes"].values()) or 1
    qualified = len(facts["fields"]) > 1

    def telling(name: str) -> str:
        tokens = facts["telling"].get(name, [])
        return ", ".join(f"{each['field']}={each['token']}" if qualified else each["token"] for each in tokens)

    rows = [(name, f"{size:,.0f}", f"{size / total:.1%}", telling(name)) for name, size in facts["classes"].items()]
    return _table("<>><", ("class", "samples", "share", "telling tokens"), rows)


def _fields(fields: list[dict[str, Any]]) -> Table:
    rows = [
        (
            field["name"],
            ", ".join(field["kinds"]),
            f"{field['samples']:,.0f}",
            f"{field['distinct']:,}" if field["distinct"] else "",
            f"{field['worth']:.3f}",
        )
        for field in fields
    ]
    return _table("<<>>>", ("field", "read as", "samples", "distinct", "worth"), rows)


def _table(alignments: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    """Builds a table of at most MAX_ROWS rows. `alignments` has a < or > for each column."""
    table = Table(
        box=box.SIMPLE_HEAD if headings else None, show_header=bool(headings), show_edge=False, pad_edge=False
    )
    for alignment, heading in zip_longest(alignments, headings, fillvalue=""):
        table.add_column(heading, justify="left" if alignment == "<" else "right", overflow="fold")
    every = list(rows)
    for row in every[:MAX_ROWS]:
        table.add_row(*(Text(printable(cell)) for cell in row))
    if len(every) > MAX_ROWS:
        table.add_row(f"and {len(every) - MAX_ROWS:,} more: see --json")
    return table


def _show(*tables: Table) -> None:
    """Prints tables without the spaces that rich pads their lines with."""
    console = Console(width=None if sys.stdout.isatty() else 120)
    with console.capture() as captured:
        for table in tables:
            console.print(table, "")
    click.echo("\n".join(line.rstrip() for line in captured.get().rstrip().split("\n")))
