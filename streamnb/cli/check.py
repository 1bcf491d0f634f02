"""`streamnb check`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from streamnb.cli.options import Options, common_options
from streamnb.cli.terminal import print_json
from streamnb.text import printable

if TYPE_CHECKING:
    from rich.table import Table

    from streamnb.admin.check import Report

_COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}
_FIELDS_SHOWN = 100


@click.command()
@common_options
def check(options: Options) -> None:
    """Try the settings against the cluster, changing nothing.

    Exits with 1 if a worker would stop or learn nothing.
    """
    import streamnb.admin.check

    report = streamnb.admin.check.check(options.settings())
    if options.as_json:
        print_json(_as_json(report))
    else:
        _show(report)
    if not report.passed:
        raise SystemExit(1)


def _as_json(report: Report) -> dict[str, Any]:
    return {
        "passed": report.passed,
        "findings": [finding._asdict() for finding in report.findings],
        "fields": {
            role: {name: field._asdict() for name, field in fields.items()} for role, fields in report.fields.items()
        },
        "acls": [acl._asdict() for acl in report.acls],
    }


def _show(report: Report) -> None:
    from rich.console import Console

    acls = _table("the worker needs ACLs on", "name", "operations")
    for acl in report.acls:
        acls.add_row(acl.resource, printable(acl.name), ", ".join(acl.operations))
    console = Console(markup=False, highlight=False, emoji=False)
    if any(report.fields.values()):
        console.print(_fields(report), "")
    console.print(acls, "")
    for finding in report.findings:
        level = click.style(finding.level.ljust(8), _COLOURS[finding.level])
        click.echo(f"{level} {printable(finding.message)}")


def _fields(report: Report) -> Table:
    labeled = report.fields.get("labeled", {})
    requests = report.fields.get("unlabeled", {})
    only_in_requests = [(name, field) for name, field in requests.items() if name not in labeled]
    fields = [*labeled.items(), *only_in_requests]
    table = _table("field", "read as", "in labels", "in requests", "for example")
    for name, field in fields[:_FIELDS_SHOWN]:
        shares = (f"{found[name].share:.0%}" if name in found else "-" for found in (labeled, requests))
        table.add_row(printable(name), ", ".join(field.kinds), *shares, printable(field.example))
    if len(fields) > _FIELDS_SHOWN:
        table.caption = f"--json lists all {len(fields):,} fields"
    return table


def _table(*headings: str) -> Table:
    from rich.table import Column, Table

    return Table(*(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False)
