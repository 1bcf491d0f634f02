"""Every private name of kafka-python that streamnb relies on.

The client has no public way to take or give whole batches. These classes reach below its record
layer, and leave connections, TLS, SASL, metadata, groups, sequences and retries to it.

A consumer here has no I/O thread: the thread that polls it also runs its event loop. That saves
three hand-overs a poll, and means that nothing about the group changes between two calls.
"""

import ssl
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.producer.future import FutureRecordMetadata
from kafka.producer.producer_batch import ProducerBatch
from kafka.protocol import parser
from kafka.protocol.frame import KafkaBytes
from kafka.protocol.producer import TxnOffsetCommitRequest
from kafka.structs import OffsetAndMetadata, TopicPartition

from streamnb.topic_ids import may_be_same_topic
from streamnb.transport.batches.packing import Batch
from streamnb.transport.batches.unpacking import Fetch
from streamnb.transport.faults import Refused, connection_refusal
from streamnb.transport.records import Offsets, Topic

_RECEIVE_SIZE = 2**20
_TLS_RECORD_SIZE = 2**14
_RETRY_SECONDS = 0.02
_TOPIC_NOTE = "topic id "


class _Frame(KafkaBytes):  # type: ignore[misc]
    """A response as it arrives. The client's own copies it twice on the way in and twice on the way out."""

    def write(self, data: bytes | memoryview) -> None:
        start = self.tell()
        memoryview(self)[start : start + len(data)] = data
        self.seek(start + len(data))

    def read(self, size: int | None = None) -> Any:
        return memoryview(self)[self.tell() :] if size is None else super().read(size)


parser.KafkaBytes = _Frame


class _Connections(KafkaConnectionManager):  # type: ignore[misc]
    """Receives in large pieces, and remembers a refused sign-in, which the client retries in silence."""

    def __init__(self, net: Any, **options: Any) -> None:
        self.refusal: Refused | None = None
        self._inbox = memoryview(bytearray(_RECEIVE_SIZE))
        super().__init__(net, **options)
        # The client ignores its own option for this, and would quietly replace a deleted topic.
        self.cluster.config["allow_auto_create_topics"] = False

    def bootstrap(self, timeout_ms: int | None = None, refresh: bool = True) -> None:
        try:
            super().bootstrap(timeout_ms, refresh)
        except BaseException:
            self.close()
            self._net.close()
            raise

    def get_connection(self, node_id: Any, **options: Any) -> Any:
        if self.refusal and not self.bootstrapped:
            raise self.refusal
        is_new = node_id not in self._conns
        connection = super().get_connection(node_id, **options)
        if is_new:
            connection.init_future.add_both(self._note_outcome)
            connection._reauth._do_reauth = partial(_renew_or_hang_up, connection._reauth._do_reauth)
        return connection

    def _note_outcome(self, outcome: object) -> None:
        self.refusal = connection_refusal(outcome) if isinstance(outcome, Exception) else None

    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        transport._sock_recv = partial(self._receive, transport._sock)
        return transport

    def _receive(self, socket: Any) -> tuple[memoryview, Exception | None]:
        """The client's own reads 4 KB a call, and must win the GIL back after each."""
        size = 0
        try:
            while size + _TLS_RECORD_SIZE <= _RECEIVE_SIZE:
                if not (received := socket.recv_into(self._inbox[size:])):
                    return self._inbox[:size], None if size else errors.KafkaConnectionError("disconnected")
                size += received
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            pass
        except OSError as error:
            return self._inbox[:size], errors.KafkaConnectionError(error)
        return self._inbox[:size], None


async def _renew_or_hang_up(renew: Callable[[], Awaitable[None]]) -> None:
    """Makes a failed re-authentication a lost connection, so that only a fresh one can be refused.

    A broker renews a session only for the same principal, and temporary credentials can change their name.
    """
    try:
        await renew()
    except errors.SaslAuthenticationFailedError as error:
        raise errors.KafkaConnectionError(f"the SASL session was not renewed: {error}") from None


class _ThreadlessLoop(NetworkSelector):  # type: ignore[misc]
    def start(self) -> None:
        """Whoever polls runs the loop."""


class _Client(KafkaNetClient):  # type: ignore[misc]
    def __init__(self, loop: Any, **options: Any) -> None:
        # A thread that waits for the GIL would be logged as a slow task.
        net = loop(**options, slow_task_threshold_secs=0)
        super().__init__(net, _Connections(net, **options))

    def connection_delay(self, node_id: Any) -> float:
        """In milliseconds, as the sender expects. Given seconds, it spins through an outage."""
        return 1000 * float(super().connection_delay(node_id))


def _open(kind: Any, loop: Any, options: dict[str, Any]) -> Any:
    known = {key: value for key, value in options.items() if key in kind.DEFAULT_CONFIG}
    return kind(**known, kafka_client=partial(_Client, loop))


def open_admin(options: dict[str, Any]) -> Any:
    return _open(KafkaAdminClient, NetworkSelector, options)


def describe(admin: Any, topics: list[str] | None) -> dict[str, Any]:
    """The cluster's id and these topics, or all, in one request."""
    return dict(admin._manager.run(admin._get_cluster_metadata, topics))


