"""JSON Lines, whose rows are found but not parsed."""

from collections.abc import Iterator
from io import BufferedIOBase

import numpy as np

from streamnb.arrays.slices import Slices
from streamnb.files.blocks import BLOCK_BYTES, Block
from streamnb.files.formats import NAME_THE_ENCODING
from streamnb.samples.lenient_json import parse_json

SPACE = ord(" ")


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
        parse_json(line)
    except UnicodeDecodeError:
        return f"the line is not UTF-8 text: {NAME_THE_ENCODING}"
    except ValueError as error:
        return f"{error}: write one object on each line"
    return "the line holds broken JSON inside a string: write one object on each line"
