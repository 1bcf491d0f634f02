"""The command: python -m tools.chaos."""

import logging
import shutil
import signal
import tempfile
from pathlib import Path

import click

from tools.chaos.brokers import Brokers, start_brokers
from tools.chaos.schedule import Fault, schedule
from tools.chaos.soak import Reading, soak
from tools.chaos.traffic import Stalled
from tools.chaos.trial import Outcome, Trial
from tools.kafka import LaunchError

DELIVERIES = ("at-least-once", "exactly-once")


@click.command(context_settings={"show_default": True})
@click.option("--faults", type=click.IntRange(0), default=100, help="For each delivery mode.")
@click.option("--seed", default=1, help="Fixes the schedule of faults.")
@click.option("--delivery", "deliveries", type=click.Choice(DELIVERIES), multiple=True, default=DELIVERIES)
@click.option("--embedded", is_flag=True, help="Use the embedded broker, which needs no Java.")
@click.option(
    "--soak",
    "minutes",
    type=click.FloatRange(0, min_open=True),
    metavar="MINUTES",
    help="No faults: feed one worker ever-new words, and print its memory.",
)
def main(faults: int, seed: int, deliveries: tuple[str, ...], embedded: bool, minutes: float | None) -> None:
    """Runs three workers on three Apache Kafka brokers under random faults. Exits 1 if a promise broke."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.INFO)
    folder = Path(tempfile.mkdtemp(prefix="streamnb-chaos-"))
    logging.info("the workers' logs and state are in %s, which is kept if anything fails", folder)
    try:
        with start_brokers(embedded=embedded, size=1 if minutes else 3) as brokers:
            if minutes:
                show_soak(brokers.address, folder, minutes)
            else:
                show_trials(brokers, folder, schedule(seed, faults, brokers.session), deliveries)
    except (LaunchError, Stalled) as error:
        raise click.ClickException(str(error)) from None
    shutil.rmtree(folder)


def show_trials(brokers: Brokers, folder: Path, faults: list[Fault], deliveries: tuple[str, ...]) -> None:
    held = [show(delivery, Trial(brokers, delivery, folder).run(faults)) for delivery in deliveries]
    if not all(held):
        raise click.ClickException(f"a promise was broken: the workers' logs are in {folder}")


def show(delivery: str, outcome: Outcome) -> bool:
    kinds = ", ".join(f"{count} {kind}" for kind, count in outcome.faults.most_common())
    click.echo(f"{delivery}: {outcome.faults.total()} faults ({kinds})")
    click.echo(f"  {outcome.labels:,} labels, checked in {outcome.snapshots_checked} snapshots")
    click.echo(f"  {outcome.requests:,} requests, {outcome.repeated_answers:,} repeated answers")
    for line in outcome.violations or ["every promise held"]:
        click.echo(f"  {line}")
    return not outcome.violations


def show_soak(address: str, folder: Path, minutes: float) -> None:
    click.echo("".join(f"{name:>13}" for name in Reading._fields))
    for reading in soak(address, folder, minutes * 60):
        click.echo("".join(f"{value:>13,.0f}" for value in reading))


main(prog_name="python -m tools.chaos")
