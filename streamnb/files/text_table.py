"""CSV, TSV and columns between spaces, as people and spreadsheets save them."""

import io
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, repeat
from statistics import mode
from typing import IO

from streamnb.files import cells
from streamnb.files.blocks import BLOCK_BYTES, BLOCK_ROWS, Block, Unreadable, bounded_runs
from streamnb.files.dialects import ONE_COLUMN, NumberedRow, sniff
from streamnb.files.names import plain
from streamnb.samples.packed import Problem
from streamnb.settings import SampleSettings

HEAD_ROWS = 1000
HEAD_BYTES = 4 * 2**20
MAX_TITLE_ROWS = 30

_OVERLONG = "\ud800"
"""Stands for a line that was too long to keep. No UTF-8 text holds it."""


class TextTable:
    """A table of text, whose dialect and header are found from its first rows.

    `known` names help to find the header. Without `spaces`, a space never separates columns.
    """

    def __init__(self, stream: IO[bytes], known: Collection[str], max_size: int, *, header: bool, spaces: bool) -> None:
        lines = _lines(stream, max_size)
        first_lines = next(bounded_runs(lines, len, HEAD_ROWS, HEAD_BYTES))
        names = set(map(plain, known)) if header else set()
        self._dialect = ONE_COLUMN if plain(first_lines[0]) in names else sniff(first_lines, names, spaces=spaces)
        records = self._dialect.records(chain(first_lines, lines))
        first_records = next(bounded_runs(records, _size, HEAD_ROWS, HEAD_BYTES))
        head = [(line, row) for line, row in first_records if "".join(row).strip()]
        width = _usual_width(head)
        self.header = [""] * width
        self.title_lines: list[int] = []
        self._head = head
        if header and head:
            at = _header_row(head, names, width)
            _, header_cells = head[at]
            self._head = head[at + 1 :]
            self.header = _trimmed(header_cells, self._head)
            self.title_lines = [line for line, _ in head[:at]]
        self._records = chain(self._head, records)

    def check_header(self, label_column: int) -> None:
        """Raises if the label's column has its own name among its values, as it would with no header."""
        name = self.header[label_column].strip()
        if name in self._first_cells()[label_column]:
            raise Unreadable(f"the first row looks like data, since {name!r} is also a label below it: add --no-header")

    def blocks(self, names: Sequence[str], settings: SampleSettings) -> Iterator[Block]:
        """Yields the rows, with `names` for the columns of the header."""
        head = dict(zip(names, self._first_cells(), strict=True))
        converters = cells.converters(head, settings, self._dialect.separator)
        for records in bounded_runs(self._records, _size, BLOCK_ROWS, BLOCK_BYTES):
            lines, columns, refused = self._split(records)
            values = [convert(column) for convert, column in zip(converters, columns, strict=True)]
            by_row = zip(*values, strict=True)
            rows = map(dict, map(zip, repeat(names), by_row))
            yield Block.of(rows, lines)._replace(refused=refused)

    def _first_cells(self) -> list[list[str]]:
        """The cells of the first rows below the header, column by column."""
        _, columns, _ = self._split(self._head)
        return columns

    def _split(self, records: Iterable[NumberedRow]) -> tuple[list[int], list[list[str]], dict[int, Problem]]:
        """The rows' lines, their cells column by column, and the lines refused, whose cells are empty."""
        lines = []
        rows = []
        refused = {}
        width = len(self.header)
        for line, row in records:
            if not any(map(str.strip, row)):
                continue
            is_doubtful = len(row) != width or row == self.header or row[0] == _OVERLONG
            if is_doubtful and (problem := self._misfit(row)):
                refused[line] = problem
                row = [""] * width
            lines.append(line)
            rows.append(row)
        columns = [list(map(str.strip, column)) for column in islice(zip(*rows, strict=False), width)]
        return lines, columns or [[] for _ in self.header], refused

    def _misfit(self, row: list[str]) -> Problem | None:
        """Why a row does not fit the table, if it does not."""
        width = len(self.header)
        if _OVERLONG in row:
            return Problem("too_large", "the row is too long: shorten it, or raise samples.max_size")
        if not _filled(row) <= width <= len(row):
            return Problem("malformed", f"the table has {width} columns and this row {len(row)}: check its separators")
        if row[:width] == self.header and any(self.header):
            return Problem("malformed", "the row repeats the header: remove it")
        return None


def _lines(stream: IO[bytes], max_size: int) -> Iterator[str]:
    """Yields the lines, with _OVERLONG for one past twice `max_size`, since quotes can double a row's size."""
    text = io.TextIOWrapper(stream, "utf-8", newline="")
    count = 0
    limit = 2 * max_size + 2**16
    try:
        for count, line in enumerate(iter(partial(text.readline, limit), ""), 1):  # noqa: B007
            rest = line
            while len(rest) == limit and not rest.endswith(("\n", "\r")):
                line = _OVERLONG + "\n"
                rest = text.readline(limit)
            yield line
    except UnicodeDecodeError as error:
        line_number = count + 1 + error.object[: error.start].count(b"\n")
        raise Unreadable(f'line {line_number} is not UTF-8 text: save the file as "CSV UTF-8"') from None


def _filled(row: Sequence[str]) -> int:
    """The width of a row without its empty cells at the end."""
    return max((index + 1 for index, cell in enumerate(row) if cell.strip()), default=0)


def _usual_width(head: Sequence[NumberedRow]) -> int:
    """How many columns are in use, in the rows of the commonest length."""
    width = mode([len(row) for _, row in head] or [0])
    return max((_filled(row) for _, row in head if len(row) == width), default=0)


def _header_row(head: Sequence[NumberedRow], names: set[str], width: int) -> int:
    """The first wide row that has a known name, or else the first row that is mostly filled."""
    rows = [[plain(cell) for cell in row if cell.strip()] for _, row in head[:MAX_TITLE_ROWS]]
    named = (at for at, row in enumerate(rows) if 2 * len(row) >= width and not names.isdisjoint(row))
    filled = (at for at, row in enumerate(rows) if 2 * len(row) > width)
    return next(chain(named, filled, [0]))


def _trimmed(header: list[str], below: Sequence[NumberedRow]) -> list[str]:
    """Drops the last columns while they have neither a name nor a value."""
    used = (_filled(row) for _, row in below if len(row) == len(header))
    return header[: max(_filled(header), *used, 1)]


def _size(record: NumberedRow) -> int:
    """About how many bytes a row takes as JSON, where each cell also has a name and quotes."""
    _, row = record
    return len("        ".join(row))
