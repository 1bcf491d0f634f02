"""The part of Kafka's protocol that the broker speaks: a request's frame in, a response's frame out."""

import asyncio
import inspect
import struct
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from kafka import errors
from kafka.protocol import admin, consumer, metadata, producer
from kafka.protocol.broker_version_data import BROKER_API_VERSIONS

from streamnb.errors import StreamnbError
from streamnb.testing.broker.api import groups, records, topics, transactions
from streamnb.testing.broker.api.wire import Reply, Request, encode
from streamnb.testing.broker.state import BrokerState

_HEADER = struct.Struct(">hhi")  # API key, version, correlation id
_OLDEST_RELEASE = (2, 4)


class Api(NamedTuple):
    """One kind of request: the module of kafka-python that has its classes, and the function that handles it."""

    package: Any
    name: str
    max_version: int
    handle: Callable[[BrokerState, Request], Reply | Awaitable[Reply]]

    @property
    def request_class(self) -> Any:
        return getattr(self.package, f"{self.name}Request")

    @property
    def response_class(self) -> Any:
        return getattr(self.package, f"{self.name}Response")

    def newest_in(self, state: BrokerState) -> int:
        """Returns the newest version that the broker offers, given the release that it passes for."""
        if state.version is None:
            return self.max_version
        _, newest = BROKER_API_VERSIONS[state.version][self.request_class.API_KEY]
        return min(self.max_version, int(newest))


def release(version: str) -> tuple[int, ...]:
    """Parses the name of a Kafka release, such as "2.7", that the broker can pass for."""
    known = {".".join(map(str, numbers)): numbers for numbers in BROKER_API_VERSIONS if numbers >= _OLDEST_RELEASE}
    if version not in known:
        raise StreamnbError(f"The broker cannot pass for Kafka {version}. Choose from {', '.join(known)}.")
    return tuple(known[version])


def api_versions(state: BrokerState, request: Request) -> Reply:
    return {"api_keys": [{"api_key": key, "max_version": api.newest_in(state)} for key, api in APIS.items()]}


APIS: dict[int, Api] = {
    api.request_class.API_KEY: api
    for api in (
        Api(metadata, "ApiVersions", 4, api_versions),
        Api(metadata, "Metadata", 12, topics.metadata),
        Api(admin, "CreateTopics", 7, topics.create_topics),
        Api(admin, "DeleteTopics", 5, topics.delete_topics),
        Api(admin, "CreatePartitions", 3, topics.create_partitions),
        Api(admin, "DescribeConfigs", 4, topics.describe_configs),
        Api(producer, "Produce", 9, records.produce),
        Api(consumer, "Fetch", 12, records.fetch),
        Api(consumer, "ListOffsets", 6, records.list_offsets),
        Api(consumer, "OffsetForLeaderEpoch", 4, records.offset_for_leader_epoch),
        Api(admin, "DeleteRecords", 2, records.delete_records),
        Api(metadata, "FindCoordinator", 3, groups.find_coordinator),
        Api(consumer, "JoinGroup", 7, groups.join_group),
        Api(consumer, "SyncGroup", 5, groups.sync_group),
        Api(consumer, "Heartbeat", 4, groups.heartbeat),
        Api(consumer, "LeaveGroup", 4, groups.leave_group),
        Api(consumer, "OffsetCommit", 8, groups.offset_commit),
        Api(consumer, "OffsetFetch", 7, groups.offset_fetch),
        Api(admin, "ListGroups", 4, groups.list_groups),
        Api(admin, "DescribeGroups", 5, groups.describe_groups),
        Api(producer, "InitProducerId", 4, transactions.init_producer_id),
        Api(producer, "AddPartitionsToTxn", 3, transactions.add_partitions_to_txn),
        Api(producer, "AddOffsetsToTxn", 3, transactions.add_offsets_to_txn),
        Api(producer, "TxnOffsetCommit", 3, transactions.txn_offset_commit),
        Api(producer, "EndTxn", 3, transactions.end_txn),
    )
}


async def respond(state: BrokerState, frame: bytes) -> bytes:
    """Handles one request and returns its response. Raises ConnectionError where the broker hangs up instead."""
    api, version, correlation_id = _parse_header(state, frame)
    if version > api.newest_in(state):  # Clients read this refusal as version 0, and ask again.
        refusal = api_versions(state, None) | {"error_code": errors.UnsupportedVersionError.errno}
        return encode(api.response_class, refusal, 0, correlation_id)
    request = api.request_class.decode(frame, version=version, header=True)
    reply = await _handle(state, api, request)
    return encode(api.response_class, reply, version, correlation_id) if request.expect_response() else b""


def _parse_header(state: BrokerState, frame: bytes) -> tuple[Api, int, int]:
    key, version, correlation_id = _HEADER.unpack_from(frame)
    api = APIS.get(key)
    if api is None or (version > api.newest_in(state) and api.handle is not api_versions):
        raise ConnectionAbortedError
    return api, version, correlation_id


async def _handle(state: BrokerState, api: Api, request: Request) -> Reply:
    """Calls the handler, with any injected fault before or after it."""
    names = _topics_of(api, request)
    if delay := state.faults.trigger("delay", api.name, names):
        await asyncio.sleep(delay.seconds)
    outcome = api.handle(state, request)
    reply = await outcome if inspect.isawaitable(outcome) else outcome
    if state.faults.trigger("lose", api.name, names):
        raise ConnectionAbortedError
    return reply


def _topics_of(api: Api, request: Request) -> list[str]:
    """Names the topics by which a fault may pick this request."""
    if api.name == "Produce":
        return [topic.name for topic in request.topic_data]
    return [topic.topic for topic in request.topics] if api.name == "Fetch" else []
