"""JSON, with or without Schema Registry's framing.

It is decoded many messages to a call, and that must not blur their boundaries. So only values that
start with `{` and end with `}` are joined, with a line feed between them. `}\\n{` cannot occur inside
a JSON value (a string may hold no raw line feed, and anywhere else a comma is missing), so each
message yields one object or more. If there are as many objects as messages, each yielded just one.
"""

from contextlib import suppress
from itertools import chain
from typing import Any, ClassVar

import msgspec
import numpy as np

from streamnb.arrays.jit import Bytes, Ints, copy_bytes, kernel
from streamnb.arrays.slices import NULL, Slices
from streamnb.arrays.texts import constant
from streamnb.samples.formats.protocol import FRAME_BYTES, UNDECODABLE, JoinedMessages
from streamnb.samples.lenient_json import parse_json
from streamnb.samples.tokenizer.splitting import trimmed
from streamnb.settings import SampleSettings

USE_STRUCTS = True
"""Whether a new `JsonFormat` decodes through a `StructDecoder`. The samples are the same either way."""

_MAX_STRUCT_FIELDS = 1000
_NULL_LINE = constant("null")
_BAD_LINE = constant("!")
_ANY_JSON = msgspec.json.Decoder()


class JsonFormat:
    """Reads one JSON value from each message, singly or joined."""

    uses_registry: ClassVar[bool] = False

    def __init__(self, settings: SampleSettings) -> None:
        self._max_bytes = settings.max_bytes
        self._decode_lines = StructDecoder().decode_lines if USE_STRUCTS else _ANY_JSON.decode_lines

    @staticmethod
    def decode(value: memoryview) -> Any:
        is_framed = value and value[0] == 0
        found = parse_json(value[FRAME_BYTES:] if is_framed else value)
        is_encoded_twice = isinstance(found, str) and found.lstrip().startswith("{")
        return parse_json(found.encode()) if is_encoded_twice else found

    @staticmethod
    def encode(sample: Any) -> bytes:
        return msgspec.json.encode(sample)

    def join(self, values: Slices) -> JoinedMessages:
        """Copies the messages into one text, with a line for each."""
        room = int(values.lengths.sum()) + 6 * values.size  # A tombstone counts -1, and becomes "null\n".
        text = np.empty(room, np.uint8)
        line_starts = np.empty(values.size + 1, np.int64)
        _join_objects(values.data, values.starts, values.lengths, self._max_bytes, text, line_starts)

        def decode(rows: range) -> list[Any]:
            try:
                return self._decode_lines(text.data[line_starts[rows.start] : line_starts[rows.stop]])
            except UNDECODABLE:
                return []

        return decode


@kernel
def _join_objects(data: Bytes, starts: Ints, lengths: Ints, max_bytes: int, text: Bytes, line_starts: Ints) -> None:
    """Writes a line of `text` for each value: itself if it is in braces, null for a tombstone, or else no JSON.

    `starts` and `lengths` [rows] point into `data`. Fills `line_starts` [rows + 1].
    """
    to = 0
    for row in range(starts.size):
        start = starts[row]
        end = starts[row] + lengths[row]
        if start < end and data[start] == 0:
            start += FRAME_BYTES
        start, end = trimmed(data, start, end)
        line_starts[row] = to
        in_braces = start < end and data[start] == ord("{") and data[end - 1] == ord("}")
        if in_braces and lengths[row] <= max_bytes:
            to = copy_bytes(text, to, data, start, end - start)
        else:
            line = _NULL_LINE if lengths[row] == NULL else _BAD_LINE
            to = copy_bytes(text, to, line, 0, line.size)
        text[to] = ord("\n")
        to += 1
    line_starts[starts.size] = to


class StructDecoder:
    """Decodes JSON lines through a struct of the fields seen lately, which is faster than dicts."""

    def __init__(self) -> None:
        self._names: dict[str, None] = {}
        self._decoder: msgspec.json.Decoder[Any] | None = None
        self._misses = 0

    def decode_lines(self, lines: memoryview) -> list[Any]:
        """Gives structs if every line fits the current one, and otherwise dicts."""
        if self._decoder:
            with suppress(msgspec.ValidationError):
                return self._decoder.decode_lines(lines)
        rows = _ANY_JSON.decode_lines(lines)
        self._misses += 1
        # Making a struct is slow, so try ever more rarely while the fields keep changing.
        if self._misses.bit_count() == 1 or self._misses % 256 == 0:
            self._adapt([row for row in rows if isinstance(row, dict)])
        return rows

    def _adapt(self, rows: list[dict[str, Any]]) -> None:
        """Makes a struct that fits these rows, unless it would be much wider than the average row."""
        recent = dict.fromkeys(chain.from_iterable(rows))
        worthwhile = 8 + 2 * sum(map(len, rows)) / max(len(rows), 1)
        widened = self._names | recent
        self._names = widened if len(widened) <= worthwhile else recent
        self._decoder = None
        if len(self._names) <= min(worthwhile, _MAX_STRUCT_FIELDS):
            with suppress(ValueError):  # A struct cannot have a quote or a control character in a name.
                self._decoder = msgspec.json.Decoder(_struct_of(list(self._names)) | None)


def _struct_of(names: list[str]) -> Any:
    """A struct type that takes any of these fields, and no other."""
    renamed = {f"field{number}": name for number, name in enumerate(names)}
    fields: list[Any] = [(field, Any, msgspec.UNSET) for field in renamed]
    return msgspec.defstruct("Sample", fields, rename=renamed, forbid_unknown_fields=True, gc=False)
