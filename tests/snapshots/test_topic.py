import time

import numpy as np
import pytest

from streamnb.errors import SnapshotError
from streamnb.snapshots import Damaged, Lineage, Progress, Snapshot
from streamnb.snapshots.format import encode
from streamnb.snapshots.spool import Encoded
from streamnb.snapshots.topic import ABANDONED_AFTER, SnapshotTopic
from streamnb.transport import Cluster, Writer
from tests.replicas import any_fleet, fleet

__all__ = ["any_fleet", "fleet"]

LINEAGE = Lineage(0, "cluster", "topic", "teaching")


@pytest.fixture
def open_store():
    clusters = []

    def opened(fleet):
        clusters.append(Cluster(fleet.settings().kafka))
        return SnapshotTopic(fleet.settings(), clusters[-1])

    yield opened
    for cluster in clusters:
        cluster.close()


def put(store, reached, size=200_000):
    progress = Progress(LINEAGE, {0: 0}, {0: reached})
    counts = np.random.default_rng(reached).random(size)
    store.put(progress, Encoded.of(encode(Snapshot({"counts": counts}, progress))))
    return progress.id, counts


def live_keys(broker, topic):
    broker.compact(topic, keep_tombstones=False)
    return {record.key.decode() for record in broker.records(topic)}


def after_first_chunk(monkeypatch, action):
    send = Writer.send

    def interrupted(writer, topic, messages, partition):
        delivery = send(writer, topic, messages, partition)
        if messages.keys.item(0).endswith(b"/0"):
            delivery.result(60)
            monkeypatch.undo()
            action()
        return delivery

    monkeypatch.setattr(Writer, "send", interrupted)


def test_a_model_larger_than_a_message_comes_back(any_fleet, open_store):
    id, counts = put(open_store(any_fleet), 5)
    other = open_store(any_fleet)
    assert [entry.id for entry in other.entries()] == [id]
    np.testing.assert_array_equal(other.load(id).state["counts"], counts)
    with Cluster(any_fleet.settings().kafka) as cluster:
        assert cluster.config(any_fleet.snapshots)["cleanup.policy"] == "compact"


def test_a_topic_of_one_partition_small_messages_and_strangers_serves(any_fleet, open_store):
    any_fleet.cluster.new_topic(name=any_fleet.snapshots, cleanup_policy="compact", max_message_bytes=20_000)
    any_fleet.cluster.send(any_fleet.snapshots, [b"\xff", b"{}", None], key=b"\xfe")
    store = open_store(any_fleet)
    id, counts = put(store, 5, size=10_000)
    assert [entry.id for entry in store.entries()] == [id]
    np.testing.assert_array_equal(store.load(id).state["counts"], counts)


def test_racing_writers_leave_two_whole_snapshots(fleet, open_store, monkeypatch):
    written = []
    after_first_chunk(monkeypatch, lambda: written.append(put(open_store(fleet), 7)))
    written.append(put(open_store(fleet), 5))
    reader = open_store(fleet)
    assert len(reader.entries()) == 2
    for id, counts in written:
        np.testing.assert_array_equal(reader.load(id).state["counts"], counts)


def test_a_dead_writers_chunks_never_load_and_go_once_abandoned(fleet, broker, open_store, monkeypatch):
    store = open_store(fleet)
    whole, _ = put(store, 5)
    after_first_chunk(monkeypatch, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        put(open_store(fleet), 7)
    assert [entry.id for entry in store.entries()] == [whole]
    store.remove_abandoned(time.time())
    assert not all(key.startswith(whole) for key in live_keys(broker, fleet.snapshots))
    store.remove_abandoned(time.time() + ABANDONED_AFTER + 1)
    assert live_keys(broker, fleet.snapshots) == {whole, *(f"{whole}/{index}" for index in range(4))}


@pytest.mark.parametrize("chunk", [None, b"wrong"], ids=["missing", "wrong"])
def test_only_a_whole_snapshot_loads(fleet, broker, open_store, chunk):
    store = open_store(fleet)
    id, _ = put(store, 5)
    fleet.cluster.send(fleet.snapshots, [chunk], key=f"{id}/3".encode(), partition=1)
    broker.compact(fleet.snapshots)
    store.entries()
    with pytest.raises(Damaged):
        store.load(id)


def test_a_newer_format_is_refused(fleet, open_store):
    store = open_store(fleet)
    store.create()
    fleet.cluster.send(fleet.snapshots, [b'{"version": 99, "record": []}'], key=b"later", partition=0)
    with pytest.raises(SnapshotError, match="format 99"):
        store.entries()


def test_publishing_keeps_two_snapshots_and_no_stray_chunk(fleet, broker, open_store):
    replica = fleet.start("snapshots.keep_hourly=0", "snapshots.keep_daily=0")
    for _ in range(4):
        fleet.label(2)
        replica.catch_up().save()
    entries = open_store(fleet).entries()
    assert [entry.progress.learned for entry in entries] == [6, 8]
    ids = {entry.id for entry in entries}
    assert {key.partition("/")[0] for key in live_keys(broker, fleet.snapshots)} == ids
    assert {file.stem for file in fleet.files()} == ids
