"""Decodes message values, in any of the `formats`, into packed rows."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from streamnb.arrays.slices import NULL, Slices
from streamnb.samples.attaching import attach
from streamnb.samples.faults import NOT_AN_OBJECT, ROW_PROBLEMS
from streamnb.samples.formats import FORMATS
from streamnb.samples.formats.protocol import UNDECODABLE, Joinable
from streamnb.samples.lenient_json import scalar_at
from streamnb.samples.packed import NESTED_TOO_DEEPLY, PackedRows, Problem, RowPacker
from streamnb.samples.paths import path_of
from streamnb.settings import SampleSettings

CHUNK_ROWS = 64
"""Messages to a call: enough to hide its cost, few enough for their objects to stay in cache."""

CHUNK_BYTES = 2**17
"""Large messages are decoded fewer to a call, since their objects can take 30 times their size."""

PACKED_BYTES = 6 * 2**20
"""How much a worker packs at a time. Avro and Protobuf leave the names out, so nothing else bounds their growth."""


class Decoder:
    """Decodes batches of messages. A bad value is a problem of its row, and never raises. Use one in each thread."""

    def __init__(self, settings: SampleSettings) -> None:
        self._format_name = settings.format
        self._format = FORMATS[settings.format](settings)
        self._join = self._format.join if isinstance(self._format, Joinable) else None
        self._max_message_bytes = settings.max_bytes
        self._id_path = path_of(settings.id, settings.root)

    def decode(
        self, values: Slices, max_bytes: float = math.inf, parts: Mapping[str, Slices] | None = None
    ) -> PackedRows:
        """Packs all the values, or only the first so many once they take `max_bytes`, with their records' `parts`.

        A chunk is decoded in one call if the format can, and one by one if it cannot or holds an odd message.
        """
        packer = RowPacker()
        decode_joined = self._join(values) if self._join else None
        for chunk in _chunks(values, CHUNK_BYTES if self._join else CHUNK_BYTES // 8):  # Binary formats are denser.
            if len(packer.buffer) >= max_bytes:
                break
            objects = decode_joined(chunk) if decode_joined else []
            if len(objects) != len(chunk):
                objects = self._decode_each(values, chunk, packer.problems)
            packer.extend(objects)
        is_tombstone = values.lengths[: packer.size] == NULL
        packed = packer.finish(is_tombstone.nonzero()[0].tolist())
        attach(packed, parts or {})
        return packed

    def parse(self, value: bytes) -> Any:
        """One message as Python objects. Raises ValueError if it cannot be decoded."""
        found = self._decode_one(memoryview(value))
        if type(found) is Problem:
            raise ValueError(found.message)
        return found

    def _decode_each(self, values: Slices, rows: range, problems: dict[int, Problem]) -> list[Any]:
        """Decodes the rows one by one. A tombstone gives None. A bad row gives only its id, and joins `problems`."""
        data = values.data.data
        starts = values.starts[rows.start : rows.stop].tolist()
        lengths = values.lengths[rows.start : rows.stop].tolist()
        objects = []
        for row, start, length in zip(rows, starts, lengths, strict=True):
            found = None if length == NULL else self._decode_one(data[start : start + length])
            if type(found) is Problem:
                problems[row] = found
                id = scalar_at(data[start : start + length], self._id_path)
                found = None if id is None else {self._id_path: id}
            objects.append(found)
        return objects

    def _decode_one(self, value: memoryview) -> Any:
        """A message as a dict, or else its Problem."""
        if len(value) > self._max_message_bytes:
            return Problem("too_large", f"the message has {len(value):,} bytes: shorten it, or raise samples.max_size")
        try:
            found = self._format.decode(value)
        except RecursionError:
            return NESTED_TOO_DEEPLY
        except (*UNDECODABLE, TypeError) as error:
            return Problem("malformed", self._why_malformed(value, error))
        return found if type(found) is dict else ROW_PROBLEMS[NOT_AN_OBJECT]

    def _why_malformed(self, value: memoryview, error: Exception) -> str:
        if not value:
            return "the message is empty: send one object in each message"
        if value[0] == 0 and not self._format.uses_registry:
            return (
                f"the message has Schema Registry's framing, and is not {self._format_name}: "
                'set samples.format = "avro" or "protobuf", and samples.registry'
            )
        if isinstance(error, UnicodeError):
            return "the message is not UTF-8: send it in that encoding"
        return f"the message is not one {self._format_name} object ({error}): mend the sender, or check samples.format"


def _chunks(values: Slices, max_bytes: int) -> Iterator[range]:
    """Runs of up to CHUNK_ROWS rows. A run that would pass `max_bytes` goes in shorter ones."""
    firsts = range(0, values.size, CHUNK_ROWS)
    sizes = np.add.reduceat(values.lengths, firsts).tolist() if values.size > 1 else [0] * values.size
    for first, size in zip(firsts, sizes, strict=True):
        stop = min(first + CHUNK_ROWS, values.size)
        step = CHUNK_ROWS
        if size > max_bytes:
            longest = int(values.lengths[first:stop].max())
            step = max(max_bytes // longest, 1)
        for start in range(first, stop, step):
            yield range(start, min(start + step, stop))
