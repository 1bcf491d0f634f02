"""Message values to a tape.

JSON is decoded many messages to a call, and that must not blur their boundaries. So only values that
start with `{` and end with `}` are joined, with a line feed between them. `}\\n{` cannot occur inside
a JSON value (a string may hold no raw line feed, and anywhere else a comma is missing), so each
message yields one object or more. If there are as many objects as messages, each yielded just one.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from streamnb.arrays.jit import Bytes, Flags, Ints, copy_bytes, kernel
from streamnb.arrays.slices import NULL, Slices
from streamnb.samples.packed import TOO_DEEP, PackedRows, Problem, RowPacker
from streamnb.samples.tokenizer.splitting import trimmed
from streamnb.settings import SampleSettings

CHUNK = 64
"""Messages to a call: enough to hide its cost, few enough for their objects to stay in cache."""

CHUNK_BYTES = 2**17
"""Large messages are decoded fewer to a call, since their objects can take 30 times their size."""

PACKED_BYTES = 6 * 2**20
"""Avro leaves the names out of its messages, so nothing else bounds what they become."""

CONFLUENT_HEADER = 5
UNDECODABLE = (ValueError, msgspec.MsgspecError, RecursionError)

_NULL_LINE = np.frombuffer(b"null", np.uint8)
_ANY_JSON = msgspec.json.Decoder()
_MSGPACK_MAPS = {*range(0x80, 0x90), 0xDE, 0xDF}


class Decoder:
    """Never raises for bad data: a bad value is a problem of its row. Use one in each thread."""

    def __init__(self, settings: SampleSettings) -> None:
        self._format = settings.format
        self._max_bytes = settings.max_bytes
        self._decode_one = _single_decoder(settings)
        self._shape = Shape()

    def decode(self, values: Slices, max_bytes: float = math.inf) -> PackedRows:
        """A tape of all the values, or of the first so many once it has `max_bytes`."""
        writer = RowPacker()
        if self._format == "json":
            self._decode_joined(values, writer, max_bytes)
        else:
            self._decode_apart(values, writer, max_bytes)
        return writer.finish((values.lengths[: writer.size] == NULL).nonzero()[0].tolist())

    def parse(self, value: bytes) -> Any:
        """One message as Python objects. Raises ValueError if it cannot be decoded."""
        found = self._one(memoryview(value))
        if type(found) is Problem:
            raise ValueError(found.message)
        return found

    def _decode_apart(self, values: Slices, writer: RowPacker, max_bytes: float) -> None:
        for chunk in _chunks(values, CHUNK_BYTES // 8):
            if len(writer.buffer) < max_bytes:
                writer.extend(self._each(values, chunk, writer))

    def _decode_joined(self, values: Slices, writer: RowPacker, max_bytes: float) -> None:
        text = np.empty(int(values.lengths.sum()) + 6 * values.size, np.uint8)
        starts = np.empty(values.size + 1, np.int64)
        left_out = np.empty(values.size, np.bool_)
        _join_objects(*values, self._max_bytes, text, starts, left_out)
        for chunk in _chunks(values, CHUNK_BYTES):
            if len(writer.buffer) < max_bytes:
                rows = self._shape.decode(text.data[starts[chunk.start] : starts[chunk.stop]])
                writer.extend(rows if len(rows) == len(chunk) else self._each(values, chunk, writer))
        for row in left_out[: writer.size].nonzero()[0].tolist():
            self._each(values, range(row, row + 1), writer)  # Only to learn what is wrong with it.

    def _each(self, values: Slices, rows: range, writer: RowPacker) -> list[Any]:
        data = values.data.data
        span = slice(rows.start, rows.stop)
        objects = []
        for row, start, size in zip(rows, values.starts[span].tolist(), values.lengths[span].tolist(), strict=True):
            found = None if size == NULL else self._one(data[start : start + size])
            if type(found) is Problem:
                writer.problems[row] = found
                found = None
            objects.append(found)
        return objects

    def _one(self, value: memoryview) -> Any:
        if len(value) > self._max_bytes:
            return Problem("too_large", f"the message has {len(value):,} bytes: shorten it, or raise samples.max_size")
        try:
            return self._decode_one(value)
        except RecursionError:
            return TOO_DEEP
        except (*UNDECODABLE, TypeError) as error:
            return Problem("malformed", _why_malformed(self._format, value, error))


def _chunks(values: Slices, max_bytes: int) -> Iterator[range]:
    """Runs of up to CHUNK rows. A run that would pass `max_bytes` goes in shorter ones."""
    firsts = range(0, values.size, CHUNK)
    sizes = np.add.reduceat(values.lengths, firsts).tolist() if values.size > 1 else [0] * values.size
    for first, size in zip(firsts, sizes, strict=True):
        stop = min(first + CHUNK, values.size)
        step = CHUNK if size <= max_bytes else max(max_bytes // int(values.lengths[first:stop].max()), 1)
        for start in range(first, stop, step):
            yield range(start, min(start + step, stop))


def _single_decoder(settings: SampleSettings) -> Callable[[memoryview], Any]:
    if settings.format == "avro":
        from streamnb.samples.formats.schema_registry import avro_reader

        return partial(_decode_avro, avro_reader(settings))
    if settings.format == "msgpack":
        return msgspec.msgpack.Decoder().decode
    return lambda value: _ANY_JSON.decode(value[CONFLUENT_HEADER:] if value and value[0] == 0 else value)


def _decode_avro(read: Callable[[bytes], Any], value: memoryview) -> Any:
    """The sender's schema has no place for a late label, so a topic also holds those as msgpack or as JSON."""
    if value and value[0] in _MSGPACK_MAPS:
        return msgspec.msgpack.decode(value)
    return _ANY_JSON.decode(value) if value and value[0] == ord("{") else read(bytes(value))


