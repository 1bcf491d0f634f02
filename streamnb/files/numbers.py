"""Numbers as spreadsheets write them, such as 1.234,5 or (12), respelled as JSON does."""

import re
import unicodedata
from collections import Counter
from itertools import product

from streamnb.files.blocks import Unreadable

_GROUPING = {".": ",' ", ",": ".' "}
"""What may stand between the thousands, by the decimal mark."""

_NUMBER = {
    mark: re.compile(rf"[-+]?(\d+|[1-9]\d{{0,2}}([{groups}]\d{{3}})+)([{mark}]\d+)?([eE][-+]?\d+)?", re.ASCII)
    for mark, groups in _GROUPING.items()
}
_AS_JSON = {mark: str.maketrans(mark, ".", groups) for mark, groups in _GROUPING.items()}
_NEGATIVE = re.compile(r"\((.+)\)|\u2212(.+)|(.+)-")


def marks_of(cell: str) -> str:
    """The decimal marks under which the cell is a number: none, one, or both."""
    text = _plainly(cell)
    return "".join(mark for mark, number in _NUMBER.items() if number.fullmatch(text))


def decimal_mark(columns: dict[str, list[str]], separator: str) -> str:
    """The mark that a file uses, going by the first cells of its numeric columns."""
    votes = Counter(marks_of(cell) for cells in columns.values() for cell in set(cells))
    if not votes["."] and not votes[","] and separator != ",":
        for name, cells in columns.items():
            _refuse_ambiguity(name, [cell for cell in cells if marks_of(cell)])
    return "," if votes[","] > votes["."] else "."


def as_json(cells: list[str], mark: str) -> list[str]:
    """Respells a column's numbers as JSON does. A cell that is no number stays as it is."""
    text = "\n".join(cells) + "\n"
    if mark == "." and text.isascii() and not any(sign in text for sign in (",", "'", " ", "(", "-\n")):
        return cells
    return [_as_json(cell, mark) for cell in cells]


def _as_json(cell: str, usual_mark: str) -> str:
    text = _plainly(cell)
    mark = usual_mark if _NUMBER[usual_mark].fullmatch(text) else marks_of(cell)
    return text.translate(_AS_JSON[mark]) if mark else cell


def _plainly(cell: str) -> str:
    """The cell with ordinary digits, and with a leading minus for any other way to write one."""
    text = unicodedata.normalize("NFKC", cell)
    negative = _NEGATIVE.fullmatch(text)
    return negative.expand(r"-\1\2\3") if negative else text


def _refuse_ambiguity(name: str, cells: list[str]) -> None:
    """Raises if a mark may be a decimal or a thousands one.

    1.234 is taken at its word, unless it stands among whole numbers, as thousands would.
    """
    marks = ",." if any(cell.isdigit() for cell in cells) else ","
    for cell, mark in product(cells, marks):
        if mark in cell:
            raise Unreadable(
                f"{cell!r} in column {name!r} may be {cell.replace(mark, '.')} or {cell.replace(mark, '')}: "
                "save the numbers with a decimal point and no thousands separator"
            )
