"""Kafka's four codecs, decompressing into a buffer that bounds what a batch may become."""

import mmap
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import cramjam
import numpy as np
import zstandard

Result = TypeVar("Result")

USUAL_SIZE = 4 * 2**20
"""Room for this much is kept. A larger batch gets memory of its own, for a moment."""

_XERIAL_MAGIC = b"\x82SNAPPY\x00"
_XERIAL_HEADER = 16

_one_large_batch = threading.Lock()


class Decompressor:
    """Decompresses batches of up to `limit` bytes. Use one in each thread."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._room = np.empty(min(limit, USUAL_SIZE) + 1, np.uint8).data
        self._zstd = zstandard.ZstdDecompressor()
        self._codecs: dict[int, Callable[[Any, Any], int]] = {
            1: cramjam.gzip.decompress_into,
            2: _snappy_into,
            3: cramjam.lz4.decompress_into,
            4: self._zstd_into,
        }

    def decompress(self, codec: int, payload: memoryview) -> memoryview | None:
        """Returns the plain bytes, good until the next call, or None if damaged or past the usual size."""
        return self._into(self._room, codec, payload)

    def excerpt(self, codec: int, payload: memoryview, cut: Callable[[memoryview], Result]) -> Result | None:
        """Returns what `cut` copies out of the plain bytes, or None if they are damaged or past the limit."""
        with _one_large_batch:
            # Mapped, so that only the pages in use take memory, and all of them go back afterwards.
            plain = self._into(memoryview(mmap.mmap(-1, self._limit + 1)), codec, payload)
            return None if plain is None else cut(plain)

    def _into(self, room: memoryview, codec: int, payload: memoryview) -> memoryview | None:
        try:
            size = self._codecs[codec](payload, room)
        except (KeyError, cramjam.DecompressionError, zstandard.ZstdError):
            return None
        return room[:size] if size < len(room) else None

    def _zstd_into(self, payload: memoryview, room: memoryview) -> int:
        return self._zstd.stream_reader(payload, read_across_frames=True).readinto(room)


def _snappy_into(payload: memoryview, room: memoryview) -> int:
    """Decompresses a series of blocks, as Java's clients send, or one bare block, as librdkafka does."""
    if payload[: len(_XERIAL_MAGIC)] != _XERIAL_MAGIC:
        return int(cramjam.snappy.decompress_raw_into(payload, room))
    at = _XERIAL_HEADER
    size = 0
    while at < len(payload):
        start = at + 4
        at = start + int.from_bytes(payload[at:start])
        size += cramjam.snappy.decompress_raw_into(payload[start:at], room[size:])
    return size
