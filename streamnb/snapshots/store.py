"""What the state folder and the snapshots topic have in common, and which snapshots they keep."""

from collections.abc import Sequence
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
    kind: str

    def entries(self) -> list[Entry]: ...

    def describe(self, id: str) -> str:
        """Where a snapshot is, for messages."""

    def load(self, id: str) -> Snapshot:
        """Raises Damaged unless the snapshot is whole."""

    def put(self, progress: Progress, encoded: Encoded) -> None: ...

    def remove(self, id: str) -> None: ...

    def set_aside(self, id: str) -> None:
        """Keeps a damaged snapshot, but lists it no more."""


def prune(store: Store, latest: Progress, settings: SnapshotSettings) -> None:
    """Removes the surplus of `latest`'s lineage. Other lineages stay until they are purged."""
    held = {entry.id: entry.progress for entry in store.entries() if entry.progress}
    same_lineage = [progress for progress in held.values() if progress.lineage == latest.lineage]
    unwanted = surplus(same_lineage, settings.keep_hourly, settings.keep_daily)
    for id, progress in held.items():
        if progress in unwanted:
            store.remove(id)


def surplus(snapshots: Sequence[Progress], hourly: int, daily: int) -> list[Progress]:
    """Those that two others have passed, but for the first of each recent hour and day."""
    kept = _first_of_each(HOUR, hourly, snapshots) + _first_of_each(DAY, daily, snapshots)
    return [
        snapshot
        for snapshot in snapshots
        if snapshot not in kept and sum(other.passes(snapshot) for other in snapshots) >= 2
    ]


def _first_of_each(period: int, count: int, snapshots: Sequence[Progress]) -> list[Progress]:
    newest_first = sorted(snapshots, key=lambda snapshot: snapshot.time, reverse=True)
    return list({snapshot.time // period: snapshot for snapshot in newest_first}.values())[:count]
