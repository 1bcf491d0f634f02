"""A consumer group under Kafka's classic protocol.

A rebalance has two rounds. While the group is PREPARING, heartbeats tell the members to join again,
and their joins wait until all have come or the slowest have been expelled. Then it is COMPLETING: the
members' syncs wait until the leader's brings the assignments, which makes it STABLE.
"""

import asyncio
import time
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from kafka import errors

Partition = tuple[str, int]


class Phase(StrEnum):
    """A group's state, under the name that Kafka reports."""

    EMPTY = "Empty"
    PREPARING = "PreparingRebalance"
    COMPLETING = "CompletingRebalance"
    STABLE = "Stable"


class CommittedOffset(NamedTuple):
    """Where a group will resume a partition."""

    offset: int
    leader_epoch: int = -1
    metadata: str | None = ""


@dataclass
class GroupMember:
    """A consumer, as its latest join described it."""

    id: str
    client_id: str
    protocols: dict[str, bytes]  # assignor -> subscription, in order of preference
    session_timeout: float
    rebalance_timeout: float
    assignment: bytes = b""
    waiting: bool = False  # Its join or sync has arrived, and has no response yet.
    last_seen: float = field(default_factory=time.monotonic)


class Group:
    """One group's members and committed offsets, and the rebalance that it may be in."""

    def __init__(self) -> None:
        self.phase = Phase.EMPTY
        self.generation = 0
        self.protocol_type = ""
        self.protocol = ""
        self.members: dict[str, GroupMember] = {}
        self.offsets: dict[Partition, CommittedOffset] = {}
        self.pending: dict[int, dict[Partition, CommittedOffset]] = {}  # by producer id, until its transaction ends
        self._invited: set[str] = set()
        self._phase_began = time.monotonic()
        self._phase_over = asyncio.Event()

    @property
    def leader(self) -> str:
        return next(iter(self.members))

    def invite(self, member: GroupMember, protocol_type: str) -> None:
        """Reserves a new member's id, under which it may then join."""
        self._check_protocols(member, protocol_type)
        self._invited.add(member.id)

    async def join(self, member: GroupMember, protocol_type: str) -> None:
        """Starts a rebalance if none is being prepared, and returns once every member has joined it."""
        self._admit(member, protocol_type)
        self._rebalance()
        member.waiting = True
        self._complete_if_all_joined()
        if self.phase is Phase.PREPARING:
            await self._phase_over.wait()
        self.check_in(member.id, self.generation)

    async def sync(self, member_id: str, generation: int, assignments: dict[str, bytes]) -> bytes:
        """Returns the member's assignment, once the leader has brought them all."""
        member = self.check_in(member_id, generation)
        if self.phase is Phase.COMPLETING and member_id == self.leader:
            self._assign(assignments)
        elif self.phase is Phase.COMPLETING:
            member.waiting = True
            await self._phase_over.wait()
        if self.phase is not Phase.STABLE:
            raise errors.RebalanceInProgressError
        return member.assignment

    def heartbeat(self, member_id: str, generation: int) -> None:
        self.check_in(member_id, generation)
        if self.phase is Phase.PREPARING:
            raise errors.RebalanceInProgressError

    def leave(self, member_id: str) -> None:
        self._expel([self._member(member_id)])

    def check_in(self, member_id: str, generation: int) -> GroupMember:
        """Renews a member's session. Raises unless it belongs to this generation."""
        member = self._member(member_id)
        if generation != self.generation:
            raise errors.IllegalGenerationError
        member.last_seen = time.monotonic()
        return member

    def check_committer(self, member_id: str, generation: int) -> None:
        """Raises unless the caller may commit. Whoever is no member may only while the group is empty."""
        if generation < 0 and self.phase is Phase.EMPTY:
            return
        self.check_in(member_id, generation)
        if self.phase is Phase.COMPLETING:
            raise errors.RebalanceInProgressError

    def is_pending(self, partition: Partition) -> bool:
        return any(partition in offsets for offsets in self.pending.values())

    def end_transaction(self, producer_id: int, *, committed: bool) -> None:
        offsets = self.pending.pop(producer_id, {})
        if committed:
            self.offsets |= offsets

    def expel_silent(self, now: float) -> None:
        """Expels the members whose session has timed out, or that hold up a rebalance for too long.

        A member whose join or sync is waiting here cannot be expected to send heartbeats, and stays.
        """
        rebalancing = self.phase in (Phase.PREPARING, Phase.COMPLETING)
        rebalance_timeout = max((member.rebalance_timeout for member in self.members.values()), default=0)
        overdue = rebalancing and now > self._phase_began + rebalance_timeout
        absent = [member for member in self.members.values() if not member.waiting]
        if silent := [m for m in absent if overdue or now > m.last_seen + m.session_timeout]:
            self._expel(silent)

    def resume(self) -> None:
        """Gives every member a whole session in which to come back after an outage."""
        self._enter(self.phase)
        for member in self.members.values():
            member.last_seen = time.monotonic()

    def _member(self, member_id: str) -> GroupMember:
        if member_id not in self.members:
            raise errors.UnknownMemberIdError
        return self.members[member_id]

    def _admit(self, member: GroupMember, protocol_type: str) -> None:
        if member.id not in self._invited and member.id not in self.members:
            raise errors.UnknownMemberIdError
        self._check_protocols(member, protocol_type)
        self._invited.discard(member.id)
        self.members[member.id] = member
        self.protocol_type = protocol_type

    def _check_protocols(self, member: GroupMember, protocol_type: str) -> None:
        shared = _common_protocols(self.members | {member.id: member})
        if not shared or (self.members and protocol_type != self.protocol_type):
            raise errors.InconsistentGroupProtocolError

    def _expel(self, members: list[GroupMember]) -> None:
        for member in members:
            del self.members[member.id]
        self._rebalance()
        self._complete_if_all_joined()

    def _rebalance(self) -> None:
        if self.phase is not Phase.PREPARING:
            self._enter(Phase.PREPARING)

    def _complete_if_all_joined(self) -> None:
        if all(member.waiting for member in self.members.values()):
            self.generation += 1
            self.protocol = _common_protocols(self.members)[0] if self.members else ""
            self._enter(Phase.COMPLETING if self.members else Phase.EMPTY)

    def _assign(self, assignments: dict[str, bytes]) -> None:
        for member in self.members.values():
            member.assignment = assignments.get(member.id, b"")
        self._enter(Phase.STABLE)

    def _enter(self, phase: Phase) -> None:
        """Begins a phase, and wakes the joins and syncs that waited for the last one to end."""
        self.phase = phase
        self._phase_began = time.monotonic()
        for member in self.members.values():
            if member.waiting:
                member.waiting = False
                member.last_seen = self._phase_began
        self._phase_over.set()
        self._phase_over = asyncio.Event()


def _common_protocols(members: dict[str, GroupMember]) -> list[str]:
    first, *others = members.values()
    return [name for name in first.protocols if all(name in other.protocols for other in others)]
