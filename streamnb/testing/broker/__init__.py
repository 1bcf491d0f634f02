"""A Kafka broker in a thread, for tests, replays and local development."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self, TypeVar

from kafka import errors

from streamnb.errors import StreamnbError
from streamnb.testing.broker.api import APIS, release
from streamnb.testing.broker.batches import now_ms
from streamnb.testing.broker.faults import Fault
from streamnb.testing.broker.server import Server
from streamnb.testing.broker.state import HOST, BrokerState

__all__ = ["Broker", "Fault", "Record"]

T = TypeVar("T")


class Record(NamedTuple):
    """One record of a topic, as a consumer would get it."""

    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


class Broker:
    """Speaks Kafka's protocol on a loopback port, and keeps its log in memory.

    A partition keeps its newest 256 MiB unless the topic sets `retention.bytes`. With `auto_create`,
    as on Apache Kafka, a topic of one partition appears when a client first asks for it.
    Unlike Apache Kafka it accepts a session timeout under six seconds, so that tests can be quick.
    With a `version` such as "2.7", it offers no more of the protocol than that release did.
    """

    def __init__(self, port: int = 0, *, auto_create: bool = True, version: str | None = None) -> None:
        self._cluster = BrokerState(port, auto_create=auto_create, version=release(version) if version else None)
        self._server: Server | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def port(self) -> int:
        return self._cluster.port

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    def start(self) -> None:
        """Starts listening. After `stop` it comes back on the same port, with all that it held."""
        self._server = self._server or Server(self._cluster)

    def stop(self) -> None:
        if self._server:
            self._server.close()
        self._server = None

    # Topics

    def create_topic(self, name: str, partitions: int = 1, **config: object) -> None:
        """Creates a topic. `config` holds Kafka's topic settings, with underscores for dots: `retention_bytes=1000`."""
        settings = {key.replace("_", "."): str(value) for key, value in config.items()}
        self._call(lambda state: state.create_topic(name, partitions, settings))

    def forbid_settings(self, *names: str) -> None:
        """Refuses new topics that have any of these settings, as managed services do."""
        self._call(lambda state: state.forbidden_settings.update(names))

    def delete_topic(self, name: str) -> None:
        self._call(lambda state: state.delete_topic(name))

    def add_partitions(self, topic: str, total: int) -> None:
        self._call(lambda state: state.topic(topic).grow(total))

    def topics(self) -> list[str]:
        return self._call(lambda state: sorted(state.topics))

    def records(self, topic: str) -> list[Record]:
        """Returns what a `read_committed` consumer would get, partition by partition."""
        logs = self._call(lambda state: [log.records() for log in state.topic(topic).logs])
        return [_record(partition, record) for partition, log in enumerate(logs) for record in log]

    def end_offsets(self, topic: str) -> list[int]:
        return self._call(lambda state: [log.end for log in state.topic(topic).logs])

    def committed(self, group: str, topic: str) -> dict[int, int]:
        """Returns the group's committed offsets, by partition."""
        offsets = self._call(lambda state: dict(state.groups[group].offsets))
        return {partition: commit.offset for (name, partition), commit in offsets.items() if name == topic}

    # Faults of the log

    def trim(self, topic: str, before: int, partition: int = 0) -> None:
        """Deletes every offset below `before`, as retention would."""
        self._call(lambda state: state.log(topic, partition).trim(before))

    def truncate(self, topic: str, end: int, partition: int = 0) -> None:
        """Drops every batch that reaches past `end`. The log will use those offsets again."""
        self._call(lambda state: state.log(topic, partition).truncate(end))

    def compact(self, topic: str, *, keep_tombstones: bool = True) -> None:
        """Keeps only each key's last record, at its old offset."""
        before = 0 if keep_tombstones else now_ms() + 1
        self._call(lambda state: state.topic(topic).compact(tombstones_before=before))

    def recreate_topic(self, name: str) -> None:
        """Replaces a topic with an empty one that has the same name, partitions and settings, and a new id."""

        def recreate(state: BrokerState) -> None:
            old = state.topic(name)
            state.delete_topic(name)
            state.create_topic(name, len(old.logs), old.overrides)

        self._call(recreate)

    def expire_offsets(self, group: str) -> None:
        self._call(lambda state: state.groups[group].offsets.clear())

    # Faults of the network. `api` is a request's name in Kafka's protocol, or None for all.
    # `topic` narrows a fault on Produce or Fetch. `times=None` keeps it in force until it is cleared.

    @contextmanager
    def outage(self) -> Iterator[None]:
        """Stops listening until the block ends."""
        self.stop()
        try:
            yield
        finally:
            self.start()

    def drop_connections(self) -> None:
        if self._server:
            self._server.drop_connections()

    def lose_acknowledgements(
        self, api: str | None = "Produce", *, topic: str | None = None, times: int | None = 1
    ) -> Fault:
        """Lets the request take effect, but closes its connection before the response."""
        return self._inject(Fault("lose", api, topic, times))

    def delay(
        self, seconds: float, api: str | None = None, *, topic: str | None = None, times: int | None = None
    ) -> Fault:
        """Makes the request wait before it takes effect, which holds up those behind it on its connection."""
        return self._inject(Fault("delay", api, topic, times, seconds=seconds))

    def refuse_writes(
        self,
        topic: str | None = None,
        *,
        error: type[Exception] = errors.NotEnoughReplicasError,
        times: int | None = None,
    ) -> Fault:
        """Fails writes with `error`, a class from `kafka.errors`. Producers retry the default."""
        return self._inject(Fault("refuse", "Produce", topic, times, error=error))

    def _inject(self, fault: Fault) -> Fault:
        names = sorted(api.name for api in APIS.values())
        if fault.api not in (None, *names):
            raise StreamnbError(f"The broker has no API {fault.api!r}. Choose from {', '.join(names)}.")
        self._call(lambda state: state.faults.append(fault))
        return fault

    def _call(self, action: Callable[[BrokerState], T]) -> T:
        """Runs an action on the state: in the server's thread, if that is running."""
        try:
            return self._server.call(lambda: action(self._cluster)) if self._server else action(self._cluster)
        except errors.BrokerResponseError as error:
            raise StreamnbError(error.args[0] if error.args else error.description) from error


def _record(partition: int, record: Any) -> Record:
    return Record(partition, record.offset, record.timestamp, record.key, record.value, record.headers)