def _why_malformed(format: str, value: memoryview, error: Exception) -> str:
    if not value:
        return "the message is empty: send one object in each message"
    if format != "avro" and value[0] == 0:
        return (
            f"the message has Schema Registry's framing, and is not {format}: "
            'for Avro, set samples.format = "avro" and samples.registry'
        )
    if isinstance(error, UnicodeError):
        return "the message is not UTF-8: send it in that encoding"
    return f"the message is not one {format} object ({error}): mend the sender, or check samples.format"


class Shape:
    """Decodes JSON lines through a struct of the fields seen lately, which is faster than dicts."""

    def __init__(self) -> None:
        self._names: dict[str, None] = {}
        self._decoder: msgspec.json.Decoder[Any] | None = None
        self._misses = 0

    def decode(self, lines: memoryview) -> list[Any]:
        """No rows if any line is malformed."""
        try:
            if self._decoder:
                with suppress(msgspec.ValidationError):
                    return self._decoder.decode_lines(lines)
            rows = _ANY_JSON.decode_lines(lines)
        except UNDECODABLE:
            return []
        self._misses += 1
        # Making a struct is slow, so try ever more rarely while the fields keep changing.
        if self._misses.bit_count() == 1 or self._misses % 256 == 0:
            self._adapt([row for row in rows if isinstance(row, dict)])
        return rows

    def _adapt(self, rows: list[dict[str, Any]]) -> None:
        recent = dict.fromkeys(chain.from_iterable(rows))
        worthwhile = 8 + 2 * sum(map(len, rows)) / max(len(rows), 1)
        self._names = self._names | recent if len(self._names | recent) <= worthwhile else recent
        self._decoder = None
        if len(self._names) <= min(worthwhile, 1000):
            with suppress(ValueError):  # A struct cannot have a quote or a control character in a name.
                self._decoder = msgspec.json.Decoder(_struct_of(list(self._names)) | None)


def _struct_of(names: list[str]) -> Any:
    renamed = {f"field{number}": name for number, name in enumerate(names)}
    fields: list[Any] = [(field, Any, msgspec.UNSET) for field in renamed]
    return msgspec.defstruct("Sample", fields, rename=renamed, forbid_unknown_fields=True, gc=False)


@kernel
def _join_objects(
    data: Bytes, starts: Ints, lengths: Ints, max_bytes: int, text: Bytes, line_starts: Ints, left_out: Flags
) -> None:
    """Writes a line of `text` for each value: the value if it is in braces, or else null."""
    to = 0
    for row in range(starts.size):
        start = starts[row]
        end = starts[row] + lengths[row]
        if start < end and data[start] == 0:
            start += CONFLUENT_HEADER
        start, end = trimmed(data, start, end)
        line_starts[row] = to
        in_braces = start < end and data[start] == ord("{") and data[end - 1] == ord("}")
        left_out[row] = not in_braces or lengths[row] > max_bytes
        to = copy_bytes(text, to, _NULL_LINE, 0, 4) if left_out[row] else copy_bytes(text, to, data, start, end - start)
        text[to] = ord("\n")
        to += 1
    line_starts[starts.size] = to
