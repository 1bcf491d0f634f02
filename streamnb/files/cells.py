"""A table's cells as the JSON values that they stand for.

Numbers stay in quotes, because the sample reader takes "12.5" as a number and "02134" as a code.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from streamnb.files import numbers
from streamnb.settings import SampleSettings

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
SPREADSHEET_ERRORS = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}

Converter = Callable[[list[str]], Iterable[Any]]
"""Turns one column's cells into values."""

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")


def converters(head: dict[str, list[str]], settings: SampleSettings, separator: str) -> list[Converter]:
    """Makes a converter for each column. `head` has the first rows' cells, which show how the file writes numbers."""
    numeric = {name: cells for name, cells in head.items() if _holds_numbers(name, cells, settings)}
    mark = numbers.decimal_mark(numeric, separator)
    return [_converter(name, settings, mark if name in numeric else None) for name in head]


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
    distinct = {cell: _label(cell) for cell in set(cells)}
    return map(distinct.get, cells)


def _label(cell: str) -> str | bool | None:
    """Reads a label. TRUE and 1.0 are how a spreadsheet and a data frame save the classes true and 1."""
    whole, _, fraction = cell.partition(".")
    if _WHOLE.fullmatch(whole) and set(fraction) == {"0"}:
        return whole
    return BOOLEANS.get(cell, cell or None)


def _special_cells(declared: object) -> dict[str, bool | None]:
    """The cells that stand for null or a boolean. A declared list keeps its words: there NA may be North America."""
    special: dict[str, bool | None] = dict.fromkeys((*MISSING, *SPREADSHEET_ERRORS))
    if declared != "text":
        special |= BOOLEANS
    kept = declared if isinstance(declared, list) else []
    return {cell: value for cell, value in special.items() if cell not in kept}


def _holds_numbers(name: str, cells: Sequence[str], settings: SampleSettings) -> bool:
    """Whether a column may hold numbers, and nine in ten of its filled cells are numbers."""
    if name in (settings.label, settings.id) or settings.fields.get(name, "number") != "number":
        return False
    present = [cell for cell in cells if cell not in MISSING]
    return sum(bool(numbers.marks_of(cell)) for cell in present) >= 0.9 * len(present)
