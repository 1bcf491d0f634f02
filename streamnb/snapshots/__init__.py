"""The snapshot format, and where snapshots are kept."""

from streamnb.snapshots.files import load_model, read_snapshot, save_model, write_snapshot
from streamnb.snapshots.format import Damaged, Snapshot
from streamnb.snapshots.progress import Lineage, Offsets, Progress, Skip

__all__ = [
    "Damaged",
    "Lineage",
    "Offsets",
    "Progress",
    "Skip",
    "Snapshot",
    "load_model",
    "read_snapshot",
    "save_model",
    "write_snapshot",
]
