"""A worker's state folder: one file for each snapshot."""

import fcntl
import os
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from streamnb.errors import Damaged, SnapshotError
from streamnb.snapshots.files import PARTIAL, read_snapshot, write_atomically
from streamnb.snapshots.format import Snapshot, decode_progress, peek_progress
from streamnb.snapshots.progress import Progress
from streamnb.snapshots.spool import Encoded
from streamnb.snapshots.store import Entry

_SUFFIX = ".snb"
_PROBE_SIZE = 2**16


class StateFolder:
    """The store of snapshots on disk, which one worker at a time may claim."""

    kind = "disk"

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def claim(self) -> ExitStack:
        """Locks the folder until the result is closed, and proves that it can be written."""
        try:
            with ExitStack() as held:
                self.path.mkdir(0o700, parents=True, exist_ok=True)
                lock = os.open(self.path / "lock", os.O_CREAT | os.O_RDWR, 0o600)
                held.callback(os.close, lock)
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._clear_and_probe()
                return held.pop_all()
        except BlockingIOError:
            raise SnapshotError(
                f"another worker is using the state folder {self.path}: give each its own snapshots.dir"
            ) from None
        except OSError as error:
            raise SnapshotError(
                f"cannot write to the state folder {self.path} ({error.strerror}): "
                "set snapshots.dir to a writable folder with free space"
            ) from None

    def _clear_and_probe(self) -> None:
        """Removes what interrupted writes left, and writes a trial file."""
        for partial in self.path.glob(f".*{PARTIAL}"):
            partial.unlink()
        with tempfile.TemporaryFile(dir=self.path) as probe:
            probe.write(bytes(_PROBE_SIZE))
            probe.flush()
            os.fsync(probe.fileno())

    def entries(self) -> list[Entry]:
        entries = []
        for path in sorted(self.path.glob(f"*{_SUFFIX}")):
            with suppress(FileNotFoundError):  # A running worker has just pruned it.
                entries += self._entry(path)
        return entries

    def _entry(self, path: Path) -> list[Entry]:
        """The file's entry, or none for a model that no worker wrote, such as a seed."""
        size = path.stat().st_size
        try:
            progress = _progress_in(path)
        except Damaged:
            return [Entry(self, path.stem, size, None)]
        except (PermissionError, IsADirectoryError) as error:
            raise SnapshotError(f"cannot read the snapshot {path}: {error.strerror}") from None
        return [Entry(self, path.stem, size, progress)] if progress else []

    def describe(self, id: str) -> str:
        return str(self._file(id))

    def load(self, id: str) -> Snapshot:
        return read_snapshot(self._file(id))

    def put(self, progress: Progress, encoded: Encoded) -> None:
        write_atomically(self._file(progress.id), encoded.pieces)

    def remove(self, id: str) -> None:
        self._file(id).unlink(missing_ok=True)

    def set_aside(self, id: str) -> None:
        self._file(id).replace(self._file(id).with_suffix(".damaged"))

    def _file(self, id: str) -> Path:
        return self.path / f"{id}{_SUFFIX}"


def _progress_in(path: Path) -> Progress | None:
    """Reads a file's progress. Its name is a digest of that, which spares reading the rest when the two agree."""
    with path.open("rb") as file:
        claimed = peek_progress(file)
        return claimed if claimed and claimed.id == path.stem else decode_progress(file, str(path))
