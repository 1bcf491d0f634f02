"""Snapshots as files: whole or absent, and readable by their user alone."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from streamnb.errors import SnapshotError
from streamnb.model import Model
from streamnb.settings import Settings
from streamnb.snapshots.format import Snapshot, decode, encode

PARTIAL = ".partial"


def save_model(model: Model, path: str | os.PathLike[str], keep_samples: bool = False) -> None:
    """Tunes the model, since nothing can be refitted without the samples, and writes it."""
    model.tune()
    if not keep_samples:
        model.forget_withdrawn()
    write_snapshot(path, Snapshot(model.state(keep_samples=keep_samples)))


def load_model(path: str | os.PathLike[str], settings: Settings | None = None) -> Model:
    """Reads a model. Without `settings`, it keeps those that it was made under."""
    return Model.restore(read_snapshot(path).state, settings)


def read_snapshot(path: str | os.PathLike[str]) -> Snapshot:
    try:
        with Path(path).open("rb") as file:
            return decode(file, str(path))
    except OSError as error:
        raise SnapshotError(f"cannot read the snapshot {path}: {error.strerror or error}") from None


def write_snapshot(path: str | os.PathLike[str], snapshot: Snapshot) -> None:
    write_atomically(Path(path), encode(snapshot))


def write_atomically(path: Path, pieces: Iterable[memoryview]) -> None:
    if path.exists() and not path.is_file():
        raise SnapshotError(f"cannot write the snapshot {path}: it is a folder or a device, so name a file")
    try:
        _write_and_rename(path.resolve(), pieces)
    except OSError as error:
        raise SnapshotError(f"cannot write the snapshot {path}: {error.strerror}") from None


def _write_and_rename(path: Path, pieces: Iterable[memoryview]) -> None:
    descriptor, partial = tempfile.mkstemp(PARTIAL, ".", path.parent)  # Its mode is 0600.
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(descriptor)
        Path(partial).replace(path)
    finally:
        Path(partial).unlink(missing_ok=True)
    _sync_folder(path.parent)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
