import errno
import os
import struct
import threading
import time

import pytest
from crc32c import crc32c

from streamnb.model import Model
from streamnb.snapshots import read_snapshot, save_model
from streamnb.testing import Broker
from streamnb.transport import Cluster
from tests.batches import batch_for
from tests.clusters import eventually
from tests.replicas import acceptance, any_fleet, fleet

__all__ = ["any_fleet", "fleet"]

DISK_ONLY = "topics.snapshots="


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 4
    path.write_bytes(data)


def seed(fleet, samples):
    model = Model(fleet.settings())
    path = fleet.folder / "seed.snb"
    model.learn(batch_for(model, [{"label": "c", "text": "old"}] * samples, labeled=True))
    save_model(model, path)
    return f"snapshots.seed={path}"


def fill_disk(monkeypatch, code=errno.ENOSPC):
    def fail(_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fail)


def test_each_label_counts_once_across_a_kill(any_fleet):
    any_fleet.label(10)
    replica = any_fleet.start().catch_up().save()
    any_fleet.label(5)
    replica.catch_up().kill()
    restarted = any_fleet.start()
    assert (restarted.model.learned, restarted.offsets) == (10, {0: 10})
    assert restarted.catch_up().model.learned == 15


def test_the_loop_goes_on_while_a_snapshot_is_written(fleet, monkeypatch):
    fleet.label(4)
    replica = fleet.start("snapshots.every=1ms").catch_up()
    release = threading.Event()
    monkeypatch.setattr(os, "fsync", lambda _: release.wait())
    eventually(lambda: replica.checkpoints.due(replica.offsets, time.monotonic(), publisher=False))
    replica.checkpoints.start_due(replica.model, replica.offsets, time.monotonic(), publisher=False)
    fleet.label(3)
    assert not replica.catch_up().checkpoints.due(replica.offsets, time.monotonic(), publisher=False)
    release.set()
    state, progress = read_snapshot(eventually(fleet.files)[0])
    assert (Model.restore(state).learned, progress.next) == (4, {0: 4})


def test_a_snapshot_is_due_a_period_after_the_last(fleet):
    fleet.label(4)
    replica = fleet.start("snapshots.every=1h").catch_up()
    now = time.monotonic()
    due = [replica.checkpoints.due(replica.offsets, now + later, publisher=False) for later in (3000, 3600)]
    assert due == [False, True]


def test_an_unchanged_model_is_not_saved_again(fleet, broker):
    fleet.run()
    assert fleet.files() == []
    fleet.label(4)
    fleet.run()
    before = fleet.files(), broker.end_offsets(fleet.snapshots)
    fleet.run()
    assert (fleet.files(), broker.end_offsets(fleet.snapshots)) == before


def test_a_second_process_may_not_share_the_folder(fleet):
    first = fleet.start()
    assert "another worker is using the state folder" in fleet.refusal()
    first.kill()
    assert fleet.start().offsets == {0: 0}


def test_a_snapshots_topic_that_may_not_be_written_stops_the_worker(fleet, monkeypatch):
    ensure = Cluster.ensure
    monkeypatch.setattr(Cluster, "ensure", lambda *a, **k: ensure(*a, **k)._replace(operations={"READ"}))
    assert "permission denied (WRITE)" in fleet.refusal()


# Storage fails


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: flip(path, -50),
        lambda path: flip(path, 45),
        lambda path: flip(path, 8),
        lambda path: path.write_bytes(path.read_bytes()[:900]),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_text("<html>"),
    ],
    ids=["in the model", "in the offsets", "in the version", "truncated", "empty", "foreign"],
)
def test_a_damaged_file_is_kept_and_the_one_before_is_used(fleet, damage):
    for _ in range(2):
        fleet.label(5)
        fleet.run(DISK_ONLY)
    latest = fleet.files()[-1]
    damage(latest)
    evidence = latest.read_bytes()
    replica = fleet.start(DISK_ONLY)
    assert (replica.model.learned, replica.catch_up().model.learned) == (5, 10)
    assert latest.with_suffix(".damaged").read_bytes() == evidence


def test_the_topic_stands_in_for_a_damaged_file(fleet):
    fleet.label(5)
    fleet.run()
    flip(fleet.files()[0], -50)
    assert fleet.start().save().model.learned == 5
    assert read_snapshot(fleet.files()[0]).progress.learned == 5


