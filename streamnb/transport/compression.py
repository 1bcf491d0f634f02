"""Kafka's four codecs, decompressing into a buffer that bounds what a batch may become."""

from collections.abc import Callable
from typing import Any

import cramjam
import numpy as np
import zstandard

_XERIAL_MAGIC = b"\x82SNAPPY\x00"
_XERIAL_HEADER = 16


class Decompressor:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._room = np.empty(limit + 1, np.uint8).data  # Only the pages in use take memory.
        self._zstd = zstandard.ZstdDecompressor()
        self._codecs: dict[int, Callable[[Any, Any], int]] = {
            1: cramjam.gzip.decompress_into,
            2: _snappy_into,
            3: cramjam.lz4.decompress_into,
            4: self._zstd_into,
        }

    def decompress(self, codec: int, payload: memoryview) -> memoryview | None:
        """The bytes, good until the next call, or None if they are damaged or pass the limit."""
        try:
            size = self._codecs[codec](payload, self._room)
        except (KeyError, cramjam.DecompressionError, zstandard.ZstdError):
            return None
        return self._room[:size] if size <= self.limit else None

    def _zstd_into(self, payload: memoryview, room: memoryview) -> int:
        return self._zstd.stream_reader(payload, read_across_frames=True).readinto(room)


def _snappy_into(payload: memoryview, room: memoryview) -> int:
    """Java's clients send a series of blocks, and librdkafka one bare block."""
    if payload[: len(_XERIAL_MAGIC)] != _XERIAL_MAGIC:
        return int(cramjam.snappy.decompress_raw_into(payload, room))
    at, size = _XERIAL_HEADER, 0
    while at < len(payload):
        start = at + 4
        at = start + int.from_bytes(payload[at:start])
        size += cramjam.snappy.decompress_raw_into(payload[start:at], room[size:])
    return size
