"""The commands that work on files and need no broker."""

from functools import wraps
from pathlib import Path
from typing import Any

import click

from streamnb.cli.options import INPUT, Command, FileOptions, Options, common_options, file_options
from streamnb.cli.terminal import note

MODEL = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)

FORMATS = (
    "FILE is JSON Lines, a JSON array, a text table, xlsx, fastText's format or Parquet, gzipped or not, "
    "or a folder of Parquet parts; - is standard input."
)

keep_samples_option = click.option(
    "--keep-samples", is_flag=True, help="Also save the pool and the keyed samples, which are users' data."
)


def announces_compiling(command: Command) -> Command:
    """Makes a command say so when it has to compile the kernels, which takes a while."""

    @wraps(command)
    def announced(**arguments: Any) -> None:
        from streamnb.compiling import compiling_elsewhere

        with compiling_elsewhere(lambda message: note(f"{message.capitalize()}.")):
            command(**arguments)

    return announced


@click.command(epilog=FORMATS)
@click.argument("file", type=INPUT)
@click.option("--report", type=OUTPUT, metavar="PAGE.html", help="Also write charts and mistakes as one page.")
@file_options
@common_options
@announces_compiling
def evaluate(file: Path, report: Path | None, layout: FileOptions, options: Options) -> None:
    """Show how well streamnb does on a labeled file.

    Each block of 100 rows is answered, and only then learned.
    """
    from streamnb.cli.evaluate import run

    run(file, report, layout, options)


@click.command(epilog=FORMATS)
@click.argument("files", metavar="FILE...", type=INPUT, nargs=-1, required=True)
@click.option("--model", type=OUTPUT, required=True, help="Where to write the model.")
@keep_samples_option
@file_options
@common_options
@announces_compiling
def train(files: tuple[Path, ...], model: Path, keep_samples: bool, layout: FileOptions, options: Options) -> None:
    """Learn labeled files, and write a model that can seed a worker."""
    from streamnb.cli.train import run

    run(files, model, keep_samples, layout, options)


@click.command(epilog=FORMATS)
@click.argument("file", type=INPUT)
@click.option("--model", type=MODEL, required=True, help="A trained model, or a worker's snapshot.")
@click.option("--csv", "as_csv", is_flag=True, help="Write CSV that is safe to open in a spreadsheet.")
@file_options
@common_options
@announces_compiling
def predict(file: Path, model: Path, as_csv: bool, layout: FileOptions, options: Options) -> None:
    """Write one prediction for each row of a file, as JSON Lines."""
    from streamnb.cli.predict import run

    if as_csv and options.as_json:
        raise click.UsageError("choose one of --csv and --json")
    run(file, model, as_csv, layout, options)


@click.command()
@click.argument("model", type=MODEL)
@click.option("--tokens", type=click.IntRange(0), default=10, help="Telling tokens to show for each class.")
@common_options
@announces_compiling
def inspect(model: Path, tokens: int, options: Options) -> None:
    """Show a model's classes, fields, telling tokens and offsets."""
    from streamnb.cli.inspect import run

    run(model, tokens, options)


@click.command()
@click.argument("models", metavar="MODEL...", type=MODEL, nargs=-1, required=True)
@click.option("--model", "target", type=OUTPUT, required=True, help="Where to write the merged model.")
@keep_samples_option
@common_options
@announces_compiling
def merge(models: tuple[Path, ...], target: Path, keep_samples: bool, options: Options) -> None:
    """Make one model from several that learned different samples."""
    from streamnb.cli.merge import run

    run(models, target, keep_samples, options)


COMMANDS = [evaluate, train, predict, inspect, merge]