def spelled_id(topic_id: object) -> str:
    """Empty where the broker gives no id, or Kafka's all-zero one."""
    return str(topic_id) if str(topic_id or "").strip("0-") else ""


def refusal_of(admin: Any) -> Refused | None:
    refusal: Refused | None = admin._manager.refusal
    return refusal


def forget_coordinators(admin: Any) -> None:
    """The admin client would go on asking a coordinator that has moved."""
    admin._manager.cluster._coordinators.clear()


def commits(topic: Topic, offsets: Offsets) -> dict[Any, Any]:
    """A commit names its topic's id, since the broker would apply it to a new topic of the same name."""
    note = _TOPIC_NOTE + topic.id
    return {TopicPartition(topic.name, index): OffsetAndMetadata(at, note) for index, at in offsets.items()}


def offsets_in(topic: Topic, found: dict[Any, Any]) -> Offsets:
    def applies(commit: Any) -> bool:
        note = commit.metadata or ""
        noted_id = note.removeprefix(_TOPIC_NOTE) if note.startswith(_TOPIC_NOTE) else ""
        return commit.offset >= 0 and may_be_same_topic(noted_id, topic.id)

    return {place.partition: commit.offset for place, commit in found.items() if applies(commit)}


class BatchConsumer:
    """A consumer of one topic that hands over fetches whole. Only `wake` is for other threads."""

    def __init__(self, options: dict[str, Any], topic: Topic, group: str | None) -> None:
        own = {"group_id": group, "partition_assignment_strategy": (RangePartitionAssignor,)}
        self.public = _open(KafkaConsumer, _ThreadlessLoop, options | own)
        self._topic = topic
        self._net = self.public._net
        self._cluster = self.public._cluster
        self._fetcher = self.public._fetcher
        self._coordinator = self.public._coordinator
        self._fetcher.PartitionRecords = _whole_fetch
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
        for place in list(self._without_epoch):
            if (epoch := self._cluster.leader_epoch_for_partition(place)) is not None:
                self._without_epoch.remove(place)
                state = self.public._subscription.assignment[place]
                state.position = state.position._replace(leader_epoch=max(epoch, state.position.leader_epoch))

    def take_fetches(self) -> list[Fetch]:
        """What has arrived. Positions do not move, so whatever an error loses is fetched again."""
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
        return spelled_id(self._cluster.topic_id(self._topic.name))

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
        """One attempt in the background, as kafka-python's future."""
        send = self._coordinator._send_offset_commit_request
        return self.public._manager.call_soon(send, commits(self._topic, offsets))


def _whole_fetch(offset: int, place: Any, records: Any, aborted_transactions: Any, **_: Any) -> Fetch:
    aborted = [(aborted.producer_id, aborted.first_offset) for aborted in aborted_transactions or ()]
    return Fetch(place.partition, offset, records._buffer, aborted)


class BatchProducer:
    """A producer that takes finished batches."""

    def __init__(self, options: dict[str, Any], transactional_id: str | None) -> None:
        if transactional_id:
            # A transaction that follows another at once is told to retry, and waits this long.
            options = {"retry_backoff_ms": 10, "transactional_id": transactional_id} | options
        self.public = _open(KafkaProducer, NetworkSelector, options)
        self._accumulator = self.public._accumulator
        self._transactions = self.public._transaction_manager
        self.public._sender._can_split = lambda *_: False

    def track(self, topic: str) -> None:
        self.public._sender.add_topic(topic)

    def partitions(self, topic: str) -> tuple[int, list[int]]:
        """How many there are, and those that have a leader, as far as is known."""
        metadata = self.public._metadata
        count = len(metadata.partitions_for_topic(topic) or ())
        return count, sorted(metadata.available_partitions_for_topic(topic) or ())

    def fences_by_generation(self) -> bool:
        """Whether the broker refuses the transaction of a member that has left its group, as from Kafka 2.5."""
        return bool(self.public._sender._client._manager.broker_version_data.api_version(TxnOffsetCommitRequest) >= 3)

    def enqueue(self, topic: str, batch: Batch, done: Callable[[Exception | None], None], *, first: bool) -> None:
        """With `first`, the batch goes before those that wait for its partition."""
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
        """The public calls can wait for ever."""
        self._await(self._transactions.send_offsets_to_transaction(commits(topic, offsets), member), seconds)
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

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._timestamp = time.time_ns() // 10**6
        self.producer_id = self.producer_epoch = self.base_sequence = -1

    def set_producer_state(self, producer_id: int, epoch: int, sequence: int, transactional: bool) -> None:
        self.producer_id = producer_id
        self.producer_epoch = epoch
        self.base_sequence = sequence
        self._batch.seal(self._timestamp, producer_id, epoch, sequence, transactional)

    def close(self) -> None:
        """The batch was sealed when it got its sequence number."""

    def buffer(self) -> memoryview:
        return self._batch.data

    def size_in_bytes(self) -> int:
        return len(self._batch.data)

    def next_offset(self) -> int:
        return self._batch.size

    def is_full(self) -> bool:
        return True
