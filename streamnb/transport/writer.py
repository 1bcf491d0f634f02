"""Writing whole batches, plainly or in transactions."""

import itertools
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from kafka import errors

from streamnb.errors import StreamnbError, Unavailable
from streamnb.transport.batches.packing import ANY_PARTITION, RECORD_OVERHEAD, RecordBatch, pack, partitions_of
from streamnb.transport.batches.scanning import HEADER_SIZE
from streamnb.transport.cluster import Cluster
from streamnb.transport.faults import Refused, connecting, is_lasting, translate, translated
from streamnb.transport.kafka_internals import BatchProducer
from streamnb.transport.options import client_options
from streamnb.transport.reader import Member
from streamnb.transport.records import Messages, Offsets

DEFAULT_LIMIT = 1_000_000
"""Just under Kafka's default for max.message.bytes, for a topic that does not tell its own."""

_BATCH_SIZE = 2**20
_TRANSACTION_SECONDS = 10
_LOST_SEQUENCE = (
    errors.RetriableError,
    errors.OutOfOrderSequenceNumberError,
    errors.UnknownProducerIdError,
    errors.InvalidProducerEpochError,
)


class Send(NamedTuple):
    """Messages for one topic. Without a `partition`, their keys choose."""

    topic: str
    messages: Messages
    partition: int | None = None


class _Destination(NamedTuple):
    """A topic's number of partitions and its max.message.bytes."""

    partitions: int
    limit: int


class _Delivery(Future[None]):
    """A future that is done when all of its batches are acknowledged, or one has failed."""

    def __init__(self, batches: int) -> None:
        super().__init__()
        self._left = batches
        self._settling = threading.Lock()
        if batches == 0:
            self.set_result(None)

    def settle(self, error: Exception | None) -> None:
        with self._settling:
            self._left -= 1
            if error and not self.done():
                self.set_exception(error)
            elif self._left == 0 and not self.done():
                self.set_result(None)


class Writer(AbstractContextManager["Writer"]):
    """An idempotent producer that any thread may use. It retries through outages for ever."""

    def __init__(self, cluster: Cluster, transactional_id: str | None = None) -> None:
        self._cluster = cluster
        self._closed = False
        self._destinations: dict[str, _Destination] = {}
        self._turns = itertools.count()
        with connecting(cluster.settings.bootstrap):
            self._producer = BatchProducer(client_options(cluster.settings), transactional_id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes at once, failing whatever is not yet acknowledged."""
        self._closed = True
        self._producer.abandon()

    def room(self, topic: str) -> int:
        """The most that one message may measure by `Messages.sizes`. Only a first call asks the cluster."""
        return self._destination(topic).limit - HEADER_SIZE - RECORD_OVERHEAD

    def send(self, topic: str, messages: Messages, partition: int | None = None) -> Future[None]:
        """Queues the messages, without bound: callers limit their memory by waiting for earlier sends."""
        return self.send_all([Send(topic, messages, partition)])

    def send_all(self, sends: Sequence[Send]) -> Future[None]:
        """Queues the messages, and returns a future that is done when all are acknowledged or any has failed."""
        batches = [(send.topic, batch) for send in sends for batch in self._batches(*send)]
        delivery = _Delivery(len(batches))
        if batches:
            with translated("write to Kafka"):
                for topic, batch in batches:
                    self._enqueue(topic, batch, delivery)
            self._producer.wake()
        return delivery

    def _destination(self, name: str) -> _Destination:
        if name not in self._destinations:
            topic = self._cluster.require(name, "its name in [topics]")
            limit = int(self._cluster.config(name).get("max.message.bytes", DEFAULT_LIMIT))
            self._destinations[name] = _Destination(topic.partitions, limit)
            self._producer.track(name)
        return self._destinations[name]

    def _batches(self, topic: str, messages: Messages, partition: int | None) -> list[RecordBatch]:
        if (largest := messages.sizes().max(initial=0)) > self.room(topic):
            raise Refused(f"{largest:,} bytes are too many for the topic {topic!r}: raise its max.message.bytes")
        destination = self._destination(topic)
        count, with_leader = self._producer.partitions(topic)
        count = count or destination.partitions
        if partition is None and messages.keys is not None:
            partitions = partitions_of(messages.keys, count)
        else:
            partitions = np.full(messages.size, ANY_PARTITION if partition is None else partition)
        batches = pack(messages, partitions, min(destination.limit, _BATCH_SIZE))
        return [self._placed(batch, with_leader or range(count)) for batch in batches]

    def _placed(self, batch: RecordBatch, choices: Sequence[int]) -> RecordBatch:
        """Gives a keyless batch the next partition in turn, since a partition has only one batch in flight."""
        if batch.partition != ANY_PARTITION:
            return batch
        return RecordBatch(choices[next(self._turns) % len(choices)], batch.size, batch.data)

    def _enqueue(self, topic: str, batch: RecordBatch, delivery: _Delivery, *, first: bool = False) -> None:
        self._producer.enqueue(topic, batch, partial(self._settle, topic, batch, delivery), first=first)

    def _settle(self, topic: str, batch: RecordBatch, delivery: _Delivery, error: Exception | None) -> None:
        if error is None:
            delivery.settle(None)
        elif self._may_resend(error):
            # Its partition sends nothing until this returns, so the batch keeps its place in the order.
            self._enqueue(topic, batch, delivery, first=True)
        else:
            delivery.settle(translate(error, f"write to the topic {topic!r}"))

    def _may_resend(self, error: Exception) -> bool:
        """Whether the client gave the batch up only because a broker lost its sequence. It then starts a new one."""
        return isinstance(error, _LOST_SEQUENCE) and not self._closed


class TransactionAborted(StreamnbError):
    """A transaction failed or its outcome is unknown. Its writer must be replaced."""


class TransactionalWriter(Writer):
    """A writer of transactions. Making one ends any that an earlier writer with the same id left open."""

    def __init__(self, cluster: Cluster, transactional_id: str) -> None:
        super().__init__(cluster, transactional_id)
        try:
            with translated(f"start transactions as {transactional_id!r}"):
                self._require_fencing()
                self._producer.public.init_transactions()
        except StreamnbError:
            self.close()
            raise

    def _require_fencing(self) -> None:
        if not self._producer.fences_by_generation():
            raise Refused(
                "this Kafka is older than 2.5, so a replica that has lost its partitions could still commit "
                'answers: upgrade it, or set kafka.delivery = "at-least-once"'
            )

    def transact(self, sends: Sequence[Send], member: Member, offsets: Offsets) -> None:
        """Writes messages to their topics and commits the member's offsets, all or none."""
        try:
            with translated("commit a transaction"):
                self._producer.public.begin_transaction()
                self.send_all(sends).result(_TRANSACTION_SECONDS)  # The client would commit a failed send.
                self._producer.commit_transaction(member.topic, offsets, member.identity, _TRANSACTION_SECONDS)
        except TimeoutError:
            raise TransactionAborted("the answers were not acknowledged in time") from None
        except (Refused, Unavailable) as error:
            if is_lasting(error):
                raise
            raise TransactionAborted(str(error)) from error

    def _may_resend(self, error: Exception) -> bool:
        return False
