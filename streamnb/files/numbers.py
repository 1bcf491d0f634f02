"""Numbers as spreadsheets write them, such as 1.234,5, (12) or $5, respelled as JSON does."""

import re
from collections import Counter
from decimal import Decimal

from streamnb.files.amounts import UNIT, amount_in
from streamnb.files.blocks import Unreadable

_NUMBER = {  # By the decimal mark. India groups its digits as 12,34,567.
    ".": re.compile(r"[-+]?(\d+|[1-9]\d{0,2}((,\d\d)*[,' ]\d{3})+)(\.\d+)?([eE][-+]?\d{1,3})?", re.ASCII),
    ",": re.compile(r"[-+]?(\d+|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?([eE][-+]?\d{1,3})?", re.ASCII),
}
_AS_JSON = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}


def marks_of(cell: str) -> str:
    """The decimal marks under which the cell is a number: none, one, or both."""
    figure = amount_in(cell).figure
    return "".join(mark for mark, number in _NUMBER.items() if number.fullmatch(figure))


def decimal_mark(columns: dict[str, list[str]], *, point_is_usual: bool) -> str:
    """The mark that these numeric columns use, going by their first cells."""
    votes = Counter(marks_of(cell) for cells in columns.values() for cell in set(cells))
    if not votes["."] and not votes[","]:
        for name, cells in columns.items():
            _refuse_ambiguity(name, [cell for cell in dict.fromkeys(cells) if marks_of(cell)], point_is_usual)
    return "," if votes[","] > votes["."] else "."


def as_json(cells: list[str], mark: str) -> list[str]:
    """Respells a column's numbers as JSON does. A cell that is no number stays as it is."""
    if mark == "." and _is_plain("\n".join(cells) + "\n"):
        return cells
    return [_as_json(cell, mark) for cell in cells]


def _is_plain(column: str) -> bool:
    """Whether there is nothing to respell in a column, which has a cell on each line."""
    if not column.isascii() or any(sign in column for sign in (",", "'", " ", "(", "-\n")):
        return False
    words = set(column.encode().translate(None, b"0123456789.+-").split())
    return not any(UNIT.fullmatch(word.decode()) for word in words)


def _as_json(cell: str, usual_mark: str) -> str:
    figure, unit = amount_in(cell)
    mark = usual_mark if _NUMBER[usual_mark].fullmatch(figure) else marks_of(cell)
    if not mark:
        return cell
    number = figure.translate(_AS_JSON[mark])
    return str(Decimal(number) / 100) if unit == "%" else number


def _refuse_ambiguity(name: str, cells: list[str], point_is_usual: bool) -> None:
    """Raises if a mark may be a decimal or a thousands one.

    1.234 is taken at its word, unless it stands among whole numbers, as thousands would. Where the point is usual,
    only money is doubted for that, since it seldom has three decimals.
    """
    amounts = {cell: amount_in(cell) for cell in cells}
    has_whole = any(amount.figure.lstrip("-").isdigit() for amount in amounts.values())
    for cell, (figure, unit) in amounts.items():
        is_money = unit not in ("", "%")
        doubts_comma = "," in figure and not point_is_usual
        doubts_point = "." in figure and has_whole and (is_money or not point_is_usual)
        if doubts_comma or doubts_point:
            raise Unreadable(
                f"{cell!r} in column {name!r} may be {figure.replace(',', '.')} or {re.sub('[.,]', '', figure)}: "
                "save the numbers with a decimal point and no thousands separator"
            )
