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

INPUT = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
"""The type of a FILE argument."""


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
    """The values of --label, --no-header and --ignore."""

    label: str | None
    no_header: bool
    ignore: tuple[str, ...]

    def open(self, path: Path, settings: Settings, *, labeled: bool, fields: Sequence[str] = ()) -> SampleFile:
        """Opens a file of samples. `fields` are those of a model that the rows are meant for."""
        from streamnb.files import Layout, SampleFile

        has_header = not self.no_header
        layout = Layout(labeled, self.label, has_header, self.ignore, fields)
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
    """Adds --label, --no-header and --ignore, which the command receives as `layout: FileOptions`."""

    @click.option("--label", metavar="NAME|first|last", help="The column that holds the label.")
    @click.option("--no-header", is_flag=True, help="The table's first row is data.")
    @click.option("--ignore", multiple=True, metavar="NAME", help="Leave a column out. May be repeated.")
    @wraps(command)
    def gathered(label: str | None, no_header: bool, ignore: tuple[str, ...], **others: Any) -> None:
        command(layout=FileOptions(label, no_header, ignore), **others)

    return gathered