def test_with_no_whole_snapshot_a_trimmed_topic_is_a_gap(fleet, broker):
    fleet.label(8)
    fleet.run(DISK_ONLY)
    flip(fleet.files()[0], -50)
    broker.trim(fleet.labeled, 6)
    assert "6 offsets" in fleet.refusal(DISK_ONLY)
    assert fleet.run(DISK_ONLY, acceptance(fleet.refusal(DISK_ONLY))).model.learned == 2


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk_is_found_at_the_start(fleet, monkeypatch, code):
    fill_disk(monkeypatch, code)
    refusal = fleet.refusal()
    assert os.strerror(code) in refusal and "snapshots.dir" in refusal


def test_a_disk_that_fills_later_is_counted_and_keeps_the_last_file(fleet, monkeypatch):
    fleet.label(5)
    replica = fleet.start().catch_up().save()
    good = set((fleet.folder / "a").iterdir())
    fleet.label(5)
    fill_disk(monkeypatch)
    replica.catch_up().checkpoints.due(replica.offsets, time.monotonic(), publisher=True)
    disk, topic = replica.save().checkpoints.save_statuses().values()
    assert (disk.written, disk.failures, topic.written, topic.failures) == (1, 1, 2, 0)
    assert disk.age > 0
    assert set((fleet.folder / "a").iterdir()) == good
    monkeypatch.undo()
    assert not replica.save().checkpoints.due(replica.offsets, time.monotonic(), publisher=True)
    assert replica.checkpoints.save_statuses()["disk"].age == 0


def test_a_lost_disk_is_restored_from_the_topic(any_fleet):
    any_fleet.label(7)
    any_fleet.run()
    replica = any_fleet.start(disk="empty")
    assert (replica.model.learned, replica.offsets) == (7, {0: 7})


def test_the_disk_is_saved_while_the_brokers_are_away(fleet, broker):
    fleet.label(3)
    replica = fleet.start().catch_up()
    with broker.outage():
        replica.save(publisher=False)
    assert read_snapshot(fleet.files()[0]).progress.learned == 3


def test_a_lagging_replica_displaces_nothing(fleet, broker):
    fleet.label(3)
    lagging = fleet.start(disk="b").catch_up()
    fleet.label(3)
    fleet.run()
    published = broker.end_offsets(fleet.snapshots)
    lagging.save()
    assert broker.end_offsets(fleet.snapshots) == published
    assert fleet.start(disk="c").model.learned == 6


def test_a_replica_that_began_late_displaces_nothing(fleet, broker):
    fleet.label(6)
    early = fleet.start().catch_up()
    broker.trim(fleet.labeled, 6)
    late = fleet.start(disk="b")
    early.save()
    for _ in range(3):
        fleet.label(5)
        late.catch_up().save()
    assert late.kill().model.learned == 15
    assert fleet.run(disk="b").model.learned == 21


def test_an_unseeded_replica_displaces_nothing(fleet):
    seeded = seed(fleet, 50)
    fleet.label(2)
    unseeded = fleet.start(disk="b")
    fleet.run(seeded)
    for _ in range(3):
        fleet.label(2)
        unseeded.catch_up().save()
    assert fleet.run(seeded, disk="c").model.learned == 58
    assert fleet.run(disk="d").model.learned == 58


def test_a_newer_format_stops_the_worker(fleet):
    fleet.label(2)
    fleet.run()
    data = bytearray(fleet.files()[0].read_bytes()[:-4])
    data[8] = 9
    fleet.files()[0].write_bytes(data + struct.pack("<I", crc32c(data)))
    assert "format 9" in fleet.refusal()


def test_other_teaching_settings_stop_the_worker(fleet):
    fleet.label(2)
    fleet.run()
    refusal = fleet.refusal("model.scoring=textbook", disk="b")
    assert "model.scoring" in refusal and "rewind --to nothing" in refusal


def test_settings_that_taught_nothing_may_be_mended(fleet):
    fleet.label(4)
    assert fleet.run("samples.label=lable").model.learned == 0
    assert fleet.run().model.learned == 4


def test_a_longer_ignore_only_drops_those_fields(fleet):
    fleet.label(4)
    lineage = fleet.run().checkpoints.lineage
    replica = fleet.start("samples.ignore=size")
    assert (replica.model.learned, replica.checkpoints.lineage) == (4, lineage)
    assert [field.name for field in replica.model.describe().fields] == ["text"]


# Seeds


