"""fastText's format: a text on each line, with `__label__x` among its words."""

import re
from collections.abc import Iterable, Iterator, Sequence

from streamnb.files.blocks import BLOCK_BYTES, BLOCK_ROWS, Block, bounded_runs
from streamnb.files.lines import OVERLONG, TOO_LONG
from streamnb.files.names import listed, plain
from streamnb.files.table import MAX_TITLE_ROWS
from streamnb.samples.packed import Problem

TEXT = "text"
"""The name of the one field."""

_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_SEPARATOR = re.compile(r"[\t,;|]")


def is_fasttext(head: Sequence[str]) -> bool:
    """Whether most lines have a label as a word of its own, and the first is no header of a table."""
    lines = [line for line in head if line.strip()]
    if 2 * sum(map(_is_labeled, lines)) <= len(lines):
        return False
    return _is_labeled(lines[0]) or not _SEPARATOR.search(lines[0])


def _is_labeled(line: str) -> bool:
    """Whether a line has a label. In `__label__a,hello` it has a table's cell instead."""
    found = _LABEL.search(line) if "__label__" in line else None
    return found is not None and not _SEPARATOR.search(found[1][:-1])


def names_its_column(head: Sequence[str]) -> bool:
    """Whether one of the first lines is a header with the column TEXT, where bare texts might have been."""
    cells = (cell for line in head[:MAX_TITLE_ROWS] for cell in _SEPARATOR.split(line))
    return any(plain(cell).strip('"') == TEXT for cell in cells)


def text_blocks(lines: Iterable[str], label_name: str | None) -> Iterator[Block]:
    """Yields the lines as samples. Without a `label_name` they are requests, whose labels are dropped."""
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    for run in bounded_runs(filled, lambda numbered: len(numbered[1]), BLOCK_ROWS, BLOCK_BYTES):
        found = {number: _sample(line, label_name) for number, line in run}
        refused = {number: row for number, row in found.items() if isinstance(row, Problem)}
        rows = ({} if number in refused else row for number, row in found.items())
        yield Block.of(rows, list(found))._replace(refused=refused)


def _sample(line: str, label_name: str | None) -> dict[str, str] | Problem:
    if line.startswith(OVERLONG):
        return TOO_LONG
    sample = {TEXT: _LABEL.sub("", line).strip()}
    if label_name is None:
        return sample
    labels = list(dict.fromkeys(label.rstrip(",") for label in _LABEL.findall(line)))
    if not labels:
        return Problem("no_label", "the line has no label: add one, such as __label__spam")
    if len(labels) > 1:
        return Problem("wrong_type", f"the line has several labels ({listed(labels, 5)}), and a sample one: keep one")
    return {label_name: labels[0]} | sample
