"""`streamnb send`."""

from pathlib import Path

import click

from streamnb.cli.options import INPUT, FileOptions, Options, common_options, file_options
from streamnb.cli.terminal import counted, note, print_json, progress

BROKER_DEFAULT = -1
NO_EXPIRY = {"retention.ms": "-1", "retention.bytes": "-1"}
"""A model can be learned again only from the labels that are kept."""


@click.command()
@click.argument("file", type=INPUT)
@click.option(
    "--to", "role", type=click.Choice(["labeled", "unlabeled", "feedback"]), required=True, help="The topic's job."
)
@file_options
@common_options
def send(file: Path, role: str, layout: FileOptions, options: Options) -> None:
    """Publish a file's rows to one of the worker's topics."""
    from streamnb.admin.send import Sender
    from streamnb.cli.reading import bad_row_summary, report_bad_rows
    from streamnb.transport import Cluster, NewTopic

    settings = options.settings()
    topic = getattr(settings.topics, role)
    if not topic:
        raise click.UsageError(f"topics.{role} is not set")
    with layout.open(file, settings, labeled=role == "labeled") as rows, Cluster(settings.kafka) as cluster:
        sender = Sender(cluster, settings, role)
        if cluster.topic(topic) is None:
            note(f"Creating the topic {topic}.")
            config = NO_EXPIRY if role == "labeled" else {}
            cluster.ensure(NewTopic(topic, replicas=BROKER_DEFAULT, optional_config=config))
        with progress(f"Sending {rows.name}", rows.size) as show:
            for _ in sender.send(rows):
                show(rows.position)
        report_bad_rows(rows)
    if options.as_json:
        print_json({"topic": topic, "sent": sender.sent} | bad_row_summary([rows]))
    else:
        note(f"Sent {counted(sender.sent, 'row')} to {topic}.")
