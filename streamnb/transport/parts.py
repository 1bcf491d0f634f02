"""Kafka's records as samples see them: a value, with the key and headers that the settings name."""

from collections.abc import Sequence
from typing import Any

import msgspec

from streamnb.arrays.slices import Slices
from streamnb.samples.decoding import PACKED_BYTES, Decoder
from streamnb.samples.packed import PackedRows
from streamnb.samples.paths import HEADERS, RECORD_KEY, record_parts
from streamnb.settings import Settings
from streamnb.transport.batches.headers import header_values
from streamnb.transport.records import Messages, Records


class RecordDecoder:
    """Packs records. Use one in each thread."""

    def __init__(self, settings: Settings) -> None:
        self._values = Decoder(settings.samples)
        self._names = record_parts(settings.samples, settings.predictions.echo)

    def decode(self, records: Records | Messages) -> PackedRows:
        """Packs the first so many records, which are all of them unless they grow past PACKED_BYTES."""
        parts = {name: _part(records, name) for name in self._names}
        return self._values.decode(records.values, PACKED_BYTES, parts)


def _part(records: Records | Messages, name: str) -> Slices:
    _, keys, headers = Messages(records.values, records.keys, records.headers).parts()
    return keys if name == RECORD_KEY else header_values(headers, name.removeprefix(HEADERS))


def part_bytes(value: Any) -> bytes | None:
    """A value as a key or a header holds it."""
    if value is None or isinstance(value, bytes):
        return value
    return value.encode() if isinstance(value, str) else msgspec.json.encode(value)


def take_parts(sample: dict[str, Any], names: Sequence[str]) -> tuple[bytes | None, list[tuple[str, bytes | None]]]:
    """Takes these members out of a sample, and returns the key and headers that they stand for."""
    if isinstance(sample.get(HEADERS[:-1]), dict) and any(name != RECORD_KEY for name in names):
        sample |= {HEADERS + name: value for name, value in sample.pop(HEADERS[:-1]).items()}
    parts = {name: part_bytes(sample.pop(name)) for name in names if name in sample}
    key = parts.pop(RECORD_KEY, None)
    return key, [(name.removeprefix(HEADERS), value) for name, value in parts.items()]
