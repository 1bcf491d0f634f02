"""Record batches, kept as the bytes that their producers sent."""

import struct
import time
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from crc32c import crc32c
from kafka import errors
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder

from streamnb.transport.batches.compression import Decompressor

HEADER: struct.Struct = DefaultRecordBatch.HEADER_STRUCT
APPEND_TIME = 0x08
TRANSACTIONAL = 0x10
CONTROL = 0x20
OBJECT_OVERHEAD = 500  # bytes: Python needs somewhat less to hold a StoredBatch
MAX_PLAIN_SIZE = 2**30


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class StoredBatch(NamedTuple):
    """A record batch: the header's fields in their order on the wire, then the records, perhaps compressed."""

    base_offset: int
    length: int
    leader_epoch: int
    magic: int
    crc: int
    attributes: int
    last_offset_delta: int
    first_timestamp: int
    max_timestamp: int
    producer_id: int
    producer_epoch: int
    base_sequence: int
    record_count: int
    body: bytes

    @classmethod
    def parse(cls, data: bytes) -> Self:
        return cls._make((*HEADER.unpack_from(data), bytes(data[HEADER.size :])))

    @property
    def next_offset(self) -> int:
        return self.base_offset + self.last_offset_delta + 1

    @property
    def size(self) -> int:
        return HEADER.size + len(self.body)

    @property
    def footprint(self) -> int:
        """What it counts for against retention.bytes, so that tiny batches cannot outgrow that in memory."""
        return self.size + OBJECT_OVERHEAD

    @property
    def is_transactional(self) -> bool:
        return bool(self.attributes & TRANSACTIONAL)

    @property
    def is_marker(self) -> bool:
        return bool(self.attributes & CONTROL)

    def encode(self) -> bytes:
        *header, body = self
        return HEADER.pack(*header) + body

    def records(self) -> list[Any]:
        return list(DefaultRecordBatch(self._decompressed().encode()))

    def _decompressed(self) -> Self:
        """Decompresses with streamnb's codecs, since kafka-python would need another package for each."""
        codec = self.attributes & DefaultRecordBatch.CODEC_MASK
        if not codec:
            return self
        body = Decompressor(MAX_PLAIN_SIZE).excerpt(codec, memoryview(self.body), bytes)
        if body is None:
            raise errors.CorruptRecordError("A batch cannot be decompressed.")
        return self._replace(attributes=self.attributes - codec, body=body)

    def sealed(self) -> Self:
        """Returns it with the length and the checksum that its contents call for."""
        return self._replace(
            length=self.size - DefaultRecordBatch.AFTER_LEN_OFFSET,
            crc=crc32c(self.encode()[DefaultRecordBatch.ATTRIBUTES_OFFSET :]),
        )

    def with_append_time(self) -> Self:
        return self._replace(attributes=self.attributes | APPEND_TIME, max_timestamp=now_ms()).sealed()

    def keeping(self, records: Sequence[Any]) -> Self:
        """Returns it with only these of its records. As in Kafka, it still spans all of its offsets."""
        builder = _builder()
        for record in records:
            delta = record.offset - self.base_offset
            builder.append(delta, record.timestamp, record.key, record.value, record.headers)
        rebuilt = self.parse(builder.build())
        return self._replace(
            attributes=self.attributes & ~DefaultRecordBatch.CODEC_MASK,
            first_timestamp=rebuilt.first_timestamp,
            record_count=rebuilt.record_count,
            body=rebuilt.body,
        ).sealed()


def checked_batch(data: bytes | None) -> StoredBatch:
    """Parses and checks the one batch that a producer may send to a partition in a request."""
    if data is None or len(data) < HEADER.size:
        raise errors.InvalidRecordError
    batch = StoredBatch.parse(data)
    has_every_offset = batch.record_count > 0 and batch.record_count == batch.last_offset_delta + 1
    if batch.magic != 2 or batch.is_marker or not has_every_offset:
        raise errors.InvalidRecordError
    if batch != batch.sealed():
        raise errors.CorruptRecordError
    return batch


def marker(producer_id: int, epoch: int, *, committed: bool) -> StoredBatch:
    """Builds the control batch that ends a transaction in one partition."""
    builder = _builder()
    key = struct.pack(">hh", 0, committed)  # version, type
    value = struct.pack(">hi", 0, 0)  # version, coordinator's epoch
    builder.append(0, now_ms(), key, value, [])
    batch = StoredBatch.parse(builder.build())
    return batch._replace(attributes=TRANSACTIONAL | CONTROL, producer_id=producer_id, producer_epoch=epoch).sealed()


def _builder() -> Any:
    return DefaultRecordBatchBuilder(
        magic=2,
        compression_type=0,
        is_transactional=False,
        producer_id=-1,
        producer_epoch=-1,
        base_sequence=-1,
        batch_size=2**31,
    )
