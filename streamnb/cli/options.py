"""The options that commands share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

if TYPE_CHECKING:
    from streamnb.files import SampleFile
    from streamnb.settings import Settings

Command = Callable[..., None]

INPUT = click.Path(exists=True, allow_dash=True, path_type=Path)
"""The type of a FILE argument, which may also be a folder."""


class Options(NamedTuple):
    """The values of --config, --set and --json."""

    config: Path | None
    overrides: tuple[str, ...]
    as_json: bool

    def settings(self, base: Mapping[str, Any] | None = None) -> Settings:
        """Loads the settings. `base` holds tables that replace the defaults."""
        from streamnb.settings import load_settings

        return load_settings(self.config, self.overrides, base=base)


class FileOptions(NamedTuple):
    """The values of --label, --no-header, --ignore, --encoding and --sheet."""

    label: str | None
    no_header: bool
    ignore: tuple[str, ...]
    encoding: str = "utf-8"
    sheet: str | None = None

    def open(self, path: Path, settings: Settings, *, labeled: bool, fields: Sequence[str] = ()) -> SampleFile:
        """Opens a file of samples. `fields` are those of a model that the rows are meant for."""
        from streamnb.files import Layout, SampleFile

        has_header = not self.no_header
        layout = Layout(labeled, self.label, has_header, self.ignore, fields, self.encoding, self.sheet)
        return SampleFile(path, settings, layout)


def common_options(command: Command) -> Command:
    """Adds --config, --set and --json, which the command receives as `options: Options`."""

    @click.option("--config", type=click.Path(path_type=Path), metavar="FILE", help="Settings, as TOML.")
    @click.option("--set", "overrides", multiple=True, metavar="SECTION.KEY=VALUE", help="Change one setting.")
    @click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
    @wraps(command)
    def gathered(config: Path | None, overrides: tuple[str, ...], as_json: bool, **others: Any) -> None:
        command(options=Options(config, overrides, as_json), **others)

    return gathered


def file_options(command: Command) -> Command:
    """Adds the options for reading a file, which the command receives as `layout: FileOptions`."""

    @click.option("--label", metavar="NAME|first|last", help="The column that holds the label.")
    @click.option("--no-header", is_flag=True, help="The table's first row is data.")
    @click.option("--ignore", multiple=True, metavar="NAME", help="Leave a column out. May be repeated.")
    @click.option("--encoding", default="utf-8", metavar="NAME", help="The text's encoding, if it is not UTF-8.")
    @click.option("--sheet", metavar="NAME", help="The sheet of a workbook that holds the table.")
    @wraps(command)
    def gathered(**arguments: Any) -> None:
        layout = FileOptions(*map(arguments.pop, FileOptions._fields))
        command(layout=layout, **arguments)

    return gathered
