"""What the state folder and the snapshots topic have in common, and which snapshots they keep."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from streamnb.settings.service import SnapshotSettings
from streamnb.snapshots.format import Snapshot
from streamnb.snapshots.progress import Progress
from streamnb.snapshots.spool import Encoded

HOUR = 3600
DAY = 86400


class Entry(NamedTuple):
    """A stored snapshot. Its progress is None if even that cannot be read."""

    store: "Store"
    id: str
    size: int
    progress: Progress | None


class Store(Protocol):
    """A place that keeps snapshots by their ids."""

    kind: str

    def entries(self) -> list[Entry]: ...

    def describe(self, id: str) -> str:
        """Where a snapshot is, for messages."""

    def load(self, id: str) -> Snapshot:
        """Reads a snapshot, and raises Damaged unless it is whole."""

    def put(self, progress: Progress, encoded: Encoded) -> None: ...

    def remove(self, id: str) -> None: ...

    def set_aside(self, id: str) -> None:
        """Keeps a damaged snapshot, but lists it no more."""


def progress_of(entries: Iterable[Entry]) -> list[Progress]:
    """The progress of each entry that has a readable one."""
    return [entry.progress for entry in entries if entry.progress]


def furthest(snapshots: Iterable[Progress]) -> Progress | None:
    return max(snapshots, key=lambda progress: progress.rank, default=None)


def prune(store: Store, latest: Progress, settings: SnapshotSettings) -> None:
    """Removes the surplus of `latest`'s lineage. Other lineages stay until they are purged."""
    held = {entry.id: entry.progress for entry in store.entries() if entry.progress}
    same_lineage = [progress for progress in held.values() if progress.lineage == latest.lineage]
    unwanted = surplus(same_lineage, settings.keep_hourly, settings.keep_daily)
    for id, progress in held.items():
        if progress in unwanted:
            store.remove(id)


def surplus(snapshots: Sequence[Progress], hourly: int, daily: int) -> list[Progress]:
    """The snapshots that two others have passed, but for the first of each recent hour and day."""
    kept = _first_of_each(HOUR, hourly, snapshots) + _first_of_each(DAY, daily, snapshots)
    return [
        snapshot
        for snapshot in snapshots
        if snapshot not in kept and sum(other.passes(snapshot) for other in snapshots) >= 2
    ]


def _first_of_each(period: int, count: int, snapshots: Sequence[Progress]) -> list[Progress]:
    """The first snapshot in each of the last `count` periods that have one."""
    newest_first = sorted(snapshots, key=lambda snapshot: snapshot.time, reverse=True)
    firsts = {snapshot.time // period: snapshot for snapshot in newest_first}
    return list(firsts.values())[:count]
