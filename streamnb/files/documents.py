"""JSON files: one object a line, one array of objects, or objects spread over lines as jq prints them."""

from collections.abc import Iterator
from io import BufferedIOBase

import msgspec
import numpy as np

from streamnb.arrays.slices import Slices
from streamnb.files.blocks import BLOCK_BYTES, BLOCK_ROWS, Block, Unreadable, bounded_runs

SPACE = ord(" ")
ADVICE = "mend it, or use JSON Lines, where a bad row costs only itself"


def json_lines(stream: BufferedIOBase, max_bytes: int, *, live: bool) -> Iterator[Block]:
    """Finds the lines and parses none. A `live` stream yields what has arrived, without waiting for more."""
    line = 1
    read = stream.read1 if live else stream.read
    while text := read(BLOCK_BYTES):
        rest = _rest_of_line(stream, text, max_bytes)
        values = Slices.lines(bytearray().join((text, rest)))
        yield _without_blanks(Block(values, np.arange(line, line + values.size)))
        line += values.size


def _rest_of_line(stream: BufferedIOBase, text: bytes, max_bytes: int) -> bytes:
    """Reads to the end of the line that `text` stops in. Keeps only as much of an overlong one as gets it refused."""
    if text.endswith(b"\n"):
        return b""
    rest = stream.readline(max_bytes + 1)
    last_read = rest
    while last_read and not last_read.endswith(b"\n"):
        last_read = stream.readline(BLOCK_BYTES)
    return rest


def _without_blanks(block: Block) -> Block:
    """Drops the lines of only white space. Just those that begin and end with it are looked at whole."""
    values = block.values
    first_bytes = values.data[values.starts]
    last_bytes = values.data[values.starts + np.maximum(values.lengths - 1, 0)]
    doubtful = np.flatnonzero((first_bytes <= SPACE) & (last_bytes <= SPACE))
    blank = [row for row in doubtful.tolist() if not (block.values.item(row) or b"").strip()]
    return block.without(blank) if blank else block


def why_malformed(line: bytes) -> str:
    """Says what is wrong with a line, and how to mend a file. `Decoder` words it for a topic's sender."""
    try:
        msgspec.json.decode(line)
    except UnicodeError:
        return "the line is not UTF-8: save the file in that encoding"
    except ValueError as error:
        return f"{error}: write one object on each line, and null for NaN"
    return "the line holds text that is not valid Unicode"


def json_items(stream: BufferedIOBase, max_bytes: int, *, array: bool) -> Iterator[Block]:
    """Parses the items of one `array`, or else values that follow one another."""
    reader = ItemReader(stream, max_bytes)
    first = 1
    items = reader.items("item" if array else "")
    for rows in bounded_runs(items, lambda _: reader.item_bytes, BLOCK_ROWS, BLOCK_BYTES):
        try:
            yield Block.of(rows, range(first, first + len(rows)))
        except (ValueError, RecursionError) as error:
            raise Unreadable(f"an item from {first:,} on cannot be read ({error}): {ADVICE}") from None
        first += len(rows)


class ItemReader:
    """Feeds ijson, and stops it inside an item that would exhaust memory, which grows as depth squared."""

    MAX_OPEN_BRACKETS = 2000

    def __init__(self, stream: BufferedIOBase, max_bytes: int) -> None:
        self._stream = stream
        self._limit = 16 * max_bytes + BLOCK_BYTES  # Far past the limit, since indentation counts here.
        self._count = 0
        self._bytes = 0  # read since the last item
        self._open = 0  # brackets in those bytes
        self.item_bytes = 0
        """How much was read for the last item."""

    def items(self, prefix: str) -> Iterator[object]:
        """Yields the values at one of ijson's prefixes."""
        import ijson

        try:
            for item in ijson.items(self, prefix, multiple_values=True, buf_size=4096):
                self.item_bytes = self._bytes
                self._count += 1
                self._bytes = 0
                self._open = 0
                yield item
        except (ijson.JSONError, ValueError, ArithmeticError) as error:
            cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
            where = " ".join(cause.partition("(right here)")[0].split())
            raise Unreadable(f"the JSON is broken after {self._count:,} items ({where}): {ADVICE}") from None

    def read(self, size: int) -> bytes:
        """Gives ijson its next bytes, as a file would."""
        if self._bytes > self._limit or self._open > self.MAX_OPEN_BRACKETS:
            raise Unreadable(f"item {self._count + 1:,} is too large or too deeply nested for a sample: {ADVICE}")
        text = self._stream.read(size)
        self._bytes += len(text)
        self._open += text.count(b"[") + text.count(b"{") - text.count(b"]") - text.count(b"}")
        return text
