"""The commands and their display. Each imports its work when it runs, so that `--help` is quick."""

import errno
import io
import os
import signal
import sys
from typing import Any

import click

from streamnb.cli import files, service
from streamnb.errors import StreamnbError
from streamnb.process import default_to_one_blas_thread
from streamnb.text import printable


class Commands(click.Group):
    """Ends every command in the same way: with one message for a fault, and quietly when told to stop."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            super().invoke(ctx)
            sys.stdout.flush()
        except StreamnbError as error:
            raise click.ClickException("\n".join(map(printable, str(error).split("\n")))) from None
        except KeyboardInterrupt:
            os._exit(128 + signal.SIGINT)  # The command has cleaned up, and its threads need not finish.
        except BrokenPipeError:
            _abandon_stdout()
            ctx.exit(128 + signal.SIGPIPE)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            _abandon_stdout()
            raise click.ClickException("cannot write the output, since the disk is full") from None


def _abandon_stdout() -> None:
    """Points stdout at nothing, since Python flushes it again as it exits, and would complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(
    cls=Commands,
    commands=[*files.COMMANDS, *service.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="streamnb", message="streamnb %(version)s")
def main() -> None:
    """Learns a Bayes classifier from one Kafka topic and answers another.

    Start with `streamnb demo`, or try your own data with `streamnb evaluate FILE`.
    """
    default_to_one_blas_thread()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
