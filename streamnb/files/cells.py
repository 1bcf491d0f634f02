"""A table's cells as the JSON values that they stand for.

Numbers stay in quotes, because the sample reader takes "12.5" as a number and "02134" as a code.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from streamnb.files import numbers
from streamnb.samples.labels import class_name
from streamnb.settings import SampleSettings

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
SPREADSHEET_ERRORS = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!")
BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}

Converter = Callable[[list[str]], Iterable[Any]]
"""Turns one column's cells into values."""

_ABSENT = frozenset((*MISSING, *SPREADSHEET_ERRORS))
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")


def converters(
    names: Sequence[str], head: Sequence[list[str]], settings: SampleSettings, separator: str | None
) -> list[Converter]:
    """Makes a converter for each column. `head` has their first cells, which show how the file writes numbers."""
    by_name: dict[str, list[str]] = {name: [] for name in names}
    for name, cells in zip(names, head, strict=True):
        by_name[name] += cells
    numeric = {name: cells for name, cells in by_name.items() if _holds_numbers(name, cells, settings)}
    marks = _decimal_marks(numeric, separator)
    return [_converter(name, settings, marks.get(name)) for name in names]


def _decimal_marks(columns: dict[str, list[str]], separator: str | None) -> dict[str, str]:
    """Each column's mark. A text has one throughout. In a sheet, only numbers that were typed as text have a comma."""
    if separator is None:
        return {name: numbers.decimal_mark({name: cells}, point_is_usual=True) for name, cells in columns.items()}
    return dict.fromkeys(columns, numbers.decimal_mark(columns, point_is_usual=separator == ","))


def _converter(name: str, settings: SampleSettings, mark: str | None) -> Converter:
    """Makes one column's converter. `mark` is its decimal mark, if it holds numbers."""
    if name == settings.label:
        return _labels
    if name == settings.id:
        return _ids
    special = _special_cells(settings.fields.get(name))

    def convert(cells: list[str]) -> Iterable[Any]:
        ordinary = numbers.as_json(cells, mark) if mark else cells
        return map(special.get, cells, ordinary)

    return convert


def _ids(cells: list[str]) -> Iterable[Any]:
    return [int(cell) if _WHOLE.fullmatch(cell) else cell or None for cell in cells]


def _labels(cells: list[str]) -> Iterable[Any]:
    distinct = {cell: class_name(cell) or None for cell in set(cells)}
    return map(distinct.get, cells)


def _special_cells(declared: object) -> dict[str, bool | None]:
    """The cells that stand for null or a boolean. A declared list keeps its words: there NA may be North America."""
    special: dict[str, bool | None] = dict.fromkeys(_ABSENT)
    if declared != "text":
        special |= BOOLEANS
    kept = declared if isinstance(declared, list) else []
    return {cell: value for cell, value in special.items() if cell not in kept}


def _holds_numbers(name: str, cells: Sequence[str], settings: SampleSettings) -> bool:
    """Whether a column may hold numbers, and nine in ten of its filled cells are numbers."""
    if name in (settings.label, settings.id) or settings.fields.get(name, "number") != "number":
        return False
    present = Counter(cell for cell in cells if cell not in _ABSENT)
    return sum(count for cell, count in present.items() if numbers.marks_of(cell)) >= 0.9 * present.total()
