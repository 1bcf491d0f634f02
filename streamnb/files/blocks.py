"""What every format is read into: blocks of JSON values, and a record of the rows that were refused."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeVar

import msgspec
import numpy as np

from streamnb.arrays.jit import Flags, Ints
from streamnb.arrays.slices import Slices
from streamnb.errors import StreamnbError
from streamnb.samples.batch import Samples
from streamnb.samples.formats.json import JsonFormat
from streamnb.samples.packed import Problem

Item = TypeVar("Item")

BLOCK_BYTES = 2**20
BLOCK_ROWS = 2000
"""The most rows in a block, for the formats that are read row by row."""

HEAD_ROWS = 1000
HEAD_BYTES = 4 * 2**20

_encoder = msgspec.json.Encoder(decimal_format="number", enc_hook=str)


def bounded_runs(
    items: Iterable[Item], size_of: Callable[[Item], int], count: int, max_bytes: int
) -> Iterator[list[Item]]:
    """The items in lists of `count`, or of fewer where their sizes reach `max_bytes`."""
    run = []
    size = 0
    for item in items:
        run.append(item)
        size += size_of(item)
        if len(run) == count or size >= max_bytes:
            yield run
            run = []
            size = 0
    if run:
        yield run


def head_of(items: Iterator[Item], size_of: Callable[[Item], int]) -> list[Item]:
    """Takes the first lines or rows of a file, which settle how it is read."""
    return next(bounded_runs(items, size_of, HEAD_ROWS, HEAD_BYTES), [])


def encoded(row: Any) -> bytes:
    """A row as one line of JSON."""
    try:
        return _encoder.encode(row)
    except UnicodeEncodeError:  # Half of a surrogate pair can only be written as an escape.
        return json.dumps(row).encode()


class Unreadable(StreamnbError):
    """Says that a file as a whole cannot be read. `SampleFile` puts the file's name before the message."""


class Block(NamedTuple):
    """Some rows of a file, each as JSON text."""

    values: Slices
    lines: Ints
    """Where each row starts in its file, from 1."""
    refused: Mapping[int, Problem] = {}
    """By line, the rows that do not fit their table. They keep their place, so that each gets an answer."""

    @classmethod
    def of(cls, rows: Iterable[Any], lines: Sequence[int]) -> Self:
        """Encodes Python objects, one to a row. Their text is valid Unicode."""
        return cls(Slices.lines(_encoder.encode_lines(rows)), np.array(lines, np.int64))

    @property
    def size(self) -> int:
        return self.lines.size

    def take(self, rows: Ints | Flags | slice) -> Self:
        return type(self)(self.values.take(rows), self.lines[rows], self.refused)

    def beside(self, batches: Iterable[Samples]) -> Iterator[tuple[Self, Samples]]:
        """Pairs each of the batches that the block was read into with its own rows."""
        first = 0
        for samples in batches:
            yield self.take(slice(first, first + samples.size)), samples
            first += samples.size

    def problems(self) -> dict[int, Problem]:
        """What is `refused`, by row."""
        if not self.refused:
            return {}
        lines = self.lines.tolist()
        return {row: self.refused[line] for row, line in enumerate(lines) if line in self.refused}

    def without(self, rows: Iterable[int]) -> Self:
        return self.take(np.delete(np.arange(self.size), list(rows)))

    def row(self, index: int) -> Any:
        """One row as Python values, or None if it is not JSON."""
        try:
            return JsonFormat.decode(memoryview(self.values.item(index) or b""))
        except (ValueError, RecursionError):
            return None


class BadRows:
    """Counts the rows that were refused, and keeps the causes of the first few."""

    SHOWN = 20

    def __init__(self) -> None:
        self.count = 0
        self.first: list[tuple[int, str]] = []

    def add(self, block: Block, problems: Mapping[int, Problem]) -> None:
        """Counts a block's problems, which are by row."""
        self.count += len(problems)
        causes = [(int(block.lines[row]), problem.message) for row, problem in problems.items()]
        self.first = sorted(self.first + causes)[: self.SHOWN]
