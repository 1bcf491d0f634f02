"""`streamnb replay`."""

from pathlib import Path

import click

from streamnb.cli.options import INPUT, FileOptions, Options, common_options, file_options
from streamnb.cli.terminal import print_json, progress


@click.command()
@click.argument("file", type=INPUT)
@file_options
@common_options
def replay(file: Path, layout: FileOptions, options: Options) -> None:
    """Evaluate a file through the embedded broker and the real worker."""
    from streamnb.cli import reading
    from streamnb.cli.display import show_scores
    from streamnb.testing.replay import replay
    from streamnb.worker.monitoring.logs import start_logging

    settings = options.settings({"log": {"level": "warning"}})
    start_logging(settings.log)
    with layout.open(file, settings, labeled=True) as source:
        rows = reading.ordered(source)
    with progress("Replaying", rows.survey.rows) as show:
        summary = replay(source, rows.blocks, show)
    if options.as_json:
        print_json(rows.summary() | summary | reading.bad_row_summary([source]))
    else:
        show_scores(summary)
    reading.report_bad_rows(source)
