"""Packed rows: samples from any source as msgpack, which is typed, valid and quick to walk.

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


NESTED_TOO_DEEPLY = Problem("too_deep", "the sample is nested too deeply: flatten it, or raise samples.max_depth")


@dataclass(slots=True)
class PackedRows:
    """A batch of parsed messages, with the rows that could not be parsed and those that have no value."""

    data: Bytes
    """msgpack arrays, one after another, whose items are the rows. A refused row is nil."""
    size: int
    problems: dict[int, Problem]
    tombstones: list[int]
    open_rows: int = 0
    """How many rows come before the first array's header, in a part that was split off inside an array."""

    def split(self, rows: int, at: int, open_rows: int) -> tuple["PackedRows", "PackedRows | None"]:
        """Splits off the first `rows`, which end at byte `at` with `open_rows` left in their array.

        Returns them, and the rest if there is any.
        """
        if rows == self.size:
            return self, None
        head = self._part(range(rows), self.data[: at + len(PADDING)], self.open_rows)
        rest = self._part(range(rows, self.size), self.data[at:], open_rows)
        return head, rest

    def _part(self, rows: range, data: Bytes, open_rows: int) -> "PackedRows":
        problems = {row - rows.start: problem for row, problem in self.problems.items() if row in rows}
        tombstones = [row - rows.start for row in self.tombstones if row in rows]
        return PackedRows(data, len(rows), problems, tombstones, open_rows)


def _plain(value: Any) -> Any:
    """Converts a value of numpy, pandas or another library to one that msgspec knows."""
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
"""Encodes one sample as it would lie among packed rows."""


class RowPacker:
    """Builds `PackedRows` from lists of Python objects."""

    def __init__(self) -> None:
        self.buffer = bytearray()
        self.size = 0
        self.problems: dict[int, Problem] = {}

    def extend(self, rows: list[Any]) -> None:
        """Appends the rows as one array. A row that cannot be encoded becomes nil, and has a problem."""
        end = len(self.buffer)
        try:
            _encode_into(rows, self.buffer, end)
            self.size += len(rows)
        except UNENCODABLE as error:
            del self.buffer[end:]
            self._single_out(rows, error)

    def _single_out(self, rows: list[Any], error: Exception) -> None:
        """Halves the rows until those that cannot be encoded stand alone."""
        if len(rows) == 1:
            self.problems[self.size] = _unencodable(error)
            self.extend([None])
        else:
            self.extend(rows[: len(rows) // 2])
            self.extend(rows[len(rows) // 2 :])

    def finish(self, tombstones: list[int]) -> PackedRows:
        self.buffer += PADDING
        return PackedRows(as_bytes(self.buffer), self.size, self.problems, tombstones)


def _unencodable(error: Exception) -> Problem:
    if isinstance(error, RecursionError):
        return NESTED_TOO_DEEPLY
    if isinstance(error, OverflowError):
        return Problem("wrong_type", "an integer does not fit in 64 bits: send it in quotes")
    if isinstance(error, UnicodeError):
        return Problem("malformed", "a string holds half of a surrogate pair: send valid Unicode")
    return Problem("wrong_type", f"{error}: convert it, or leave it out")


def pack_rows(objects: Sequence[Any]) -> PackedRows:
    """Packs Python objects, one to a row."""
    packer = RowPacker()
    packer.extend(objects if isinstance(objects, list) else list(objects))
    return packer.finish(tombstones=[])
