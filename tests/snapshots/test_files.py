import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from streamnb.errors import SnapshotError
from streamnb.snapshots import Snapshot, read_snapshot, write_snapshot
from streamnb.snapshots.folder import StateFolder

KILLED_WHILE_WRITING = """
import os, pathlib, signal, sys
from streamnb.snapshots.files import write_atomically

def pieces():
    yield memoryview(bytes(100_000))
    os.kill(os.getpid(), signal.SIGKILL)

write_atomically(pathlib.Path(sys.argv[1]), pieces())
"""


def test_a_file_is_for_its_user_alone(tmp_path):
    path = tmp_path / "m.snb"
    path.touch(0o666)
    write_snapshot(path, Snapshot({"a": np.ones(3)}))
    assert path.stat().st_mode & 0o777 == 0o600
    assert list(tmp_path.iterdir()) == [path]


def test_a_kill_in_the_middle_leaves_the_last_snapshot(tmp_path):
    path = tmp_path / "m.snb"
    write_snapshot(path, Snapshot({"a": 1}))
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, path])
    assert killed.returncode == -signal.SIGKILL
    assert read_snapshot(path).state == {"a": 1}
    assert len(list(tmp_path.iterdir())) == 2
    StateFolder(tmp_path).claim().close()
    assert set(tmp_path.iterdir()) == {tmp_path / "lock", path}


def test_the_file_is_synced_before_the_rename_and_the_folder_after(tmp_path, monkeypatch):
    path = tmp_path / "m.snb"
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((os.fstat(descriptor), path.exists())))
    write_snapshot(path, Snapshot({}))
    (file, renamed_first), (folder, renamed_next) = synced
    assert (file.st_ino, file.st_size, renamed_first) == (path.stat().st_ino, path.stat().st_size, False)
    assert (folder.st_ino, renamed_next) == (tmp_path.stat().st_ino, True)


def test_faults_name_the_path(tmp_path):
    with pytest.raises(SnapshotError, match=r"cannot read the snapshot .*absent\.snb: No such file"):
        read_snapshot(tmp_path / "absent.snb")
    with pytest.raises(SnapshotError, match=r"cannot write the snapshot .*m\.snb: No such file"):
        write_snapshot(tmp_path / "absent" / "m.snb", Snapshot({}))
    with pytest.raises(SnapshotError, match="a folder or a device"):
        write_snapshot(tmp_path, Snapshot({}))
