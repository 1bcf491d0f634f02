"""What a partition remembers of an idempotent producer, so that a retry is written once."""

from collections import deque
from dataclasses import dataclass, field

from kafka import errors

from streamnb.testing.broker.batches import StoredBatch, now_ms

REMEMBERED_BATCHES = 5


@dataclass
class ProducerState:
    """One producer's epoch, next sequence number and latest batches in one partition."""

    epoch: int
    next_sequence: int
    recent: deque[StoredBatch] = field(default_factory=lambda: deque(maxlen=REMEMBERED_BATCHES))
    written_ms: int = field(default_factory=now_ms)

    def original_of(self, batch: StoredBatch) -> StoredBatch | None:
        """Returns the batch that this one repeats, if any. Raises unless it is a repeat or the next in line."""
        if batch.producer_epoch < self.epoch:
            raise errors.InvalidProducerEpochError
        for earlier in self.recent:
            if _identity(earlier) == _identity(batch):
                return earlier
        expected = self.next_sequence if batch.producer_epoch == self.epoch else 0
        if batch.base_sequence != expected:
            raise errors.OutOfOrderSequenceNumberError
        return None

    def remember(self, batch: StoredBatch) -> None:
        self.epoch = batch.producer_epoch
        self.next_sequence = (batch.base_sequence + batch.record_count) % 2**31
        self.recent.append(batch._replace(body=b""))
        self.written_ms = now_ms()


def _identity(batch: StoredBatch) -> tuple[int, int, int]:
    return batch.producer_epoch, batch.base_sequence, batch.record_count
