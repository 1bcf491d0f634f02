"""The tape: samples from any source as msgpack, which is typed, valid and quick to walk.

msgspec does all the parsing, so there is one reader for JSON, msgpack, Avro, dicts and tables.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from streamnb.arrays.jit import Bytes
from streamnb.arrays.slices import as_bytes

PADDING = bytes(16)
"""Kernels load whole words, and so read a little past the last value."""

UNENCODABLE = (TypeError, ValueError, OverflowError, RecursionError)


class Problem(NamedTuple):
    """Why a sample is refused: a slug from a fixed set, and a sentence with the cause and remedy."""

    reason: str
    message: str


@dataclass(slots=True)
class PackedRows:
    data: Bytes
    """msgpack arrays, one after another, whose items are the rows. A refused row is nil."""
    size: int
    problems: dict[int, Problem]
    tombstones: list[int]
    open_rows: int = 0
    """How many rows come before the first array's header, on a tape that was split inside an array."""

    def split(self, rows: int, at: int, open_rows: int) -> tuple["PackedRows", "PackedRows | None"]:
        """The first `rows`, which end at byte `at` with `open_rows` left in their array; and the rest, if any."""
        if rows == self.size:
            return self, None
        head = PackedRows(self.data[: at + len(PADDING)], rows, {}, [], self.open_rows)
        rest = PackedRows(self.data[at:], self.size - rows, {}, [], open_rows)
        for part, first in ((head, 0), (rest, rows)):
            span = range(first, first + part.size)
            part.problems = {row - first: problem for row, problem in self.problems.items() if row in span}
            part.tombstones = [row - first for row in self.tombstones if row in span]
        return head, rest


def _plain(value: Any) -> Any:
    """What stands for a value of numpy, pandas or another library."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "to_pydatetime"):
        return value.to_pydatetime(warn=False)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return str.__str__(value)
    raise TypeError(f"a value of type {type(value).__name__} is neither text nor a number")


_encoder = msgspec.msgpack.Encoder(enc_hook=_plain)
_encode_into = _encoder.encode_into

as_msgpack = _encoder.encode
"""One sample as it would lie on a tape."""


class RowPacker:
    def __init__(self) -> None:
        self.buffer = bytearray()
        self.size = 0
        self.problems: dict[int, Problem] = {}

    def extend(self, rows: list[Any]) -> None:
        end = len(self.buffer)
        try:
            _encode_into(rows, self.buffer, end)
            self.size += len(rows)
        except UNENCODABLE as error:
            del self.buffer[end:]
            self._single_out(rows, error)

    def _single_out(self, rows: list[Any], error: Exception) -> None:
        if len(rows) == 1:
            self.problems[self.size] = _unencodable(error)
            self.extend([None])
        else:
            self.extend(rows[: len(rows) // 2])
            self.extend(rows[len(rows) // 2 :])

    def finish(self, tombstones: list[int]) -> PackedRows:
        self.buffer += PADDING
        return PackedRows(as_bytes(self.buffer), self.size, self.problems, tombstones)


TOO_DEEP = Problem("too_deep", "the sample is nested too deeply: flatten it, or raise samples.max_depth")


def _unencodable(error: Exception) -> Problem:
    if isinstance(error, RecursionError):
        return TOO_DEEP
    if isinstance(error, OverflowError):
        return Problem("wrong_type", "an integer does not fit in 64 bits: send it in quotes")
    if isinstance(error, UnicodeError):
        return Problem("malformed", "a string holds half of a surrogate pair: send valid Unicode")
    return Problem("wrong_type", f"{error}: convert it, or leave it out")


def pack_rows(objects: Sequence[Any]) -> PackedRows:
    writer = RowPacker()
    writer.extend(objects if isinstance(objects, list) else list(objects))
    return writer.finish([])
