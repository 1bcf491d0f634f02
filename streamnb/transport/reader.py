"""Reading a topic a whole poll at a time, alone or as a member of a group."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Self

from kafka import errors
from kafka.structs import TopicPartition

from streamnb.errors import Unavailable
from streamnb.settings.service import KafkaSettings
from streamnb.topic_ids import may_be_same_topic
from streamnb.transport.batches.compression import Decompressor
from streamnb.transport.batches.unpacking import DamagedBatch, Fetch, Fetched, Unpacking
from streamnb.transport.faults import LogChanged, OutOfRange, connecting, translate, translated
from streamnb.transport.kafka_internals import BatchConsumer
from streamnb.transport.options import client_options
from streamnb.transport.records import Offsets, Records, Topic

_SILENCE_SECONDS = 30
_CALL_SECONDS = 3


class TopicReader(AbstractContextManager["TopicReader"]):
    """Reads committed records from given offsets. One thread at a time may use it, and any may wake it."""

    def __init__(self, settings: KafkaSettings, topic: Topic, offsets: Offsets, group: str | None = None) -> None:
        self.topic = topic
        self.positions = Offsets()
        self.behind = False
        """Whether the last records that it gave had more waiting after them."""
        self._decompressor = Decompressor(settings.max_batch_bytes)
        self._nothing_left = Unpacking([], self._decompressor)
        self._unpacking = self._nothing_left
        self.nothing = self._unpacking.take()
        """What an empty poll gives."""
        with connecting(settings.bootstrap):
            self._consumer = BatchConsumer(client_options(settings), topic, group)
        if offsets:
            self.assign(offsets)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._consumer.public.close(autocommit=False, timeout_ms=1000 * _CALL_SECONDS)

    def assign(self, offsets: Offsets) -> None:
        """Reads just these partitions, from these offsets."""
        self._consumer.public.assign([TopicPartition(self.topic.name, partition) for partition in offsets])
        self.positions = {}
        self.seek(offsets)

    def seek(self, offsets: Offsets) -> None:
        self._unpacking = self._nothing_left
        for partition, offset in offsets.items():
            self._consumer.public.seek(TopicPartition(self.topic.name, partition), offset)
        self.positions = self.positions | offsets

    def trust_positions(self) -> None:
        """Declares the positions right as of now. A poll then raises `OutOfRange` if the log loses one."""
        self._consumer.trust_positions()

    def partition_count(self) -> int:
        """How many partitions the topic had a few seconds ago, or 0 while that is unknown."""
        return self._consumer.partition_count()

    def poll(self, timeout: float = 0.25, *, read_ahead: bool = True) -> Fetched:
        """Returns whatever arrives first, without waiting for more.

        With `read_ahead`, it asks for the next fetch at once if more records are known to wait.
        """
        fetches = self._fetches(time.monotonic() + timeout) if self._unpacking.is_over else []
        if not fetches and self._unpacking.is_over:
            return self.nothing
        if not may_be_same_topic(self._consumer.topic_id(), self.topic.id):
            raise LogChanged(f"the topic {self.topic.name!r} was deleted and made again")
        fetched = self._unpack(fetches)
        self.positions = self.positions | fetched.next_offsets
        self.behind = self._consumer.advance(fetched.next_offsets, fetched.epochs) or not self._unpacking.is_over
        if self.behind and read_ahead and self._unpacking.is_over:
            self._consumer.request_fetches()  # The broker can be sending while the caller works.
        return fetched

    def read_to(self, ends: Offsets) -> Iterator[Records]:
        """Polls until each partition has reached its end. The last records may lie past it."""
        deadline = time.monotonic() + _SILENCE_SECONDS
        while any(offset < ends.get(partition, 0) for partition, offset in self.positions.items()):
            fetched = self.poll()
            if fetched.next_offsets:
                yield fetched.records
                deadline = time.monotonic() + _SILENCE_SECONDS
            elif time.monotonic() > deadline:
                raise Unavailable(f"the topic {self.topic.name!r} gave nothing for {_SILENCE_SECONDS} seconds")

    def idle(self, timeout: float) -> None:
        """Keeps up connections and membership for a while, and starts no fetch."""
        self._consumer.wait(timeout)

    def wake(self) -> None:
        """Cuts short the `idle` under way, or else the next."""
        self._consumer.wake()

    def _fetches(self, deadline: float) -> list[Fetch]:
        try:
            while True:
                fetches = self._consumer.take_fetches()
                left = deadline - time.monotonic()
                if fetches or left <= 0:
                    return fetches
                self._consumer.await_fetches(left)
        except errors.OffsetOutOfRangeError as error:
            raise self._out_of_range(error.args[0]) from None
        except errors.LogTruncationError as error:
            raise self._out_of_range(error.divergent_offsets) from None
        except errors.KafkaError as error:
            raise translate(error, f"read the topic {self.topic.name!r}") from error

    def _out_of_range(self, places: dict[Any, Any]) -> OutOfRange:
        partition = next(iter(places)).partition
        return OutOfRange(self.topic.name, partition, self.positions[partition])

    def _unpack(self, fetches: list[Fetch]) -> Fetched:
        """Takes the first portion of these fetches or, if there are none, the next of the last ones."""
        try:
            if fetches:
                self._unpacking = Unpacking(fetches, self._decompressor)
            return self._unpacking.take()
        except DamagedBatch as error:
            starts = [(fetch.partition, fetch.offset) for fetch in fetches] or list(self.positions.items())
            places = " or ".join(f"{partition}:{offset}" for partition, offset in sorted(starts))
            raise DamagedBatch(
                f"in the topic {self.topic.name!r}, soon after {places}, {error}: "
                "if a restart fails too, check the broker's log segments"
            ) from None


class Member(NamedTuple):
    """A reader's place in one generation of its group."""

    topic: Topic
    identity: Any


class GroupReader(TopicReader):
    """Reads the partitions that its group gives it. After each join the caller must `seek` in them all."""

    def __init__(self, settings: KafkaSettings, topic: Topic, group: str) -> None:
        super().__init__(settings, topic, {}, group)
        self.group = group
        self._consumer.public.subscribe([topic.name])

    def must_join(self) -> bool:
        return self._consumer.must_join()

    def join(self, timeout: float) -> bool:
        """Works at joining for up to `timeout`, and says whether it has joined. If not, the next call carries on."""
        self.positions = {}
        self._unpacking = self._nothing_left
        with translated(f"join the group {self.group!r}"):
            return self._consumer.join(timeout)

    def partitions(self) -> list[int]:
        return sorted(place.partition for place in self._consumer.public.assignment())

    def member(self) -> Member:
        return Member(self.topic, self._consumer.public.group_metadata())

    def committed(self) -> Offsets:
        """The group's offsets in this member's partitions, once no transaction can change them."""
        with translated(f"read the offsets of the group {self.group!r}"):
            return self._consumer.committed(self.partitions(), _CALL_SECONDS)

    def commit(self, offsets: Offsets) -> "Commit":
        return Commit(self.group, offsets, self._consumer.commit(offsets))


class Commit(NamedTuple):
    """An attempt to commit offsets, which goes on while its reader polls or idles."""

    group: str
    offsets: Offsets
    outcome: Any

    def done(self) -> bool:
        return bool(self.outcome.is_done)

    def succeeded(self) -> bool:
        """Says whether the offsets are committed. An outage or a rebalance is a no, but a missing permission raises."""
        if isinstance(self.outcome.exception, errors.AuthorizationError):
            raise translate(self.outcome.exception, f"commit offsets for the group {self.group!r}")
        return bool(self.outcome.succeeded())
