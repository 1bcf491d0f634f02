"""A consumer that hands over whole fetches.

It has no I/O thread: the thread that polls it also runs its event loop. That saves three
hand-overs a poll, and means that nothing about the group changes between two calls.
"""

import time
from collections.abc import Iterable
from typing import Any

from kafka import KafkaConsumer
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.net.selector import NetworkSelector
from kafka.structs import OffsetAndMetadata, TopicPartition

from streamnb.transport.batches.unpacking import Fetch
from streamnb.transport.kafka_internals.connections import open_client
from streamnb.transport.kafka_internals.topic_ids import commits, id_as_text, offsets_in
from streamnb.transport.records import Offsets, Topic

_RETRY_SECONDS = 0.02


class _ThreadlessLoop(NetworkSelector):  # type: ignore[misc]
    """An event loop that runs only while its owner polls it."""

    def start(self) -> None:
        """Starts no thread."""


class BatchConsumer:
    """A consumer of one topic that hands over fetches whole. Only `wake` is for other threads."""

    def __init__(self, options: dict[str, Any], topic: Topic, group: str | None) -> None:
        own = {"group_id": group, "partition_assignment_strategy": (RangePartitionAssignor,)}
        self.public = open_client(KafkaConsumer, _ThreadlessLoop, options | own)
        self._topic = topic
        self._net = self.public._net
        self._cluster = self.public._cluster
        self._fetcher = self.public._fetcher
        self._coordinator = self.public._coordinator
        self._fetcher.PartitionRecords = _as_fetch
        self._joining: Any = None
        self._without_epoch: set[Any] = set()

    def wait(self, seconds: float) -> None:
        """Serves the connections until something happens. Heartbeats need this to be called."""
        self._net.poll(timeout_ms=1000 * seconds)
        self._net.drain()
        self._coordinator.poll_heartbeat()

    def wake(self) -> None:
        self._net.wakeup()

    def request_fetches(self) -> None:
        self._net.call_soon(self._fetcher._send_fetches_async)
        self._net.drain()

    def await_fetches(self, seconds: float) -> None:
        """Waits for the fetches under way, after starting any that are due."""
        self._adopt_epochs()
        self._fetcher.maybe_validate_positions()
        self._fetcher.validate_offsets_if_needed()
        self.request_fetches()
        under_way = set(self._fetcher._nodes_with_pending_fetch_requests)
        deadline = time.monotonic() + (seconds if under_way else min(seconds, _RETRY_SECONDS))
        while not self._fetcher._completed_fetches and (left := deadline - time.monotonic()) > 0:
            self.wait(left)
            if under_way != self._fetcher._nodes_with_pending_fetch_requests:
                break

    def trust_positions(self) -> None:
        """Takes the positions to be right under today's leaders, so that the client notices a later truncation.

        By itself it does so only in the partitions that have given it a record.
        """
        self._without_epoch = set(self.public.assignment())

    def _adopt_epochs(self) -> None:
        """Gives each trusted position its leader's epoch, once that is known."""
        for place in list(self._without_epoch):
            if (epoch := self._cluster.leader_epoch_for_partition(place)) is not None:
                self._without_epoch.remove(place)
                state = self.public._subscription.assignment[place]
                state.position = state.position._replace(leader_epoch=max(epoch, state.position.leader_epoch))

    def take_fetches(self) -> list[Fetch]:
        """Takes what has arrived. Positions do not move, so whatever an error loses is fetched again."""
        arrived = self._fetcher._completed_fetches
        parsed = [self._fetcher._parse_fetched_data(arrived.popleft()) for _ in range(len(arrived))]
        # While a leader moves, the old one and the new one can both answer from the same offset.
        return list({fetch.partition: fetch for fetch in parsed if fetch and fetch.batches}.values())

    def advance(self, offsets: Offsets, epochs: dict[int, int]) -> bool:
        """Moves the positions on, and says whether more records are known to wait."""
        behind = False
        for partition, offset in offsets.items():
            place = TopicPartition(self._topic.name, partition)
            state = self.public._subscription.assignment[place]
            state.position = OffsetAndMetadata(offset, "", epochs[partition])
            # A broker without fetch sessions fills its response in the order of the request.
            self.public._subscription.move_partition_to_end(place)
            behind |= offset < (state.highwater or 0)
        return behind

    def topic_id(self) -> str:
        return id_as_text(self._cluster.topic_id(self._topic.name))

    def partition_count(self) -> int:
        return len(self._cluster.partitions_for_topic(self._topic.name) or ())

    def must_join(self) -> bool:
        return self._joining is not None or bool(self._coordinator.need_rejoin())

    def join(self, seconds: float) -> bool:
        """Works at joining for a while. The client's own timeout would throw a finished join away."""
        if self._joining is None and not self.partition_count():
            self.wait(seconds)  # A leader that has no metadata yet would assign nothing.
            return False
        if self._joining is None:
            self._coordinator.request_rejoin()
            self._joining = self.public._manager.call_soon(self._coordinator.ensure_active_group_async)
        self._net.poll(timeout_ms=1000 * seconds, future=self._joining)
        if not self._joining.is_done:
            return False
        joined = self._joining
        self._joining = None
        if joined.failed():
            raise joined.exception
        return True

    def committed(self, partitions: Iterable[int], seconds: float) -> Offsets:
        wanted = [TopicPartition(self._topic.name, partition) for partition in partitions]
        found = self._coordinator.fetch_committed_offsets(wanted, timeout_ms=1000 * seconds)
        return offsets_in(self._topic, found)

    def commit(self, offsets: Offsets) -> Any:
        """Starts one attempt in the background, and returns kafka-python's future for it."""
        send = self._coordinator._send_offset_commit_request
        return self.public._manager.call_soon(send, commits(self._topic, offsets))


def _as_fetch(offset: int, place: Any, records: Any, aborted_transactions: Any, **_: Any) -> Fetch:
    """Stands in for kafka-python's `PartitionRecords`, which would parse each record."""
    aborted = [(aborted.producer_id, aborted.first_offset) for aborted in aborted_transactions or ()]
    return Fetch(place.partition, offset, records._buffer, aborted)
