"""Tables whose cells are text, as people and spreadsheets save them: CSV, TSV, columns between spaces, and sheets."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from statistics import mode
from typing import Self

from streamnb.files import cells
from streamnb.files.blocks import BLOCK_BYTES, BLOCK_ROWS, Block, Unreadable, bounded_runs, head_of
from streamnb.files.columns import rows_of
from streamnb.files.dialects import ONE_COLUMN, NumberedRow, sniff
from streamnb.files.lines import OVERLONG, TOO_LONG, Lines
from streamnb.files.names import plain
from streamnb.samples.packed import Problem
from streamnb.settings import SampleSettings

MAX_TITLE_ROWS = 30


class Table:
    """A table whose header is found from its first rows, with the help of `known` names. A sheet has no `separator`."""

    def __init__(
        self, records: Iterator[NumberedRow], known: Collection[str], *, header: bool, separator: str | None = None
    ) -> None:
        self._separator = separator
        first_records = head_of(records, row_size)
        head = [(line, row) for line, row in first_records if "".join(row).strip()]
        width = _usual_width(head)
        self.header = [""] * width
        self.title_lines: list[int] = []
        self._head = head
        if header and head:
            at = _header_row(head, set(map(plain, known)), width)
            _, header_cells = head[at]
            self._head = head[at + 1 :]
            self.header = _trimmed(header_cells, self._head)
            self.title_lines = [line for line, _ in head[:at]]
        self._records = chain(self._head, records)

    @classmethod
    def of_text(cls, lines: Lines, known: Collection[str], *, header: bool, spaces: bool) -> Self:
        """Finds how the lines split into cells. Without `spaces`, a space never separates columns."""
        names = set(map(plain, known)) if header else set()
        dialect = ONE_COLUMN if plain(lines.head[0]) in names else sniff(lines.head, names, spaces=spaces)
        return cls(dialect.records(lines), known, header=header, separator=dialect.separator)

    def check_header(self, label_column: int) -> None:
        """Raises if the label's column has its own name among its values, as it would with no header."""
        name = self.header[label_column].strip()
        if name in self._first_cells()[label_column]:
            raise Unreadable(f"the first row looks like data, since {name!r} is also a label below it: add --no-header")

    def blocks(self, names: Sequence[str], settings: SampleSettings) -> Iterator[Block]:
        """Yields the rows, with `names` for the columns of the header."""
        converters = cells.converters(names, self._first_cells(), settings, self._separator)
        for records in bounded_runs(self._records, row_size, BLOCK_ROWS, BLOCK_BYTES):
            lines, columns, refused = self._split(records)
            values = [convert(column) for convert, column in zip(converters, columns, strict=True)]
            yield Block.of(rows_of(names, values, settings), lines)._replace(refused=refused)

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
            is_doubtful = len(row) != width or row == self.header or row[0] == OVERLONG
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
        if OVERLONG in row:
            return TOO_LONG
        if not _filled(row) <= width <= len(row):
            return Problem("malformed", f"the table has {width} columns and this row {len(row)}: check its separators")
        if row[:width] == self.header and any(self.header):
            return Problem("malformed", "the row repeats the header: remove it")
        return None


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
    width = min(width, max(map(len, rows)))  # A table may have empty columns on its left.
    named = (at for at, row in enumerate(rows) if 2 * len(row) >= width and not names.isdisjoint(row))
    filled = (at for at, row in enumerate(rows) if 2 * len(row) > width)
    return next(chain(named, filled, [0]))


def _trimmed(header: list[str], below: Sequence[NumberedRow]) -> list[str]:
    """Drops the last columns while they have neither a name nor a value."""
    used = (_filled(row) for _, row in below if len(row) == len(header))
    return header[: max(_filled(header), *used, 1)]


def row_size(record: NumberedRow) -> int:
    """About how many bytes a row takes as JSON, where each cell also has a name and quotes."""
    _, row = record
    return len("        ".join(row))
