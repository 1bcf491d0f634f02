"""One partition: its batches, and which of them a transaction hides."""

import asyncio
from bisect import bisect_right
from collections.abc import Iterator
from operator import attrgetter
from typing import Any, NamedTuple

from kafka import errors

from streamnb.testing.broker.batches import StoredBatch, marker
from streamnb.testing.broker.producers import ProducerState


class AbortedRange(NamedTuple):
    """The offsets among which one producer's batches were aborted."""

    producer_id: int
    first_offset: int
    marker_offset: int


class Log:
    """A partition's batches, from offset `start` up to `end`. `readers` are the fetches that wait for more."""

    def __init__(self) -> None:
        self.start = 0
        self.end = 0
        self.size = 0
        self._epoch_starts = [0]  # Each truncation stands for the election of a new leader.
        self.readers: set[asyncio.Event] = set()
        self._batches: list[StoredBatch] = []
        self._producers: dict[int, ProducerState] = {}
        self._open: dict[int, int] = {}  # producer id -> its open transaction's first offset
        self._aborted: list[AbortedRange] = []

    @property
    def stable_end(self) -> int:
        """Kafka's last stable offset: where the earliest open transaction begins."""
        return max(self.start, min(self._open.values(), default=self.end))

    @property
    def epoch(self) -> int:
        return len(self._epoch_starts) - 1

    def end_of_epoch(self, epoch: int) -> int:
        """Returns where the records of that leader and the earlier ones end."""
        return min(self._epoch_starts[epoch + 1 :], default=self.end)

    def visible_end(self, *, committed: bool) -> int:
        return self.stable_end if committed else self.end

    def append(self, batch: StoredBatch) -> StoredBatch:
        """Stores a batch and returns it with its offset. A retry stores nothing, and returns its original."""
        if batch.producer_id < 0:
            return self._store(batch)
        first_seen = ProducerState(batch.producer_epoch, batch.base_sequence)
        producer = self._producers.setdefault(batch.producer_id, first_seen)
        if original := producer.original_of(batch):
            return original
        if batch.is_transactional:
            self._open.setdefault(batch.producer_id, self.end)
        stored = self._store(batch)
        producer.remember(stored)
        return stored

    def end_transaction(self, producer_id: int, epoch: int, *, committed: bool) -> None:
        first_offset = self._open.pop(producer_id, None)
        if first_offset is not None and not committed:
            self._aborted.append(AbortedRange(producer_id, first_offset, self.end))
        self._store(marker(producer_id, epoch, committed=committed))

    def read(self, offset: int, limit: int, *, committed: bool, at_least_one: bool) -> bytes:
        """Returns up to `limit` bytes from the batch that holds `offset`. As in Kafka, the last may be cut off."""
        if not self.start <= offset <= self.end:
            raise errors.OffsetOutOfRangeError
        data = bytearray()
        for batch in self._between(offset, self.visible_end(committed=committed)):
            if not data and batch.size > limit:
                return batch.encode() if at_least_one else b""
            data += batch.encode()
            if len(data) >= limit:
                break
        return bytes(data[:limit])

    def aborted_from(self, offset: int) -> list[AbortedRange]:
        return [aborted for aborted in self._aborted if aborted.marker_offset >= offset]

    def records(self) -> list[Any]:
        """Returns what a `read_committed` consumer would get."""
        return [record for batch in self._stable_batches() for record in self._readable(batch)]

    def first_since(self, timestamp: int, *, committed: bool) -> Any | None:
        """Finds the first record whose timestamp is at least this."""
        batches = self._between(self.start, self.visible_end(committed=committed))
        records = (r for batch in batches if batch.max_timestamp >= timestamp for r in batch.records())
        return next((r for r in records if r.timestamp >= timestamp and r.offset >= self.start), None)

    def trim(self, before: int) -> None:
        if not 0 <= before <= self.end:
            raise errors.OffsetOutOfRangeError(f"Choose an offset from 0 to {self.end}.")
        self.start = max(self.start, before)
        self._aborted = self.aborted_from(self.start)
        self._set_batches(self._batches[self._index_of(self.start) :])

    def trim_to_size(self, size: int) -> None:
        """Trims the oldest batches. The newest stays whatever its size, like Kafka's active segment."""
        excess = self.size - size
        before = self.start
        for batch in self._batches[:-1]:
            if excess <= 0:
                break
            excess -= batch.footprint
            before = batch.next_offset
        self.trim(before)

    def trim_to_time(self, timestamp: int) -> None:
        recent = (batch.base_offset for batch in self._batches if batch.max_timestamp >= timestamp)
        self.trim(next(recent, self.end))

    def truncate(self, end: int) -> None:
        """Loses every batch that reaches past `end`, as an unclean leader election does."""
        self._set_batches(self._batches[: self._index_of(end)])
        self.end = self._batches[-1].next_offset if self._batches else self.start
        self._aborted = [aborted for aborted in self._aborted if aborted.marker_offset < self.end]
        self._producers.clear()
        self._epoch_starts.append(self.end)

    def compact(self, *, tombstones_before: int) -> None:
        """Keeps each key's last record, unless that is a tombstone older than the given time."""
        latest = {record.key: record for record in self.records()}.values()
        kept = {r.offset for r in latest if r.value is not None or r.timestamp >= tombstones_before}
        cleaned = [_keeping(batch, kept) for batch in self._stable_batches()]
        batches = cleaned + self._batches[len(cleaned) :]
        # The last batch stays even when empty, so that a consumer reaches the end of the log.
        self._set_batches([batch for batch in batches if batch.record_count or batch is batches[-1]])

    def forget_producers(self, idle_since: int) -> None:
        self._producers = {id: state for id, state in self._producers.items() if state.written_ms >= idle_since}

    def wake_readers(self) -> None:
        for reader in self.readers:
            reader.set()

    def _store(self, batch: StoredBatch) -> StoredBatch:
        stored = batch._replace(base_offset=self.end, leader_epoch=self.epoch)
        self._batches.append(stored)
        self.end = stored.next_offset
        self.size += stored.footprint
        self.wake_readers()
        return stored

    def _set_batches(self, batches: list[StoredBatch]) -> None:
        self._batches = batches
        self.size = sum(batch.footprint for batch in batches)

    def _index_of(self, offset: int) -> int:
        """Finds the batch that holds the offset, or else the first one after it."""
        return bisect_right(self._batches, offset, key=attrgetter("next_offset"))

    def _between(self, start: int, end: int) -> Iterator[StoredBatch]:
        return (self._batches[index] for index in range(self._index_of(start), self._index_of(end)))

    def _stable_batches(self) -> Iterator[StoredBatch]:
        return self._between(self.start, self.stable_end)

    def _readable(self, batch: StoredBatch) -> list[Any]:
        hidden = batch.is_marker or any(
            aborted.producer_id == batch.producer_id
            and aborted.first_offset <= batch.base_offset < aborted.marker_offset
            for aborted in self._aborted
        )
        return [] if hidden else [record for record in batch.records() if record.offset >= self.start]


def _keeping(batch: StoredBatch, offsets: set[int]) -> StoredBatch:
    if batch.is_marker:
        return batch
    return batch.keeping([record for record in batch.records() if record.offset in offsets])
