"""Packed rows: samples from any source as msgpack, which is typed, valid and quick to walk.

msgspec does all the parsing, so there is one reader for every format of message, dicts and tables.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamnb.arrays.jit import Bytes
from streamnb.arrays.slices import as_bytes
from streamnb.samples.packed_items import LONG_INTEGER

PADDING = bytes(16)
"""Kernels load whole words, and so read a little past the last value."""

UNENCODABLE = (TypeError, ValueError, OverflowError, RecursionError)

MAX_DEPTH = 200
"""No sample is deeper, and Python's stack is not much."""

_LONGEST_INTEGER = 1024
"""In bits. A float holds no more."""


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
    if isinstance(value, np.datetime64 | np.timedelta64):  # In nanoseconds, `tolist` would give an integer.
        return value.astype(f"{value.dtype.kind}8[us]").tolist()
    if isinstance(value, np.ndarray) and value.dtype.kind in "mM":
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "total_seconds"):
        return value.total_seconds()
    if hasattr(value, "to_pydatetime"):
        return value.to_pydatetime(warn=False)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    raise TypeError(f"a value of type {type(value).__name__} is neither text nor a number")


_encoder = msgspec.msgpack.Encoder(enc_hook=_plain)
_encode_into = _encoder.encode_into

as_msgpack = _encoder.encode
"""Encodes one sample as it would lie among packed rows."""


def _extension(code: int, data: memoryview) -> int | None:
    return int(data) if code == LONG_INTEGER else None


unpack = msgspec.msgpack.Decoder(ext_hook=_extension).decode
"""Decodes one value of packed rows."""


class RowPacker:
    """Builds `PackedRows` from lists of Python objects."""

    def __init__(self) -> None:
        self.buffer = bytearray()
        self.size = 0
        self.problems: dict[int, Problem] = {}

    def extend(self, rows: list[Any]) -> None:
        """Appends the rows as one array. A value that cannot be encoded becomes nil, and its row has a problem."""
        end = len(self.buffer)
        try:
            _encode_into(rows, self.buffer, end)
        except UNENCODABLE:
            tamed = [self._tamed(sample, row, "", 0) for row, sample in enumerate(rows, self.size)]
            _encode_into(tamed, self.buffer, end)
        self.size += len(rows)

    def _tamed(self, value: Any, row: int, name: str, depth: int) -> Any:
        """The value with whatever msgpack has no place for in another form."""
        if depth > MAX_DEPTH:
            self.problems[row] = NESTED_TOO_DEEPLY
            return None
        with suppress(*UNENCODABLE):
            return msgspec.Raw(as_msgpack(value))
        if isinstance(value, int):
            is_too_long = value.bit_length() > _LONGEST_INTEGER
            return None if is_too_long else msgspec.msgpack.Ext(LONG_INTEGER, b"%d" % value)
        if isinstance(value, str):
            return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        if isinstance(value, msgspec.Struct):
            value = msgspec.to_builtins(value)
        if isinstance(value, Mapping):
            return {
                self._tamed_name(key): self._tamed(item, row, f"{name}.{key}" if name else str(key), depth + 1)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple | set | np.ndarray):
            return [self._tamed(item, row, name, depth + 1) for item in value]
        message = f"{name or 'the sample'!r} holds a value of type {type(value).__name__}: convert it, or leave it out"
        self.problems.setdefault(row, Problem("wrong_type", message))
        return None

    @staticmethod
    def _tamed_name(key: Any) -> str:
        return str(key).encode(errors="replace").decode()

    def finish(self, tombstones: list[int]) -> PackedRows:
        self.buffer += PADDING
        return PackedRows(as_bytes(self.buffer), self.size, self.problems, tombstones)


def pack_rows(objects: Sequence[Any]) -> PackedRows:
    """Packs Python objects, one to a row."""
    packer = RowPacker()
    packer.extend(objects if isinstance(objects, list) else list(objects))
    return packer.finish(tombstones=[])
