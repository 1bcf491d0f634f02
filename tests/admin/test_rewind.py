import json

import pytest
from click.testing import CliRunner
from kafka import TopicPartition

from streamnb.cli import main
from tests.replicas import acceptance, any_fleet, fleet

__all__ = ["any_fleet", "fleet"]


def snapshots(fleet, *arguments, overrides=(), disk="operator"):
    settings = [part for override in fleet.overrides(*overrides, disk=disk) for part in ("--set", override)]
    return CliRunner().invoke(main, ["snapshots", *arguments, *settings], catch_exceptions=False)


def listed(fleet, **options):
    return json.loads(snapshots(fleet, "list", "--json", **options).stdout)["snapshots"]


def poison(fleet, *overrides):
    """Offsets 0 to 5 are good, 6 to 9 bad, and 10 to 11 good. Snapshots stand at 4 and 12."""
    fleet.label(4)
    fleet.run(*overrides)
    fleet.label(2)
    fleet.label(4, "bad")
    fleet.label(2)
    fleet.run(*overrides)
    return [snapshot["id"] for snapshot in listed(fleet, overrides=overrides, disk="a")]


def classes(replica):
    return {name: round(weight) for name, weight in replica.model.describe().classes.items()}


def test_a_bad_batch_is_undone_and_a_stale_replica_cannot_bring_it_back(any_fleet):
    good = poison(any_fleet)[0]
    stale = any_fleet.start(disk="stale")
    assert snapshots(any_fleet, "rewind", "--to", good, "--skip", "0:6-9").exit_code == 0
    for _ in range(3):
        any_fleet.label(2)
        stale.catch_up().save()
    assert "bad" in classes(stale.kill())
    assert [classes(any_fleet.run(disk=disk)) for disk in ("stale", "empty")] == [{"a": 7, "b": 7}] * 2


def test_purging_leaves_only_the_new_lineage_and_a_stale_replica_adds_nothing(fleet, broker):
    poison(fleet)
    stale = fleet.start(disk="stale")
    snapshots(fleet, "rewind", "--to", "nothing", "--skip", "0:6-9")
    assert snapshots(fleet, "purge", disk="a").exit_code == 1
    assert len(json.loads(snapshots(fleet, "purge", "--yes", "--json", disk="a").stdout)["snapshots"]) == 4
    fleet.label(2)
    stale.catch_up().save()
    (survivor,) = listed(fleet, disk="a")
    broker.compact(fleet.snapshots, keep_tombstones=False)
    assert all(record.key.decode().startswith(survivor["id"]) for record in broker.records(fleet.snapshots))
    assert classes(fleet.run()) == {"a": 5, "b": 5}


def test_without_a_snapshots_topic_the_folder_is_rewound(fleet):
    good = poison(fleet, "topics.snapshots=")[0]
    snapshots(fleet, "rewind", "--to", good, "--skip", "0:6-9", overrides=["topics.snapshots="], disk="a")
    assert classes(fleet.run("topics.snapshots=")) == {"a": 4, "b": 4}


def test_relearning_under_new_settings_keeps_earlier_skips_until_told_otherwise(fleet):
    poison(fleet)
    textbook = ["model.scoring=textbook"]
    snapshots(fleet, "rewind", "--to", "nothing", "--skip", "0:6-9")
    snapshots(fleet, "rewind", "--to", "nothing", overrides=textbook)
    assert classes(fleet.run(*textbook)) == {"a": 4, "b": 4}
    assert "model.scoring" in fleet.refusal()
    snapshots(fleet, "rewind", "--to", "nothing", "--unskip", overrides=textbook)
    assert classes(fleet.run(*textbook))["bad"] == 4


@pytest.mark.parametrize(
    ("skip", "cause"),
    [
        ("0:3-9", "already learned partition 0 up to offset 3"),
        ("0:6-12", "labels yet to come"),
        ("1:6-9", "has partitions 0 to 0"),
        ("0:9-6", "no range"),
    ],
)
def test_a_range_that_cannot_be_meant_is_refused(fleet, skip, cause):
    ids = poison(fleet)
    result = snapshots(fleet, "rewind", "--to", ids[0], "--skip", skip)
    assert result.exit_code and cause in result.stderr
    assert {snapshot["id"] for snapshot in listed(fleet)} == set(ids)


def test_rewinding_past_retention_needs_the_gap_accepted(fleet, broker):
    rewind = "rewind", "--to", poison(fleet)[0], "--skip", "0:6-9"
    broker.trim(fleet.labeled, 10)
    refusal = snapshots(fleet, *rewind).stderr
    assert "2 offsets" in refusal
    snapshots(fleet, *rewind, overrides=[acceptance(refusal)])
    assert classes(fleet.run()) == {"a": 3, "b": 3}


def test_a_damaged_rewind_does_not_fall_back_to_the_bad_model(fleet, broker):
    poison(fleet)
    id = json.loads(snapshots(fleet, "rewind", "--to", "nothing", "--skip", "0:6-9", "--json").stdout)["id"]
    fleet.cluster.send(fleet.snapshots, [None], key=f"{id}/0".encode(), partition=1)
    broker.compact(fleet.snapshots)
    assert "rewind` again" in fleet.refusal()
    assert "lacks chunk" in snapshots(fleet, "purge", "--yes").stderr
    assert len(listed(fleet)) == 3


def test_the_list_shows_each_id_whole(fleet):
    ids = poison(fleet)
    table = snapshots(fleet, "list").stdout
    assert all(id in table for id in ids) and "0:12" in table


def test_rewinding_to_nothing_says_how_many_labels_retention_has_taken(any_fleet):
    any_fleet.label(30)
    any_fleet.run()
    any_fleet.cluster.admin.delete_records({TopicPartition(any_fleet.labeled, 0): 28})
    refusal = snapshots(any_fleet, "rewind", "--to", "nothing")
    assert refusal.exit_code == 1
    assert "labels at 28 offsets would go" in refusal.stderr
    assert any_fleet.run().model.learned == 30

    accepted = snapshots(any_fleet, "rewind", "--to", "nothing", "--json", overrides=[acceptance(refusal.stderr)])
    assert json.loads(accepted.stdout)["lost_offsets"] == 28
    assert any_fleet.run().model.learned == 2
    assert snapshots(any_fleet, "rewind", "--to", "nothing").exit_code == 0


def test_rewinding_to_nothing_counts_the_labels_of_an_earlier_topic(fleet, broker):
    fleet.label(6)
    fleet.run()
    broker.recreate_topic(fleet.labeled)
    fleet.label(2)
    assert fleet.run(acceptance(fleet.refusal())).model.learned == 8
    assert "labels at 6 offsets would go" in snapshots(fleet, "rewind", "--to", "nothing").stderr
