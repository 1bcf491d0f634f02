"""A sheet of an xlsx workbook, as the cells that it would have in CSV."""

import os
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime, time, timedelta
from functools import cached_property
from itertools import chain, islice
from typing import IO, Any
from zipfile import ZipFile

import openpyxl
from openpyxl.styles.numbers import is_datetime
from openpyxl.utils.escape import unescape

from streamnb.files.blocks import Unreadable, head_of
from streamnb.files.dialects import NumberedRow
from streamnb.files.formats import not_read
from streamnb.files.lines import OVERLONG, longest_row
from streamnb.files.names import find, listed, plain
from streamnb.files.table import MAX_TITLE_ROWS, row_size

MAX_UNPACKED = 256 * 2**20
MAX_GROWTH = 100
"""How many times its own size a workbook may unpack to, past _ANY_GROWTH. Real ones grow about tenfold."""

_ANY_GROWTH = 4 * 2**20
_LAST_ROW = 2**20


class Workbook:
    """The sheets of an xlsx file. Its distinct texts are held in memory, and its rows are not."""

    def __init__(self, stream: IO[bytes], max_size: int) -> None:
        self._longest_row = longest_row(max_size)
        # It warns of each feature that it could not save again, also while the rows are read.
        warnings.filterwarnings("ignore", module="openpyxl")
        with _explained():
            _check_archive(stream)
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        self._sheets: dict[str, Any] = {sheet.title: sheet for sheet in book.worksheets}

    @cached_property
    def filled_sheets(self) -> list[str]:
        """The names of the sheets that are shown and hold something."""
        shown = (name for name, sheet in self._sheets.items() if sheet.sheet_state == "visible")
        return [name for name in shown if any(self._filled_rows(name))]

    def sheet_named(self, wanted: str) -> str:
        if name := find(wanted, list(self._sheets)):
            return name
        raise Unreadable(f"there is no sheet {wanted!r}. The sheets are {listed(list(self._sheets))}")

    def likely_sheet(self, known: Collection[str]) -> str:
        """The only filled sheet, or else the only one that has a `known` name in its first rows."""
        sheets = self.filled_sheets
        if not sheets:
            raise Unreadable("no sheet that is shown holds anything: name a hidden one with --sheet")
        names = set(map(plain, known))
        fitting = [sheet for sheet in sheets if len(sheets) == 1 or not names.isdisjoint(self._first_words(sheet))]
        if len(fitting) != 1:
            raise Unreadable(f"several sheets hold data: choose one of {listed(sheets)} with --sheet")
        return fitting[0]

    def records(self, sheet: str) -> Iterator[NumberedRow]:
        """Yields a sheet's rows, each at least as wide as the widest of the first ones."""
        rows = self._filled_rows(sheet)
        head = head_of(rows, row_size)
        width = max((len(cells) for _, cells in head), default=0)
        return ((number, cells + [""] * (width - len(cells))) for number, cells in chain(head, rows))

    def _first_words(self, sheet: str) -> Iterator[str]:
        return (plain(cell) for _, cells in islice(self._filled_rows(sheet), MAX_TITLE_ROWS) for cell in cells)

    def _filled_rows(self, name: str) -> Iterator[NumberedRow]:
        """Yields the rows that hold something, each up to its last value."""
        sheet = self._sheets[name]
        sheet.reset_dimensions()  # Some programs state too few rows, and others a million too many.
        with _explained():
            for number, row in enumerate(islice(sheet.iter_rows(), _LAST_ROW), 1):
                cells = list(map(_text, row))
                while cells and not cells[-1].strip():
                    cells.pop()
                if cells:
                    yield number, cells if sum(map(len, cells)) < self._longest_row else [OVERLONG]


def _check_archive(stream: IO[bytes]) -> None:
    """Raises unless a zip is a workbook of a bearable size. No part is ever unpacked past its stated size."""
    packed = stream.seek(0, os.SEEK_END)
    with ZipFile(stream) as archive:
        names = archive.namelist()
        unpacked = sum(part.file_size for part in archive.infolist())
    if "xl/workbook.bin" in names:
        raise not_read("an xlsb workbook", "save it as xlsx or CSV")
    if not any(name.startswith("xl/") for name in names):
        raise not_read(f"a zip archive of {listed(names, 3) or 'nothing'}", "unpack it first")
    if unpacked > min(MAX_UNPACKED, _ANY_GROWTH + MAX_GROWTH * packed):
        raise Unreadable(
            f"the workbook unpacks to {unpacked >> 20:,} MB, and the limit is {MAX_UNPACKED >> 20} MB "
            f"or {MAX_GROWTH} times its size: save the sheet as CSV"
        )


def _text(cell: Any) -> str:
    """A cell's value as text. Its format counts only where it shows a date without a time, or leading zeros."""
    match value := cell.value:
        case None:
            return ""
        case str():
            return _unescaped(value) if "_x" in value else value
        case bool():
            return str(value).upper()
        case datetime() if value.time() == time() and is_datetime(cell.number_format.lower()) == "date":
            return str(value.date())
        case timedelta():
            return str(value.total_seconds()).removesuffix(".0")
        case int() if re.fullmatch("00+", cell.number_format):
            return str(value).zfill(len(cell.number_format))
        case _:
            return str(value).removesuffix(".0")


def _unescaped(text: str) -> str:
    """Reads the likes of _x000D_, which stand for units of UTF-16."""
    return unescape(text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


@contextmanager
def _explained() -> Iterator[None]:
    """Turns openpyxl's errors into Unreadable. They are of any type, since it does not check what it parses."""
    try:
        yield
    except Unreadable:
        raise
    except Exception as error:
        cause = str(error.__cause__ or error)[:200]
        raise Unreadable(f"the xlsx or zip is damaged or cut short ({cause!r}): save it again, or as CSV") from None
