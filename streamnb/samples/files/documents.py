"""JSON files: one object a line, one array of objects, or objects spread over lines as jq prints them."""

from collections.abc import Iterator
from io import BufferedIOBase
from itertools import islice

import msgspec
import numpy as np

from streamnb.samples.files.blocks import BLOCK_BYTES, BLOCK_ROWS, Block, Unreadable
from streamnb.samples.slices import Slices

SPACE = ord(" ")


def json_lines(stream: BufferedIOBase, max_bytes: int, *, live: bool) -> Iterator[Block]:
    """Finds the lines and parses none. A `live` stream yields what has arrived, without waiting for more."""
    line = 1
    while text := (stream.read1 if live else stream.read)(BLOCK_BYTES):
        values = Slices.lines(bytearray().join((text, _rest_of_line(stream, text, max_bytes))))
        yield _without_blanks(Block(values, np.arange(line, line + values.size)))
        line += values.size


def _rest_of_line(stream: BufferedIOBase, text: bytes, max_bytes: int) -> bytes:
    """Keeps only as much of an overlong line as gets it refused."""
    if text.endswith(b"\n"):
        return b""
    rest = dropped = stream.readline(max_bytes + 1)
    while dropped and not dropped.endswith(b"\n"):
        dropped = stream.readline(BLOCK_BYTES)
    return rest


def _without_blanks(block: Block) -> Block:
    data, starts, lengths = block.values
    doubtful = np.flatnonzero((data[starts] <= SPACE) & (data[starts + np.maximum(lengths - 1, 0)] <= SPACE))
    blank = [row for row in doubtful.tolist() if not (block.values.item(row) or b"").strip()]
    return block.without(blank) if blank else block


def why_malformed(line: bytes) -> str:
    """The decoder's own words are for a topic's sender."""
    try:
        msgspec.json.decode(line)
    except UnicodeError:
        return "the line is not UTF-8: save the file in that encoding"
    except ValueError as error:
        return f"{error}: write one object on each line, and null for NaN"
    return "the line holds text that is not valid Unicode"


def json_items(stream: BufferedIOBase, *, array: bool) -> Iterator[Block]:
    import ijson

    items = ijson.items(stream, "item" if array else "", multiple_values=True)
    count = 0
    while True:
        rows: list[object] = []
        try:
            rows.extend(islice(items, BLOCK_ROWS))
            block = Block.of(rows, range(count + 1, count + len(rows) + 1))
        except (ijson.JSONError, ValueError, ArithmeticError, RecursionError) as error:
            cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
            raise Unreadable(
                f"the JSON is broken after {count + len(rows):,} items: "
                f"{' '.join(cause.partition('(right here)')[0].split())}. Mend it, or "
                "use JSON Lines, where a bad row costs only itself"
            ) from None
        if not rows:
            return
        yield block
        count += len(rows)
