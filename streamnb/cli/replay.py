"""`streamnb replay`."""

from pathlib import Path

import click

from streamnb.cli.options import INPUT, FileOptions, Options, common_options, file_options
from streamnb.cli.terminal import note, print_json


@click.command()
@click.argument("file", type=INPUT)
@file_options
@common_options
def replay(file: Path, layout: FileOptions, options: Options) -> None:
    """Evaluate a file through the embedded broker and the real worker."""
    from streamnb.cli.display import show_scores
    from streamnb.cli.reading import SHUFFLED, report_bad_rows
    from streamnb.evaluation.order import mixed
    from streamnb.testing.replay import replay
    from streamnb.worker.logs import start_logging

    settings = options.settings({"log": {"level": "warning"}})
    start_logging(settings.log)
    with layout.open(file, settings, labeled=True) as rows:
        order = mixed(rows)
        if order.shuffled:
            note(SHUFFLED)
        summary = replay(rows, order.blocks)
        report_bad_rows(rows)
    (print_json if options.as_json else show_scores)(summary)
