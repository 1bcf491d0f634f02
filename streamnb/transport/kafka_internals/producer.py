"""A producer that takes finished batches."""

import time
from collections.abc import Callable
from typing import Any

from kafka import KafkaProducer, errors
from kafka.net.selector import NetworkSelector
from kafka.producer.future import FutureRecordMetadata
from kafka.producer.producer_batch import ProducerBatch
from kafka.protocol.producer import TxnOffsetCommitRequest
from kafka.structs import TopicPartition

from streamnb.transport.batches.packing import RecordBatch
from streamnb.transport.kafka_internals.connections import open_client
from streamnb.transport.kafka_internals.topic_ids import commits
from streamnb.transport.records import Offsets, Topic


class BatchProducer:
    """Queues finished batches with kafka-python's sender, which numbers, sends and retries them."""

    def __init__(self, options: dict[str, Any], transactional_id: str | None) -> None:
        if transactional_id:
            # A transaction that follows another at once is told to retry, and waits this long.
            options = {"retry_backoff_ms": 10, "transactional_id": transactional_id} | options
        self.public = open_client(KafkaProducer, NetworkSelector, options)
        self._accumulator = self.public._accumulator
        self._transactions = self.public._transaction_manager
        self.public._sender._can_split = lambda *_: False

    def track(self, topic: str) -> None:
        """Keeps the topic's metadata fresh from now on."""
        self.public._sender.add_topic(topic)

    def partitions(self, topic: str) -> tuple[int, list[int]]:
        """How many partitions the topic has, and those that have a leader, as far as is known."""
        metadata = self.public._metadata
        count = len(metadata.partitions_for_topic(topic) or ())
        return count, sorted(metadata.available_partitions_for_topic(topic) or ())

    def fences_by_generation(self) -> bool:
        """Whether the broker refuses the transaction of a member that has left its group, as from Kafka 2.5."""
        versions = self.public._sender._client._manager.broker_version_data
        return bool(versions.api_version(TxnOffsetCommitRequest) >= 3)

    def enqueue(self, topic: str, batch: RecordBatch, done: Callable[[Exception | None], None], *, first: bool) -> None:
        """Queues a batch, with `first` before those that wait for its partition. `done` gets its error or None."""
        place = TopicPartition(topic, batch.partition)
        if self._transactions.is_transactional():
            self._transactions.maybe_add_partition_to_transaction(place)
        queued = ProducerBatch(place, _FinishedRecords(batch))
        # The batch's own future succeeds even when the send fails.
        outcome = FutureRecordMetadata(queued.produce_future, 0, None, None, -1, -1, -1)
        outcome.add_callback(lambda _: done(None)).add_errback(done)
        with self._accumulator._tp_lock(place):
            self._accumulator._incomplete.add(queued)
            waiting = self._accumulator._batches[place]
            waiting.insert(0 if first else len(waiting), queued)

    def wake(self) -> None:
        self.public._sender.wakeup()

    def commit_transaction(self, topic: Topic, offsets: Offsets, member: Any, seconds: float) -> None:
        """Adds the offsets to the transaction and commits it. The public calls can wait for ever."""
        added = self._transactions.send_offsets_to_transaction(commits(topic, offsets), member)
        self._await(added, seconds)
        self._await(self._transactions.begin_commit(), seconds)

    def _await(self, result: Any, seconds: float) -> None:
        self.wake()
        if not result.wait(timeout_ms=1000 * seconds):
            raise errors.KafkaTimeoutError("the transaction coordinator did not answer")

    def abandon(self) -> None:
        """Closes at once, failing what is unsent. The public call raises instead if anything is."""
        self.public._closed = True
        self.public._unregister_cleanup()
        self.public._sender.force_close()


class _FinishedRecords:
    """Stands in for kafka-python's `MemoryRecordsBuilder`."""

    def __init__(self, batch: RecordBatch) -> None:
        self._batch = batch
        self._timestamp = time.time_ns() // 10**6
        self.producer_id = -1
        self.producer_epoch = -1
        self.base_sequence = -1

    def set_producer_state(self, producer_id: int, epoch: int, sequence: int, transactional: bool) -> None:
        self.producer_id = producer_id
        self.producer_epoch = epoch
        self.base_sequence = sequence
        self._batch.seal(self._timestamp, producer_id, epoch, sequence, transactional)

    def close(self) -> None:
        """Does nothing, since the batch was sealed when it got its sequence number."""

    def buffer(self) -> memoryview:
        return self._batch.data

    def size_in_bytes(self) -> int:
        return len(self._batch.data)

    def next_offset(self) -> int:
        return self._batch.size

    def is_full(self) -> bool:
        return True
