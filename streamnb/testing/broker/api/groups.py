"""Group membership and committed offsets."""

import uuid
from collections import defaultdict
from collections.abc import Callable

from kafka import errors

from streamnb.testing.broker.api.wire import Reply, Request, each_partition, reply_with
from streamnb.testing.broker.groups import CommittedOffset, Group, GroupMember, Partition
from streamnb.testing.broker.state import HOST, NODE_ID, BrokerState


def find_coordinator(state: BrokerState, request: Request) -> Reply:
    return {"node_id": NODE_ID, "host": HOST, "port": state.port}


async def join_group(state: BrokerState, request: Request) -> Reply:
    group = state.groups[request.group_id]
    member = _joining_member(request)
    with reply_with(member_id=member.id) as reply:
        if not request.member_id:
            group.invite(member, request.protocol_type)
            if request.API_VERSION >= 4:  # It learns its id first, so that a retry adds no second member.
                raise errors.MemberIdRequiredError
        await group.join(member, request.protocol_type)
        members = _subscriptions(group) if member.id == group.leader else []
        reply.update(_generation(group), members=members)
    return reply


def _joining_member(request: Request) -> GroupMember:
    client_id = request.header.client_id or ""
    # Version 0 has no rebalance timeout of its own.
    rebalance_timeout_ms = request.rebalance_timeout_ms if request.API_VERSION > 0 else request.session_timeout_ms
    return GroupMember(
        id=request.member_id or f"{client_id}-{uuid.uuid4()}",
        client_id=client_id,
        protocols={protocol.name: bytes(protocol.metadata) for protocol in request.protocols},
        session_timeout=request.session_timeout_ms / 1000,
        rebalance_timeout=rebalance_timeout_ms / 1000,
    )


def _generation(group: Group) -> Reply:
    return _protocol(group) | {"generation_id": group.generation, "leader": group.leader}


def _protocol(group: Group) -> Reply:
    return {"protocol_type": group.protocol_type, "protocol_name": group.protocol}


def _subscriptions(group: Group) -> list[Reply]:
    return [{"member_id": m.id, "metadata": m.protocols[group.protocol]} for m in group.members.values()]


async def sync_group(state: BrokerState, request: Request) -> Reply:
    group = state.groups[request.group_id]
    assignments = {entry.member_id: bytes(entry.assignment) for entry in request.assignments}
    with reply_with() as reply:
        assignment = await group.sync(request.member_id, request.generation_id, assignments)
        reply.update(_protocol(group), assignment=assignment)
    return reply


def heartbeat(state: BrokerState, request: Request) -> Reply:
    with reply_with() as reply:
        state.groups[request.group_id].heartbeat(request.member_id, request.generation_id)
    return reply


def leave_group(state: BrokerState, request: Request) -> Reply:
    def leave(member_id: str) -> Reply:
        with reply_with() as reply:
            state.groups[request.group_id].leave(member_id)
        return reply

    if request.API_VERSION < 3:
        return leave(request.member_id)
    return {"members": [leave(m.member_id) | {"member_id": m.member_id} for m in request.members]}


def offset_commit(state: BrokerState, request: Request) -> Reply:
    group = state.groups[request.group_id]

    def offsets() -> dict[Partition, CommittedOffset]:
        group.check_committer(request.member_id, request.generation_id_or_member_epoch)
        return group.offsets

    return store_offsets(state, request, offsets)


def store_offsets(
    state: BrokerState, request: Request, target: Callable[[], dict[Partition, CommittedOffset]]
) -> Reply:
    """Stores a request's offsets in the table that `target` returns. That may instead raise the reason to refuse."""

    def store(topic: str, entry: Request) -> Reply:
        with reply_with(partition_index=entry.partition_index) as reply:
            state.log(topic, entry.partition_index)  # Raises if there is no such partition.
            commit = CommittedOffset(entry.committed_offset, entry.committed_leader_epoch, entry.committed_metadata)
            target()[topic, entry.partition_index] = commit
        return reply

    return {"topics": each_partition(request.topics, store)}


def offset_fetch(state: BrokerState, request: Request) -> Reply:
    group = state.groups.get(request.group_id, Group())

    def find(topic: str, partition: int) -> Reply:
        with reply_with(partition_index=partition, committed_offset=-1) as reply:
            if request.require_stable and group.is_pending((topic, partition)):
                raise errors.UnstableOffsetCommitError
            commit = group.offsets.get((topic, partition), CommittedOffset(-1))
            reply.update(
                committed_offset=commit.offset, committed_leader_epoch=commit.leader_epoch, metadata=commit.metadata
            )
        return reply

    wanted = _wanted_partitions(group, request).items()
    return {"topics": [{"name": t, "partitions": [find(t, p) for p in indexes]} for t, indexes in wanted]}


def _wanted_partitions(group: Group, request: Request) -> dict[str, list[int]]:
    """Lists the partitions that the request names, or else all that have a committed offset."""
    if request.topics is not None:
        return {topic.name: topic.partition_indexes for topic in request.topics}
    committed = defaultdict(list)
    for topic, partition in group.offsets:
        committed[topic].append(partition)
    return committed


def list_groups(state: BrokerState, request: Request) -> Reply:
    return {
        "groups": [
            _summary(name, group)
            for name, group in state.groups.items()
            if not request.states_filter or group.phase in request.states_filter
        ]
    }


def describe_groups(state: BrokerState, request: Request) -> Reply:
    def describe(name: str) -> Reply:
        if (group := state.groups.get(name)) is None:
            return {"group_id": name, "group_state": "Dead"}
        members = [_described(member, group.protocol) for member in group.members.values()]
        return _summary(name, group) | {"protocol_data": group.protocol, "members": members}

    return {"groups": [describe(name) for name in request.groups]}


def _summary(name: str, group: Group) -> Reply:
    return {"group_id": name, "group_state": group.phase.value, "protocol_type": group.protocol_type}


def _described(member: GroupMember, protocol: str) -> Reply:
    return {
        "member_id": member.id,
        "client_id": member.client_id,
        "client_host": f"/{HOST}",
        "member_metadata": member.protocols.get(protocol, b""),
        "member_assignment": member.assignment,
    }
