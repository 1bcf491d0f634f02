"""The snapshot format, and where snapshots are kept."""

from streamnb.errors import Damaged
from streamnb.snapshots.files import load_model, read_snapshot, save_model, write_snapshot
from streamnb.snapshots.format import Snapshot
from streamnb.snapshots.progress import Lineage, Mark, Marks, Offsets, Progress, Skip

__all__ = [
    "Damaged",
    "Lineage",
    "Mark",
    "Marks",
    "Offsets",
    "Progress",
    "Skip",
    "Snapshot",
    "load_model",
    "read_snapshot",
    "save_model",
    "write_snapshot",
]
