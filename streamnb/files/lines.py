"""The lines of a text file, each of a bounded length."""

import io
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import IO

from streamnb.files.blocks import Unreadable, head_of
from streamnb.files.formats import NAME_THE_ENCODING
from streamnb.samples.packed import Problem

OVERLONG = "\ud800"
"""Stands for a line that was too long to keep. No UTF-8 text holds it."""

TOO_LONG = Problem("too_large", "the row is too long: shorten it, or raise samples.max_size")


def longest_row(max_size: int) -> int:
    """How many characters of a row are worth keeping. Quotes can double its size."""
    return 2 * max_size + 2**16


class Lines:
    """A file's lines, to be read once. Its `head` can be looked at first."""

    def __init__(self, stream: IO[bytes], max_size: int) -> None:
        self._rest = _lines(stream, longest_row(max_size))
        self.head = head_of(self._rest, len)

    def __iter__(self) -> Iterator[str]:
        return chain(self.head, self._rest)


def _lines(stream: IO[bytes], limit: int) -> Iterator[str]:
    """Yields the lines, with OVERLONG for one past the limit."""
    text = io.TextIOWrapper(stream, "utf-8", newline="")
    count = 0
    try:
        for count, line in enumerate(iter(partial(text.readline, limit), ""), 1):  # noqa: B007
            rest = line
            while len(rest) == limit and not rest.endswith(("\n", "\r")):
                line = OVERLONG + "\n"
                rest = text.readline(limit)
            yield line
    except UnicodeDecodeError as error:
        line_number = count + 1 + error.object[: error.start].count(b"\n")
        raise Unreadable(f"line {line_number} is not UTF-8 text: {NAME_THE_ENCODING}") from None
