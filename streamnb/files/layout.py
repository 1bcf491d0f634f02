"""What a command knows of a file's columns, and how that is matched to the columns that the file has."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from streamnb.files.blocks import Unreadable
from streamnb.files.names import find, listed, respelled
from streamnb.samples.paths import matcher
from streamnb.settings import SampleSettings


class Layout(NamedTuple):
    """A command's options for reading one file."""

    labeled: bool = True
    label: str | None = None
    """A column's name, "first" or "last"; None for `samples.label`."""
    header: bool = True
    ignore: Sequence[str] = ()
    fields: Sequence[str] = ()
    """The fields of a model that the rows are meant for."""
    encoding: str = "utf-8"
    sheet: str | None = None
    """The name of a workbook's sheet; None for the one that holds the table."""

    @property
    def expects_one_column(self) -> bool:
        """Whether the rows are requests for a model of one field, so that spaces separate nothing."""
        return not self.labeled and not self.label and len(self.fields) == 1

    def known_names(self, settings: SampleSettings) -> list[str]:
        """The names that a header is likely to hold."""
        label = [] if self.label in ("first", "last") else [self.label or settings.label]
        return [*self.fields, *label, *settings.fields, *settings.only, *settings.ignore]

    def named(self, header: Sequence[str], settings: SampleSettings) -> list[str]:
        """A name for every column: its own as the settings spell it, or else its position's."""
        positions = [f"column{number}" for number in range(1, len(header) + 2)]
        if not self.header and not self.labeled and positions[-1] in (*self.fields, *settings.ignore):
            # The model was trained on one column more, so this file lacks the label's.
            positions = [name for name in positions if name != settings.label]
        names = [cell.strip() or position for cell, position in zip(header, positions, strict=False)]
        known = self._replace(label=None).known_names(settings)
        return respelled(names, [*known, settings.id])

    def applied(self, settings: SampleSettings, columns: list[str], *, complete: bool) -> SampleSettings:
        """The settings with this label and these ignored columns. A table's columns are `complete`."""
        label = self._label(settings.label, columns)
        if self.labeled and (complete or self.label) and columns and label not in columns:
            raise Unreadable(missing_label(label, columns))
        ignore = [find(name, columns) or name for name in self.ignore]
        if self.labeled and complete and (absent := unmatched(ignore, columns)):
            raise Unreadable(f"there is no column {absent[0]!r} to ignore. The columns are {listed(columns)}")
        return replace(settings, label=label, ignore=list(dict.fromkeys([*settings.ignore, *ignore])))

    def _label(self, default: str, columns: list[str]) -> str:
        """The name of the label's column, as the file spells it if it has one."""
        if self.label in ("first", "last") and columns and self.label not in columns:
            return columns[0 if self.label == "first" else -1]
        wanted = self.label or default
        return find(wanted, columns) or wanted


def unmatched(patterns: Sequence[str], columns: Sequence[str]) -> list[str]:
    """The patterns that cover none of the columns."""
    return [pattern for pattern in patterns if not any(map(matcher([pattern]), columns))]


def missing_label(label: str, columns: Sequence[str]) -> str:
    return (
        f"there is no column {label!r} to take the labels from. Choose one with --label NAME, first or last, "
        f"and add --no-header if the first row is data. The columns are {listed(columns)}"
    )
