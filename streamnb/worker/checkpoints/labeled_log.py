"""The labeled topic as a start sees it, and the marks by which a model knows that it is still the same log."""

from functools import partial

import numpy as np
from crc32c import crc32c

from streamnb.settings import Settings
from streamnb.snapshots import Mark, Marks, Offsets
from streamnb.snapshots.start import LabeledLog
from streamnb.transport import Cluster, Records, Topic
from streamnb.worker.feedback.lookup import Lookup, Place


def labeled_log(cluster: Cluster, settings: Settings) -> LabeledLog:
    """Measures the labeled topic."""
    topic = cluster.require(settings.topics.labeled, "topics.labeled")
    first = cluster.first_offsets(topic)
    end = cluster.end_offsets(topic)
    replaced = partial(_replaced, cluster, topic, first, end)
    return LabeledLog(cluster.id(), topic.id, first, end, replaced, partial(_first_newer, cluster, topic))


def marks_after(records: Records, before: Marks) -> Marks:
    """The marks of a model that had those `before`, and has now read these records."""
    if records.size == 0:
        return before
    marks = dict(before)
    firsts = np.flatnonzero(np.diff(records.partitions, prepend=-1))
    lasts = np.append(firsts[1:], records.size) - 1
    newest_times = np.maximum.reduceat(records.timestamps, firsts)
    for last, newest in zip(lasts.tolist(), newest_times.tolist(), strict=True):
        partition, offset = records.position(last)
        if not _may_be_stand_in(records, last):
            earlier = before[partition].newest if partition in before else newest
            marks[partition] = Mark(offset, _checksum(records, last), max(newest, earlier))
    return marks


def _checksum(records: Records, row: int) -> int:
    head = b"%d %b" % (records.timestamps[row], records.keys.item(row) or b"")
    return crc32c(records.values.item(row) or b"", crc32c(head))


def _may_be_stand_in(records: Records, row: int) -> bool:
    """Whether the record may stand for an unreadable batch. That depends on a setting, so it is no mark."""
    return bool(records.values.lengths[row] == 0)


def _replaced(cluster: Cluster, topic: Topic, first: Offsets, end: Offsets, marks: Marks) -> list[int]:
    """The partitions that hold another record where the mark's was, or none though compaction cannot have taken it."""
    held = {p: mark for p, mark in marks.items() if first.get(p, 0) <= mark.offset < end.get(p, 0)}
    if not held:
        return []
    is_unchanged: dict[int, bool] = {}
    with Lookup(cluster, topic, "topics.labeled") as lookup:
        for records in lookup.find(Place(p, mark.offset) for p, mark in held.items()):
            for row, partition in enumerate(records.partitions.tolist()):
                is_same = _checksum(records, row) == held[partition].checksum or _may_be_stand_in(records, row)
                is_unchanged[partition] = is_same
    may_have_gaps = len(is_unchanged) < len(held) and _may_be_compacted(cluster, topic)
    return [partition for partition in held if not is_unchanged.get(partition, may_have_gaps)]


def _may_be_compacted(cluster: Cluster, topic: Topic) -> bool:
    return "compact" in cluster.config(topic.name).get("cleanup.policy", "compact")


def _first_newer(cluster: Cluster, topic: Topic, marks: Marks) -> Offsets:
    """The offset of the first record that is newer than all up to its partition's mark, where there is one."""
    found = {p: cluster.offsets_since(topic, max(mark.newest + 1, 0)).get(p) for p, mark in marks.items()}
    return {partition: offset for partition, offset in found.items() if offset is not None}
