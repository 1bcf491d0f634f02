"""Joins a table's columns into rows. Columns of one name become a list of their filled cells."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

from streamnb.settings import SampleSettings

Column = Iterable[Any]


def rows_of(names: Sequence[str], columns: Iterable[Column], settings: SampleSettings) -> Iterator[dict[str, Any]]:
    """The rows of columns that have these names, which may repeat."""
    by_name = defaultdict(list)
    for name, column in zip(names, columns, strict=True):
        by_name[name].append(column)
    merged = [_merged(name, namesakes, settings) for name, namesakes in by_name.items()]
    return map(dict, map(zip, repeat(list(by_name)), zip(*merged, strict=True)))


def _merged(name: str, columns: list[Column], settings: SampleSettings) -> Column:
    if len(columns) == 1:
        return columns[0]
    filled = ([cell for cell in cells if cell is not None] for cells in zip(*columns, strict=True))
    if name == settings.label:
        return map(_agreed, filled)
    if name == settings.id:
        return (next(iter(cells), None) for cells in filled)
    return (cells or None for cells in filled)


def _agreed(labels: list[Any]) -> Any:
    """The one label that a row's cells hold. Several stay a list, which the sample reader refuses."""
    return labels if any(label != labels[0] for label in labels) else next(iter(labels), None)
