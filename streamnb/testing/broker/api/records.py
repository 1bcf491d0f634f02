"""Writing and reading partitions."""

import asyncio
from contextlib import suppress

from kafka import errors

from streamnb.testing.broker.api.wire import Reply, Request, each_partition, reply_with
from streamnb.testing.broker.batches import APPEND_TIME, checked_batch
from streamnb.testing.broker.log import Log
from streamnb.testing.broker.state import BrokerState

LATEST = -1
EARLIEST = -2


def produce(state: BrokerState, request: Request) -> Reply:
    def write(topic: str, data: Request) -> Reply:
        with reply_with(index=data.index, base_offset=-1) as reply:
            if fault := state.faults.trigger("refuse", "Produce", [topic]):
                raise fault.error
            log = state.log(topic, data.index)
            batch = checked_batch(data.records)
            if batch.is_transactional:
                transaction = state.transaction(request.transactional_id)
                transaction.check_write(batch.producer_id, batch.producer_epoch, log)
            stored = state.topic(topic).append(data.index, batch)
            reply.update(base_offset=stored.base_offset, log_start_offset=log.start)
            if stored.attributes & APPEND_TIME:
                reply.update(log_append_time_ms=stored.max_timestamp)
        return reply

    return {
        "responses": [
            {"name": t.name, "partition_responses": [write(t.name, data) for data in t.partition_data]}
            for t in request.topic_data
        ]
    }


async def fetch(state: BrokerState, request: Request) -> Reply:
    """Waits up to `max_wait_ms` for `min_bytes`. Session id 0 tells clients to send full requests."""
    reply = _read(state, request)
    with suppress(TimeoutError):
        async with asyncio.timeout(request.max_wait_ms / 1000):
            while not _is_enough(reply, request.min_bytes):
                logs = [state.log(t.topic, p.partition) for t in request.topics for p in t.partitions]
                await _wait_for_change(logs)
                reply = _read(state, request)
    return reply


def _read(state: BrokerState, request: Request) -> Reply:
    """Replies to a fetch with what the logs hold now, within its limits on bytes."""
    committed = bool(request.isolation_level)
    taken = 0

    def read(topic: str, wanted: Request) -> Reply:
        nonlocal taken
        with reply_with(partition_index=wanted.partition, high_watermark=-1, records=b"") as reply:
            log = state.log(topic, wanted.partition)
            if 0 <= wanted.current_leader_epoch < log.epoch:
                raise errors.FencedLeaderEpochError
            epoch = wanted.last_fetched_epoch
            if epoch >= 0 and log.end_of_epoch(epoch) < wanted.fetch_offset:  # The log was truncated under the reader.
                diverging = {"epoch": epoch, "end_offset": log.end_of_epoch(epoch)}
                return reply | _bounds(log) | {"diverging_epoch": diverging}
            limit = min(wanted.partition_max_bytes, request.max_bytes - taken)
            records = log.read(wanted.fetch_offset, limit, committed=committed, at_least_one=not taken)
            taken += len(records)
            reply.update(_bounds(log), records=records)
            if committed and records:
                reply.update(aborted_transactions=_aborted(log, wanted.fetch_offset))
        return reply

    return {"responses": each_partition(request.topics, read, key="topic")}


def _bounds(log: Log) -> Reply:
    return {"log_start_offset": log.start, "last_stable_offset": log.stable_end, "high_watermark": log.end}


def _aborted(log: Log, offset: int) -> list[Reply]:
    return [{"producer_id": a.producer_id, "first_offset": a.first_offset} for a in log.aborted_from(offset)]


def _is_enough(reply: Reply, min_bytes: int) -> bool:
    partitions = [partition for topic in reply["responses"] for partition in topic["partitions"]]
    is_urgent = any("error_code" in p or "diverging_epoch" in p for p in partitions)
    return is_urgent or sum(len(p["records"]) for p in partitions) >= min_bytes


async def _wait_for_change(logs: list[Log]) -> None:
    changed = asyncio.Event()
    for log in logs:
        log.readers.add(changed)
    try:
        await changed.wait()
    finally:
        for log in logs:
            log.readers.discard(changed)


def list_offsets(state: BrokerState, request: Request) -> Reply:
    committed = bool(request.isolation_level)

    def find(topic: str, wanted: Request) -> Reply:
        with reply_with(partition_index=wanted.partition_index) as reply:
            log = state.log(topic, wanted.partition_index)
            reply.update(leader_epoch=log.epoch)
            if wanted.timestamp == EARLIEST:
                reply.update(offset=log.start)
            elif wanted.timestamp == LATEST:
                reply.update(offset=log.visible_end(committed=committed))
            elif record := log.first_since(wanted.timestamp, committed=committed):
                reply.update(offset=record.offset, timestamp=record.timestamp)
        return reply

    return {"topics": each_partition(request.topics, find)}


def offset_for_leader_epoch(state: BrokerState, request: Request) -> Reply:
    def find(topic: str, wanted: Request) -> Reply:
        with reply_with(partition=wanted.partition) as reply:
            log = state.log(topic, wanted.partition)
            reply.update(
                leader_epoch=min(wanted.leader_epoch, log.epoch), end_offset=log.end_of_epoch(wanted.leader_epoch)
            )
        return reply

    return {"topics": each_partition(request.topics, find, key="topic")}


def delete_records(state: BrokerState, request: Request) -> Reply:
    def trim(topic: str, wanted: Request) -> Reply:
        with reply_with(partition_index=wanted.partition_index, low_watermark=-1) as reply:
            log = state.log(topic, wanted.partition_index)
            if not state.topic(topic).has_policy("delete"):
                raise errors.PolicyViolationError
            log.trim(log.end if wanted.offset == LATEST else wanted.offset)
            reply.update(low_watermark=log.start)
        return reply

    return {"topics": each_partition(request.topics, trim)}
