"""JSON that is not in lines: arrays of objects, and objects spread over lines as jq prints them."""

import codecs
import json
import re
from collections.abc import Iterator
from io import BufferedIOBase

import numpy as np

from streamnb.arrays.slices import Slices
from streamnb.files.blocks import BLOCK_BYTES, BLOCK_ROWS, Block, Unreadable, bounded_runs, encoded
from streamnb.files.formats import NAME_THE_ENCODING

ADVICE = "mend it, or use JSON Lines, where a bad row costs only itself"

# Python's parser, unlike the strict ones, takes NaN, integers of any size, lone surrogates and control characters.
_parse = json.JSONDecoder(strict=False).raw_decode
_TOKEN = re.compile(r"[^ \t\r\n\ufeff]")
_LONGEST_TOKEN = len("-Infinity")


def json_items(stream: BufferedIOBase, max_bytes: int) -> Iterator[Block]:
    """Parses values that follow one another. An array stands for its items."""
    reader = ItemReader(stream, max_bytes)
    first = 1
    for rows in bounded_runs(reader.items(), lambda _: reader.item_size, BLOCK_ROWS, BLOCK_BYTES):
        try:
            values = Slices.of(list(map(encoded, rows)))
        except RecursionError:
            raise Unreadable(f"an item from {first:,} on is too deeply nested for a sample: {ADVICE}") from None
        yield Block(values, np.arange(first, first + len(rows)))
        first += len(rows)


class ItemReader:
    """Parses one item at a time, and holds little more of the file's text than that."""

    def __init__(self, stream: BufferedIOBase, max_bytes: int) -> None:
        self._pieces = codecs.iterdecode(iter(lambda: stream.read(BLOCK_BYTES), b""), "utf-8")
        self._limit = 16 * max_bytes + BLOCK_BYTES // 2  # Far past the limit, since indentation counts here.
        self._text = ""
        self._at = 0
        self._count = 0
        self.item_size = 0
        """How many characters the last item had."""

    def items(self) -> Iterator[object]:
        while self._next_character():
            if self._take("["):
                yield from self._rest_of_array()
            else:
                yield self._item()

    def _rest_of_array(self) -> Iterator[object]:
        while not self._take("]"):
            yield self._item()
            if not self._take(",") and self._next_character() != "]":
                raise self._broken("Expecting ',' or ']'", self._at)

    def _item(self) -> object:
        """Parses the next value, and again with more text for as long as it may have been cut off."""
        self._next_character()
        while True:
            try:
                item, end = _parse(self._text, self._at)
            except json.JSONDecodeError as error:
                is_cut_off = error.msg.startswith("Unterminated") or self._is_near_end(error.pos)
                if not (is_cut_off and self._read_more()):
                    raise self._broken(error.msg, error.pos) from None
            except (RecursionError, ValueError):
                raise self._too_large() from None
            else:
                if not (self._is_near_end(end) and self._read_more()):
                    break
        self.item_size = end - self._at
        self._at = end
        self._count += 1
        return item

    def _is_near_end(self, place: int) -> bool:
        return place + _LONGEST_TOKEN > len(self._text)

    def _take(self, character: str) -> bool:
        """Steps past a character, if it comes next."""
        is_next = self._next_character() == character
        self._at += is_next
        return is_next

    def _next_character(self) -> str:
        """Steps past white space, and returns what follows it: nothing, at the end of the file."""
        while not (token := _TOKEN.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_more():
                return ""
        self._at = token.start()
        return token[0]

    def _read_more(self) -> bool:
        """Adds a piece to the text that is still to be parsed, if the file has one."""
        if len(self._text) - self._at > self._limit:
            raise self._too_large()
        try:
            piece = next(self._pieces, "")
        except UnicodeDecodeError:
            raise Unreadable(f"it is not UTF-8 text: {NAME_THE_ENCODING}") from None
        if piece:
            self._text = self._text[self._at :] + piece
            self._at = 0
        return bool(piece)

    def _broken(self, cause: str, place: int) -> Unreadable:
        following = self._text[place : place + 30]
        where = f"{cause.removesuffix(' at')} at {repr(following) if following else 'the end'}"
        return Unreadable(f"the JSON is broken after {self._count:,} items ({where}): {ADVICE}")

    def _too_large(self) -> Unreadable:
        return Unreadable(f"item {self._count + 1:,} is too large or too deeply nested for a sample: {ADVICE}")
