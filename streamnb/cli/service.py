"""The commands that involve a broker."""

import os
import threading

import click

from streamnb.cli.check import check
from streamnb.cli.demo import demo
from streamnb.cli.options import Options, common_options
from streamnb.cli.replay import replay
from streamnb.cli.send import send
from streamnb.cli.signals import on_stop
from streamnb.cli.snapshots import snapshots
from streamnb.cli.terminal import note, print_json


@click.command()
@common_options
def run(options: Options) -> None:
    """Learn from the labeled topic, and answer the unlabeled one.

    SIGTERM or Ctrl-C makes it finish its work, take a snapshot and exit. A second one ends it at once.
    """
    on_stop(lambda: os._exit(0))  # Until labels are being read there is nothing to finish, or wait for.
    from streamnb.worker.monitoring.logs import start_logging

    settings = options.settings({"log": {"format": "json"}} if options.as_json else None)
    start_logging(settings.log)
    from streamnb.worker import Worker

    worker = Worker(settings)
    on_stop(lambda: worker.stop() if worker.labeled_offsets else os._exit(0))
    worker.run()


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=9092, show_default=True, help="0 picks a free one.")
@common_options
def broker(port: int, options: Options) -> None:
    """Run the embedded broker, for local development. It keeps its topics in memory."""
    from streamnb.testing import Broker

    topics = options.settings().topics
    stopped = threading.Event()
    distinct = dict.fromkeys([topics.labeled, topics.unlabeled, topics.feedback, topics.predictions])
    names = [name for name in distinct if name]
    on_stop(stopped.set)
    embedded = Broker(port)
    for name in names:
        embedded.create_topic(name)
    with embedded:
        if options.as_json:
            print_json({"address": embedded.address, "topics": names})
        else:
            click.echo(embedded.address)
            note(f"The broker is listening, with the topics {', '.join(names)}. Ctrl-C stops it.")
        stopped.wait()


COMMANDS = [demo, run, broker, send, replay, check, snapshots]
