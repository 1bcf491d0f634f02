"""`streamnb demo`."""

from __future__ import annotations

import sys
import threading
import time
from typing import TYPE_CHECKING, Any

import click

from streamnb.cli.options import Options, common_options
from streamnb.cli.signals import on_stop
from streamnb.cli.terminal import note, print_json

if TYPE_CHECKING:
    from streamnb.demo.scenario import Scenario

_DEFAULTS = {"metrics": {"listen": "127.0.0.1:0"}, "log": {"level": "warning"}}
_PACE = 0.03  # seconds between steps


@click.command()
@click.option("--seconds", type=click.FloatRange(min=1), default=25, show_default=True, help="How long to run.")
@common_options
def demo(seconds: float, options: Options) -> None:
    """Watch a worker route generated support tickets, on an embedded broker."""
    note("Starting a broker and a worker. The first start takes a while, to compile.")
    from streamnb.demo.scenario import Scenario, demo_settings
    from streamnb.testing.local import LocalWorker
    from streamnb.worker.monitoring.logs import start_logging

    settings = demo_settings(options.settings(_DEFAULTS))
    start_logging(settings.log)
    with LocalWorker(settings, repeatable=False) as worker:
        addresses = {"broker": worker.broker.address}
        if worker.metrics_address:
            addresses["metrics"] = f"http://{worker.metrics_address}/metrics"
        for name, address in addresses.items():
            click.echo(f"{name + ':':<9}{address}", err=options.as_json)
        scenario = Scenario(worker, seconds)
        _play(scenario, seconds, options)
    _print_summary(scenario, addresses, options)


def _play(scenario: Scenario, seconds: float, options: Options) -> None:
    """Advances and shows the scenario in real time, until the time is up or a signal comes."""
    from streamnb.demo.view import live_view, plain_view

    stopped = threading.Event()
    scenario.begin()
    on_stop(stopped.set)
    is_live = sys.stdout.isatty() and not options.as_json
    view = live_view(scenario, seconds) if is_live else plain_view(scenario, err=options.as_json)
    with view as show:
        start = time.monotonic()
        while scenario.now.seconds < seconds and not stopped.wait(_PACE):
            scenario.advance(time.monotonic() - start)
            show()


def _print_summary(scenario: Scenario, addresses: dict[str, str], options: Options) -> None:
    now = scenario.now
    summary: dict[str, Any] = {
        "seconds": round(now.seconds, 1),
        "learned": now.learned,
        "predictions": now.predictions,
        "accuracy": now.right / now.scored if now.scored else None,
        "events": [event._asdict() for event in scenario.events],
    }
    if options.as_json:
        print_json(addresses | summary)
    elif now.scored:
        click.echo(
            f"Learned {now.learned:,} labels and answered {now.predictions:,} requests, "
            f"{summary['accuracy']:.1%} of them rightly.\nNext, try your own data: streamnb evaluate FILE"
        )
