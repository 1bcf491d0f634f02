import pytest
from kafka import OffsetAndMetadata, TopicPartition, errors
from kafka.protocol.consumer import (
    HeartbeatRequest,
    JoinGroupRequest,
    LeaveGroupRequest,
    OffsetCommitRequest,
    SyncGroupRequest,
)
from kafka.protocol.metadata import FindCoordinatorRequest

from tests.clusters import APACHE_KAFKA, eventually, unique


def error_in(response):
    return errors.for_code(response.error_code)


class Member:
    """Takes each step of the group protocol only when told to."""

    def __init__(self, wire, group, *, protocol="range", session_ms=60_000, rebalance_ms=60_000):
        self.wire = wire
        self.group = group
        self.id = ""
        self.generation = -1
        self._terms = {
            "protocol_type": "test",
            "protocols": [(protocol, b"wishes")],
            "session_timeout_ms": session_ms,
            "rebalance_timeout_ms": rebalance_ms,
        }
        wire.ask(FindCoordinatorRequest(version=3, key=group))

    def apply(self):
        response = self.wire.ask(self._join_request())
        self.id = response.member_id
        return error_in(response)

    def start_joining(self):
        if not self.id:
            assert self.apply() is errors.MemberIdRequiredError
        self.wire.send(self._join_request())

    def finish_joining(self):
        response = self.wire.receive()
        self.generation = response.generation_id
        return response

    def join(self):
        self.start_joining()
        return self.finish_joining()

    def sync_request(self, assignments=()):
        return SyncGroupRequest(version=4, assignments=list(assignments), **self._identity())

    def sync(self, assignments=()):
        return self.wire.ask(self.sync_request(assignments))

    def heartbeat(self):
        return error_in(self.wire.ask(HeartbeatRequest(version=4, **self._identity())))

    def hear_of_rebalance(self):
        eventually(lambda: self.heartbeat() is errors.RebalanceInProgressError)

    def leave(self):
        return error_in(self.wire.ask(LeaveGroupRequest(version=2, group_id=self.group, member_id=self.id)))

    def commit(self, topic):
        request = OffsetCommitRequest(
            version=5,
            group_id=self.group,
            generation_id_or_member_epoch=self.generation,
            member_id=self.id,
            topics=[(topic, [(0, 0, "")])],
        )
        return error_in(self.wire.ask(request).topics[0].partitions[0])

    def _identity(self):
        return {"group_id": self.group, "member_id": self.id, "generation_id": self.generation}

    def _join_request(self):
        return JoinGroupRequest(version=7, group_id=self.group, member_id=self.id, **self._terms)


@pytest.fixture
def member(connect):
    group = unique("group")
    return lambda **terms: Member(connect(), group, **terms)


def settle_alone(member):
    member.join()
    member.sync()
    return member


def join_together(leader, newcomer):
    newcomer.start_joining()
    leader.hear_of_rebalance()
    return leader.join(), newcomer.finish_joining()


def settle_together(leader, newcomer):
    join_together(settle_alone(leader), newcomer)
    leader.sync()
    newcomer.sync()
    return leader, newcomer


def test_a_newcomer_starts_a_rebalance_and_the_leader_assigns(member):
    first = settle_alone(member())
    second = member()
    assert (first.generation, first.heartbeat()) == (1, errors.NoError)
    led, followed = join_together(first, second)
    assert (led.leader, followed.leader, second.generation) == (first.id, first.id, 2)
    assert {m.member_id: m.metadata for m in led.members} == {first.id: b"wishes", second.id: b"wishes"}
    assert followed.members == []
    second.wire.send(second.sync_request())
    assert first.sync([(first.id, b"left"), (second.id, b"right")]).assignment == b"left"
    assert second.wire.receive().assignment == b"right"


def test_leaving_starts_a_rebalance(member):
    first, second = settle_together(member(), member())
    assert first.leave() is errors.NoError
    assert second.heartbeat() is errors.RebalanceInProgressError
    assert second.join().leader == second.id
    assert first.heartbeat() is errors.UnknownMemberIdError


def test_a_silent_member_is_expelled_and_cannot_commit(cluster, member):
    topic = cluster.new_topic()
    session_ms = 6000 if cluster.address == APACHE_KAFKA else 2000  # Apache Kafka allows no less.
    first, second = settle_together(member(), member(session_ms=session_ms))
    first.hear_of_rebalance()
    assert [m.member_id for m in first.join().members] == [first.id]
    assert second.commit(topic) is errors.UnknownMemberIdError


def test_a_member_too_slow_to_join_again_is_left_out(member):
    slow = settle_alone(member(rebalance_ms=2000))
    newcomer = member(rebalance_ms=2000)
    assert [m.member_id for m in newcomer.join().members] == [newcomer.id]
    assert slow.heartbeat() is errors.UnknownMemberIdError


def test_commits_pass_until_a_generation_ends(cluster, member):
    topic = cluster.new_topic()
    first = settle_alone(member())
    second = member()
    second.start_joining()
    first.hear_of_rebalance()
    assert first.commit(topic) is errors.NoError
    first.join()
    assert first.commit(topic) is errors.RebalanceInProgressError
    first.sync()
    assert first.commit(topic) is errors.NoError
    first.generation -= 1
    assert first.commit(topic) is errors.IllegalGenerationError


def test_an_outsider_commits_only_to_an_empty_group(cluster, member):
    topic = cluster.new_topic()
    insider = settle_alone(member())
    outsider = member()
    assert outsider.commit(topic) is errors.UnknownMemberIdError
    insider.leave()
    assert outsider.commit(topic) is errors.NoError


def test_members_must_share_an_assignor(member):
    settle_alone(member())
    assert member(protocol="roundrobin").apply() is errors.InconsistentGroupProtocolError


def test_a_consumer_resumes_from_its_groups_commit(cluster):
    topic = cluster.new_topic()
    group = unique("group")
    partition = TopicPartition(topic, 0)
    cluster.send(topic, [b"a", b"b"])
    first = cluster.consumer(topic, group_id=group)
    assert next(first).value == b"a"
    assert first.committed(partition) is None
    first.commit({partition: OffsetAndMetadata(1, "note", -1)})
    described = cluster.admin.describe_groups([group])[group]
    assert (described["group_state"], len(described["members"])) == ("Stable", 1)
    first.close()
    assert next(cluster.consumer(topic, group_id=group)).value == b"b"
    assert cluster.admin.list_group_offsets(group)[group][partition][:2] == (1, "note")
    assert group in [listed["group_id"] for listed in cluster.admin.list_groups()]


def test_deleting_a_topic_deletes_its_commits(cluster):
    topic = cluster.new_topic()
    group = unique("group")
    cluster.consumer(group_id=group).commit({TopicPartition(topic, 0): OffsetAndMetadata(0, "", -1)})
    assert cluster.admin.list_group_offsets(group)[group]
    cluster.admin.delete_topics([topic])
    eventually(lambda: not cluster.admin.list_group_offsets(group)[group])
