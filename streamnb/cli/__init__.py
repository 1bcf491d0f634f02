"""The commands and their display. Each imports its work when it runs, so that `--help` is quick."""

import os
import signal
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import click

from streamnb.errors import StreamnbError
from streamnb.text import printable

BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


class Commands(click.Group):
    """Ends every command in the same way: with one message for a fault, and quietly when told to stop."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except StreamnbError as error:
            raise click.ClickException("\n".join(map(printable, str(error).split("\n")))) from None
        except BrokenPipeError:
            # Python flushes stdout again as it exits, and would complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(128 + signal.SIGPIPE)
        except KeyboardInterrupt:
            ctx.exit(128 + signal.SIGINT)
        return result


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="streamnb", message="streamnb %(version)s")
def main() -> None:
    """Learns a Bayes classifier from one Kafka topic and answers another.

    Start with `streamnb demo`, or try your own data with `streamnb evaluate FILE`.
    """
    # The matrices are small, and more threads would only fight other replicas for cores.
    for variable in BLAS_THREADS:
        os.environ.setdefault(variable, "1")


for module in filter(find_spec, ("streamnb.cli.files", "streamnb.cli.service")):
    for command in import_module(module).COMMANDS:
        main.add_command(command)
