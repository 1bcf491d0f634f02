"""How a table of text is written: its separator, and whether quotes mean anything."""

import csv
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from streamnb.files.blocks import bounded_runs
from streamnb.files.names import plain

NumberedRow = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""

_LINES_AT_ONCE = 1000
_CHARACTERS_AT_ONCE = 2**18


class Dialect(NamedTuple):
    """One way to split lines into cells."""

    separator: str
    quoted: bool = True

    def records(self, lines: Iterable[str]) -> Iterator[NumberedRow]:
        """Splits lines into rows. One with broken quotes is read again as one line, so that it swallows no others."""
        held: list[str] = []
        first_line = 1
        for more in bounded_runs(lines, len, _LINES_AT_ONCE, _CHARACTERS_AT_ONCE):
            held += more
            may_go_on = sum(map(len, held)) <= _CHARACTERS_AT_ONCE + 2 * csv.field_size_limit()
            used = yield from self._records_in(held, first_line, may_go_on)
            del held[:used]
            first_line += used
        while held:
            used = yield from self._records_in(held, first_line, may_go_on=False)
            del held[:used]
            first_line += used

    def _records_in(self, lines: list[str], first_line: int, may_go_on: bool) -> Generator[NumberedRow, None, int]:
        """Yields the rows in `lines`, and returns how many lines they took.

        It leaves a last row whose quotes are still open, if that `may_go_on`.
        """
        used = 0
        while used < len(lines):
            start = used
            reader = self._reader(map(lines.__getitem__, range(used, len(lines))), strict=True)
            try:
                for cells in reader:
                    yield first_line + used, cells
                    used = start + reader.line_num
            except csv.Error:
                if start + reader.line_num == len(lines) and (may_go_on or used):
                    return used
                yield first_line + used, self._lenient(lines[used])
                used += 1
        return used

    def _lenient(self, line: str) -> list[str]:
        """Splits one line whose quotes are broken."""
        try:
            return list(next(self._reader([line], strict=False)))
        except csv.Error:
            return [line]

    def _reader(self, lines: Iterable[str], *, strict: bool) -> Any:
        quote = '"' if self.quoted else None
        return csv.reader(lines, delimiter=self.separator, quotechar=quote, skipinitialspace=True, strict=strict)


ONE_COLUMN = Dialect("\x1f")
SPACES = Dialect(" ")
# A tie goes to the earlier one: texts and numbers often hold commas, and seldom the separators before it.
SEPARATED = (Dialect("\t"), Dialect("\t", quoted=False), Dialect(";"), Dialect("|"), Dialect(","))


def sniff(head: Sequence[str], names: set[str], *, spaces: bool) -> Dialect:
    """The dialect under which the first line holds one of `names`, or most lines have as many cells."""
    lines = [line for line in head if line.strip()]
    named = [each for each in SEPARATED if any(map(names.__contains__, _first_row(each, lines)))]
    best = max(named or SEPARATED, key=lambda dialect: _regular_rows(dialect, lines))
    if named or 2 * _regular_rows(best, lines) > sum(1 for _ in best.records(lines)):
        return best
    if spaces and _regular_rows(SPACES, [line.strip() for line in lines]) >= 0.8 * len(lines):
        return SPACES
    return best if _first_row(best, lines) else ONE_COLUMN


def _first_row(dialect: Dialect, lines: Sequence[str]) -> list[str]:
    """The first row's cells as plain names, if the dialect splits it at all."""
    _, cells = next(dialect.records(lines), (0, []))
    return list(map(plain, cells)) if len(cells) > 1 else []


def _regular_rows(dialect: Dialect, lines: Sequence[str]) -> int:
    """How many rows have the commonest width, of those that the dialect splits at all."""
    widths = Counter(len(cells) for _, cells in dialect.records(lines) if len(cells) > 1)
    return max(widths.values(), default=0)
