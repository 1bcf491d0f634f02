"""Undoing labels: a new lineage from a kept snapshot or from nothing, and the purge of older ones."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from streamnb.errors import SnapshotError
from streamnb.settings import Settings
from streamnb.snapshots import Progress, Skip, Snapshot
from streamnb.snapshots.folder import StateFolder
from streamnb.snapshots.format import encode
from streamnb.snapshots.spool import Encoded
from streamnb.snapshots.start import (
    LabeledLog,
    Start,
    gap_size,
    load_start,
    new_start,
    onto_topic,
    past_gap,
    require_accepted_gap,
)
from streamnb.snapshots.store import Entry, furthest, progress_of
from streamnb.snapshots.topic import SnapshotTopic
from streamnb.transport import Cluster
from streamnb.worker.checkpoints.labeled_log import labeled_log

NOTHING = "nothing"


def kept_snapshots(settings: Settings, cluster: Cluster) -> list[Entry]:
    """Lists the snapshots in this machine's state folder and in the topic, oldest first."""
    entries = StateFolder(settings.snapshots.dir).entries()
    if settings.topics.snapshots:
        entries += SnapshotTopic(settings, cluster).entries()
    return sorted(entries, key=lambda entry: entry.progress.time if entry.progress else 0)


def rewind(settings: Settings, cluster: Cluster, to: str, skips: Sequence[Skip], *, unskip: bool) -> Progress:
    """Stores the first snapshot of a lineage that outranks all others. Workers join it as they restart."""
    entries = kept_snapshots(settings, cluster)
    log = labeled_log(cluster, settings)
    start = new_start(log, settings) if to == NOTHING else _kept_start(to, entries, log, settings)
    newest = _newest(entries)
    if to == NOTHING and newest and log.taught(newest.lineage):
        start = _reaching_back(start, newest)
    if newest and log.taught(newest.lineage) and not unskip:
        skips = [*skips, *newest.lineage.skips]
    for skip in skips:
        _require_unlearned(skip, start, log)
    lineage = replace(
        start.progress.lineage,
        generation=newest.lineage.generation + 1 if newest else 1,
        skips=tuple(sorted({*skips, *_behind(start.progress)})),
    )
    progress = replace(start.progress, lineage=lineage, learned=start.model.learned, time=time.time())
    start = start._replace(progress=progress)
    if gone := _labels_that_would_go(progress, newest, log):
        refusal = (
            f"cannot rewind to {to}: the labels at {gone:,} offsets would go for good, since "
            f"{settings.topics.labeled} no longer holds them. Rewind to a later snapshot"
        )
        require_accepted_gap(start, settings, refusal)
    progress = past_gap(start, log).progress
    snapshot = Snapshot(start.model.state(keep_samples=True), progress)
    _store(Encoded.of(encode(snapshot)), progress, settings, cluster)
    return progress


def purge(settings: Settings, cluster: Cluster) -> list[Entry]:
    """Removes every snapshot of an older generation, once one of the newest has proved whole."""
    entries = kept_snapshots(settings, cluster)
    newest = _newest(entries)
    if newest is None:
        return []
    survivor = next(entry for entry in entries if entry.progress == newest)
    survivor.store.load(survivor.id)
    older = [e for e in entries if e.progress and e.progress.lineage.generation < newest.lineage.generation]
    for entry in older:
        entry.store.remove(entry.id)
    return older


def _reaching_back(start: Start, newest: Progress) -> Start:
    """Moves a start from nothing back to where the newest model began, since it lacks the labels from there on."""
    if start.progress.next != start.progress.first:  # The seed is a backup, with offsets of its own.
        return start
    first = {p: min(newest.first.get(p, 0), offset) for p, offset in start.progress.first.items()}
    return start._replace(progress=replace(start.progress, first=first, next=first))


def _labels_that_would_go(progress: Progress, newest: Progress | None, log: LabeledLog) -> int:
    """Counts the labels that the newest model holds, and that the rewound one could not learn again."""
    if newest is None or not log.taught(newest.lineage):
        return gap_size(progress, log)
    has_same_seed = newest.lineage.seed == progress.lineage.seed
    from_earlier_topic = max(newest.lineage.inherited - progress.lineage.inherited, 0) if has_same_seed else 0
    return max(gap_size(progress, log) + progress.lost - newest.lost, 0) + from_earlier_topic


def _newest(entries: list[Entry]) -> Progress | None:
    return furthest(progress_of(entries))


def _kept_start(id: str, entries: list[Entry], log: LabeledLog, settings: Settings) -> Start:
    entry = next((entry for entry in entries if entry.id == id), None)
    if entry is None:
        raise SnapshotError(f"there is no snapshot {id}: `streamnb snapshots list` shows those that are kept")
    start = load_start(entry, settings)
    return start if log.taught(start.progress.lineage) else onto_topic(start, log)


def _behind(progress: Progress) -> list[Skip]:
    """The ranges that the model has begun to pass over, which no rewind to it can bring back."""
    return [skip for skip in progress.lineage.skips if skip.first < progress.next.get(skip.partition, 0)]


def _require_unlearned(skip: Skip, start: Start, log: LabeledLog) -> None:
    """Refuses a skip that lies outside the log, or that covers labels which the start has learned."""
    progress = start.progress
    partition = skip.partition
    if partition not in log.end:
        raise SnapshotError(f"cannot skip {skip}: the labeled topic has partitions 0 to {len(log.end) - 1}")
    if skip.last >= log.end[partition]:
        raise SnapshotError(
            f"cannot skip {skip}: that would drop labels yet to come, "
            f"as the last offset of partition {partition} is {log.end[partition] - 1}"
        )
    first = max(skip.first, progress.first.get(partition, 0))
    stop = progress.next.get(partition, 0)
    if progress.lineage.wanted(partition, first, min(skip.last + 1, stop)):
        raise SnapshotError(
            f"cannot skip {skip}: {start.source} has already learned partition {partition} up to offset "
            f"{stop - 1}. Rewind to an earlier snapshot, or to {NOTHING}"
        )


def _store(encoded: Encoded, progress: Progress, settings: Settings, cluster: Cluster) -> None:
    """Puts the snapshot in the snapshots topic or, if there is none, in the state folder."""
    if settings.topics.snapshots:
        SnapshotTopic(settings, cluster).put(progress, encoded)
        return
    folder = StateFolder(settings.snapshots.dir)
    with folder.claim():
        folder.put(progress, encoded)
