"""`streamnb snapshots`: list them, undo labels by rewinding to one, and purge what was undone."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import click

from streamnb.cli.options import Options, common_options
from streamnb.cli.terminal import note, print_json
from streamnb.text import printable

if TYPE_CHECKING:
    from streamnb.snapshots import Progress, Skip
    from streamnb.snapshots.store import Entry


@click.group()
def snapshots() -> None:
    """List a worker's snapshots, or undo labels."""


@snapshots.command("list")
@common_options
def list_snapshots(options: Options) -> None:
    """List the snapshots in the state folder and the snapshots topic."""
    from streamnb.admin.rewind import kept_snapshots
    from streamnb.transport import Cluster

    settings = options.settings()
    with Cluster(settings.kafka) as cluster:
        _show(kept_snapshots(settings, cluster), options, "There is no snapshot yet.")


def _parse_skips(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> list[Skip]:
    return [_parse_skip(text) for text in texts]


def _parse_skip(text: str) -> Skip:
    """Parses PARTITION:FIRST-LAST, or PARTITION:OFFSET for one record."""
    from streamnb.snapshots import Skip

    if match := re.fullmatch(r"(?P<partition>\d+):(?P<first>\d+)(?:-(?P<last>\d+))?", text):
        first = int(match["first"])
        last = int(match["last"] or first)
        if first <= last:
            return Skip(int(match["partition"]), first, last)
    raise click.BadParameter(f"{text!r} is no range such as 0:1200-1349")


@snapshots.command("rewind")
@click.option("--to", required=True, metavar="ID|nothing", help="A listed snapshot, or nothing (the seed, if set).")
@click.option(
    "--skip",
    "skips",
    multiple=True,
    callback=_parse_skips,
    metavar="PARTITION:FIRST-LAST",
    help="Offsets of the labeled topic never to learn, both ends included. May be repeated.",
)
@click.option("--unskip", is_flag=True, help="Learn the ranges that earlier rewinds skipped.")
@common_options
def rewind_to(to: str, skips: list[Skip], unskip: bool, options: Options) -> None:
    """Start a new lineage, which each worker joins when it restarts."""
    from streamnb.admin.rewind import rewind
    from streamnb.transport import Cluster

    settings = options.settings()
    with Cluster(settings.kafka) as cluster:
        progress = rewind(settings, cluster, to, skips, unskip=unskip)
    if options.as_json:
        print_json({"id": progress.id} | _facts(progress))
        return
    note(f"Lineage {progress.lineage.name} starts with {progress.learned:,} samples.")
    skipped = ", ".join(map(str, progress.lineage.skips)) or "nothing"
    note(f"It reads on from {_offsets(progress)}, and skips {skipped}.")
    note("Restart every worker. Once the answers are right, run `streamnb snapshots purge`.")


@snapshots.command("purge")
@click.confirmation_option(prompt="Remove every snapshot of the older lineages, for good?")
@common_options
def purge_older(options: Options) -> None:
    """Remove the lineages that a rewind left behind, from the state folder and the topic."""
    from streamnb.admin.rewind import purge
    from streamnb.transport import Cluster

    settings = options.settings()
    with Cluster(settings.kafka) as cluster:
        _show(purge(settings, cluster), options, "There is no older lineage.", title="Removed")


def _facts(progress: Progress | None) -> dict[str, Any]:
    if progress is None:
        return {"damaged": True}
    return {
        "time": progress.time,
        "lineage": progress.lineage.name,
        "learned": progress.learned,
        "next_offsets": progress.next,
        "lost_offsets": progress.lost,
        "skips": list(map(str, progress.lineage.skips)),
    }


def _offsets(progress: Progress) -> str:
    return " ".join(f"{partition}:{offset}" for partition, offset in sorted(progress.next.items()))


def _show(entries: list[Entry], options: Options, when_empty: str, title: str | None = None) -> None:
    if options.as_json:
        rows = [
            {"id": each.id, "store": each.store.kind, "bytes": each.size} | _facts(each.progress) for each in entries
        ]
        print_json({"snapshots": rows})
    elif entries:
        _print_table(entries, title)
    else:
        note(when_empty)


def _print_table(entries: list[Entry], title: str | None) -> None:
    from rich.console import Console
    from rich.filesize import decimal
    from rich.table import Column, Table

    unwrapped = [Column(name, no_wrap=True) for name in ("id", "store", "lineage", "samples", "size")]
    table = Table(*unwrapped, "next offsets", box=None, pad_edge=False, title=title, title_justify="left")
    for entry in entries:
        progress = entry.progress
        lineage = progress.lineage.name if progress else "damaged"
        learned = f"{progress.learned:,}" if progress else ""
        offsets = _offsets(progress) if progress else ""
        table.add_row(printable(entry.id), entry.store.kind, lineage, learned, decimal(entry.size), offsets)
    Console(markup=False, highlight=False).print(table)