def test_a_seed_counts_once(fleet):
    seeded = seed(fleet, 20)
    fleet.label(4)
    assert [fleet.run(seeded).model.learned for _ in range(2)] == [24, 24]


def test_a_seed_never_replaces_a_model(fleet):
    fleet.label(4)
    fleet.run()
    assert "did not grow from the seed" in fleet.refusal(seed(fleet, 20))


def test_a_backup_as_the_seed_goes_on_from_its_offsets(fleet):
    fleet.label(4)
    fleet.run(DISK_ONLY)
    fleet.label(2)
    assert fleet.run(DISK_ONLY, f"snapshots.seed={fleet.files()[0]}", disk="b").model.learned == 6


# The log changes


def test_a_snapshot_behind_retention_yields_to_the_topics(fleet, broker):
    fleet.label(4)
    fleet.run(disk="old")
    fleet.label(6)
    fleet.run()
    broker.trim(fleet.labeled, 9)
    assert [fleet.run(disk=disk).model.learned for disk in ("old", "empty")] == [10, 10]


def test_a_running_replica_behind_retention_recovers_from_the_topic(fleet, broker):
    fleet.label(4)
    behind = fleet.start(disk="b").catch_up()
    fleet.label(6)
    fleet.run()
    broker.trim(fleet.labeled, 9)
    model, offsets = behind.save(publisher=False).checkpoints.restore()
    assert (model.learned, offsets) == (10, {0: 10})


def test_a_gap_stops_the_worker_and_its_token_fits_no_later_gap(fleet, broker):
    fleet.label(4)
    fleet.run()
    fleet.label(6)
    broker.trim(fleet.labeled, 7)
    refusal = fleet.refusal()
    assert "3 offsets" in refusal
    assert fleet.refusal("snapshots.accept_gap=true") == refusal
    assert fleet.run(acceptance(refusal)).model.learned == 7
    assert fleet.run(disk="b").model.learned == 7
    fleet.label(5)
    broker.trim(fleet.labeled, 12)
    assert "2 offsets" in fleet.refusal(acceptance(refusal))


@pytest.mark.parametrize("later", [2, 9], ids=["shorter", "longer"])
def test_a_topic_made_again_stops_the_worker_and_its_token_fits_once(fleet, broker, later):
    fleet.label(5)
    fleet.run()
    fleet.run(disk="stale")
    broker.recreate_topic(fleet.labeled)
    fleet.label(later)
    refusal = fleet.refusal()
    assert "is a new topic" in refusal
    lives = [fleet.run(acceptance(refusal), disk=disk) for disk in ("a", "a", "stale")]
    assert [life.model.learned for life in lives] == [5 + later] * 3
    broker.recreate_topic(fleet.labeled)
    assert "is a new topic" in fleet.refusal(acceptance(refusal))


@pytest.mark.parametrize(("later", "confirmed", "kept"), [(0, False, 5), (9, True, 5), (9, False, 0)])
def test_a_model_is_saved_after_its_topic_went_unless_it_may_mix_two(fleet, broker, later, confirmed, kept):
    fleet.label(5)
    replica = fleet.start().catch_up()
    if confirmed:
        replica.checkpoints.confirm(replica.offsets)
    broker.recreate_topic(fleet.labeled)
    fleet.label(later)
    replica.save()
    assert sum(read_snapshot(file).progress.learned for file in fleet.files()) == kept


def test_another_cluster_stops_the_worker(fleet):
    fleet.label(5)
    fleet.run()
    with Broker() as other:
        other.create_topic(fleet.labeled)
        elsewhere = f"kafka.bootstrap={other.address}"
        refusal = fleet.refusal(elsewhere)
        assert "learned on cluster" in refusal
        assert fleet.run(elsewhere, acceptance(refusal)).model.learned == 5


def test_a_shorter_log_stops_the_worker_and_is_not_learned_again(fleet, broker):
    fleet.label(4)
    fleet.label(4)
    fleet.run()
    broker.truncate(fleet.labeled, 4)
    refusal = fleet.refusal()
    assert "shorter than the model's offsets" in refusal
    assert fleet.run(acceptance(refusal)).model.learned == 8
    fleet.label(1)
    assert fleet.run(disk="b").model.learned == 9


def test_an_added_partition_is_read_from_its_beginning(fleet, broker):
    fleet.label(4)
    fleet.run()
    broker.add_partitions(fleet.labeled, 2)
    assert fleet.start().offsets == {0: 4, 1: 0}
