"""A worker as an operator sees it: a process, a state folder, a log and a metrics port."""

import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from streamnb.snapshots import Progress, Snapshot
from streamnb.snapshots.folder import StateFolder
from streamnb.snapshots.store import furthest, progress_of
from tools.kafka import HOST, free_ports

STREAMNB = (str(Path(sys.executable).with_name("streamnb")),)


class Replica:
    """A worker's process, which can be started again on the same state folder."""

    process: subprocess.Popen[bytes]

    def __init__(self, folder: Path, settings: Mapping[str, object], program: Sequence[str] = STREAMNB) -> None:
        self.name = folder.name
        self.log = folder.with_suffix(".log")
        self._state = StateFolder(folder)
        [self._port] = free_ports(1)
        own = {"snapshots.dir": folder, "metrics.listen": f"{HOST}:{self._port}"}
        self._command = [*program, "run", *(f"--set={key}={value}" for key, value in {**settings, **own}.items())]
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log, start_new_session=True)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def pause(self) -> None:
        self.process.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def lose_disk(self) -> None:
        if self._state.path.exists():
            shutil.rmtree(self._state.path)

    def has_exited(self) -> bool:
        return self.process.poll() is not None

    def last_log_line(self) -> str:
        return self.log.read_text(errors="replace").strip().rpartition("\n")[2]

    def is_ready(self) -> bool:
        return self.get("/readyz") is not None

    def metrics(self) -> dict[str, float]:
        families = text_string_to_metric_families(self.get("/metrics") or "")
        return {sample.name: sample.value for family in families for sample in family.samples}

    def has_saved(self, offsets: Mapping[int, int]) -> bool:
        progress = self._furthest()
        return progress is not None and all(progress.next.get(p, 0) >= end for p, end in offsets.items())

    def snapshot(self) -> Snapshot | None:
        progress = self._furthest()
        return self._state.load(progress.id) if progress else None

    def _furthest(self) -> Progress | None:
        return furthest(progress_of(self._state.entries()))

    def get(self, path: str) -> str | None:
        """Fetches a page, or returns None unless its status is 200."""
        try:
            with closing(HTTPConnection(HOST, self._port, timeout=10)) as connection:
                connection.request("GET", path)
                response = connection.getresponse()
                return response.read().decode() if response.status == 200 else None
        except (OSError, HTTPException):
            return None
