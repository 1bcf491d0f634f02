"""Starts a throwaway Apache Kafka on loopback. Needs Java 17, and Maven to fetch the jars once.

python tools/kafka.py COMMAND...   runs COMMAND with the address in STREAMNB_TEST_KAFKA
python tools/kafka.py              prints the address and serves until Ctrl-C

STREAMNB_TEST_KAFKA_VERSION chooses another release, such as 2.7.2.
"""

import os
import random
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

VERSION = os.environ.get("STREAMNB_TEST_KAFKA_VERSION") or "4.4.0"
NEEDS_ZOOKEEPER = [int(number) for number in VERSION.split(".")[:2]] < [3, 3]
ARTIFACTS = [f"org.apache.kafka:kafka_2.13:{VERSION}", "org.slf4j:slf4j-simple:1.7.36"]
HOST = "127.0.0.1"
START_SECONDS = 180

# A small heap and the quick compiler alone, since several of these share a machine with the tests.
JVM_OPTIONS = ["-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]


class LaunchError(Exception):
    """Kafka, or the command, could not be started."""


class ApacheKafka:
    """A cluster whose nodes are each a broker and a controller or, before Kafka 3.3, share one ZooKeeper.

    `listeners` maps the names of further listeners to their security protocols. `properties` are
    added to every node's settings: key stores, SASL mechanisms, an authorizer.
    """

    def __init__(self, size: int = 1, listeners: Mapping[str, str] = {}, properties: Mapping[str, object] = {}) -> None:
        controller = {} if NEEDS_ZOOKEEPER else {"CONTROLLER": "PLAINTEXT"}
        self._protocols = {"PLAINTEXT": "PLAINTEXT", **controller, **listeners}
        self._properties = properties
        ports = iter(free_ports(size * len(self._protocols) + 1))
        self._zookeeper_port = next(ports)
        self._ports = [{name: next(ports) for name in self._protocols} for _ in range(size)]
        self._cleanup = ExitStack()
        self.nodes: list[Node] = []

    def __enter__(self) -> Self:
        cluster_id = "A" + secrets.token_urlsafe(16)[1:]  # A leading "-" would read as an option.
        with ExitStack() as cleanup:
            root = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="streamnb-kafka-")))
            if NEEDS_ZOOKEEPER:
                zookeeper = self._start_zookeeper(root)
                cleanup.callback(zookeeper.wait)
                cleanup.callback(zookeeper.kill)
            for index in range(len(self._ports)):
                self.nodes.append(Node(root / str(index), cluster_id, self._settings(index)))
                cleanup.callback(self.nodes[-1].kill)
            for node in self.nodes:
                node.start()
            for node in self.nodes:
                node.wait_until_serving()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def address(self) -> str:
        return self.address_of("PLAINTEXT")

    def address_of(self, listener: str) -> str:
        return ",".join(f"{HOST}:{ports[listener]}" for ports in self._ports)

    def _start_zookeeper(self, root: Path) -> subprocess.Popen[bytes]:
        file = root / "zookeeper.properties"
        settings = {"dataDir": root / "zookeeper", "clientPortAddress": HOST, "clientPort": self._zookeeper_port}
        _write_properties(file, {**settings, "admin.enableServer": "false"})
        return _java(root / "zookeeper.log", "org.apache.zookeeper.server.ZooKeeperServerMain", str(file))

    def _coordination(self, index: int) -> dict[str, object]:
        if NEEDS_ZOOKEEPER:
            return {"broker.id": index, "zookeeper.connect": f"{HOST}:{self._zookeeper_port}"}
        voters = (f"{node}@{HOST}:{ports['CONTROLLER']}" for node, ports in enumerate(self._ports))
        return {
            "node.id": index,
            "process.roles": "broker,controller",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(voters),
        }

    def _settings(self, index: int) -> dict[str, object]:
        return {
            **self._coordination(index),
            "listeners": ",".join(f"{name}://{HOST}:{port}" for name, port in self._ports[index].items()),
            "listener.security.protocol.map": ",".join(map(":".join, self._protocols.items())),
            "group.initial.rebalance.delay.ms": 0,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
            "log.cleaner.dedupe.buffer.size": 2**24,
            **_replication(len(self._ports)),
            **self._properties,
        }


def _replication(size: int) -> dict[str, int]:
    copies = min(size, 3)
    majority = copies // 2 + 1
    return {
        "default.replication.factor": copies,
        "min.insync.replicas": majority,
        "offsets.topic.num.partitions": 3,
        "offsets.topic.replication.factor": copies,
        "transaction.state.log.num.partitions": 3,
        "transaction.state.log.replication.factor": copies,
        "transaction.state.log.min.isr": majority,
    }


class Node:
    """One JVM. Its data outlives a restart."""

    def __init__(self, folder: Path, cluster_id: str, settings: Mapping[str, object]) -> None:
        folder.mkdir()
        self._file = folder / "node.properties"
        self._log = folder / "node.log"
        self._process: subprocess.Popen[bytes] | None = None
        _write_properties(self._file, {**settings, "log.dirs": folder / "data"})
        arguments = ["format", "--cluster-id", cluster_id, "--config", str(self._file)]
        if not NEEDS_ZOOKEEPER and _java(self._log, "kafka.tools.StorageTool", *arguments).wait():
            raise self._failure()

    def start(self) -> None:
        self._process = _java(self._log, "kafka.Kafka", str(self._file))

    def wait_until_serving(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not re.search(rb"Kafka Server started|\[KafkaServer id=\d+\] started", self._log.read_bytes()):
            if self._process is None or self._process.poll() is not None or time.monotonic() > deadline:
                raise self._failure()
            time.sleep(0.25)

    def stop(self) -> None:
        """Shuts the node down in order, so that it hands its partitions over first."""
        if self._process:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(START_SECONDS)
        self.kill()

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def _failure(self) -> LaunchError:
        tail = self._log.read_text(errors="replace").splitlines()[-30:]
        return LaunchError("\n".join(["Apache Kafka did not start. Its log ends:", *tail]))


def _write_properties(file: Path, settings: Mapping[str, object]) -> None:
    file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))


def _java(log_file: Path, *arguments: str) -> subprocess.Popen[bytes]:
    command = [_program("java"), *JVM_OPTIONS, "-cp", str(jar_folder() / "*"), *arguments]
    with log_file.open("wb") as log:  # In its own session, so that Ctrl-C reaches the command first.
        return subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)


def jar_folder() -> Path:
    """The folder of Kafka's jars, which are fetched if it is missing."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "streamnb")
    folder = cache / f"kafka-{VERSION}"
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as project:
            _fetch_jars(Path(project)).rename(folder)  # Whole or not at all.
    return folder


def _fetch_jars(project: Path) -> Path:
    print(f"Fetching Apache Kafka {VERSION} with Maven, once.", file=sys.stderr)
    coordinates = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>".format
    dependencies = "".join(f"<dependency>{coordinates(*name.split(':'))}</dependency>" for name in ARTIFACTS)
    (project / "pom.xml").write_text(
        f"<project><modelVersion>4.0.0</modelVersion>{coordinates('streamnb', 'jars', 0)}"
        f"<dependencies>{dependencies}</dependencies></project>"
    )
    command = [_program("mvn"), "--batch-mode", "--quiet", "dependency:copy-dependencies"]
    if subprocess.call(command, cwd=project, stdout=sys.stderr):
        raise LaunchError("Maven could not fetch Apache Kafka's jars. Its output above says why.")
    return project / "target" / "dependency"


def _program(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise LaunchError(f"{name} is not on the PATH. Install Java 17 or later, and Maven.")


def free_ports(count: int) -> list[int]:
    """Finds ports below the ephemeral range, so that no client takes one while its node restarts."""
    ports: list[int] = []
    while len(ports) < count:
        port = random.SystemRandom().randrange(20_000, 32_000)
        with suppress(OSError), socket.create_server((HOST, port)):
            if port not in ports:
                ports.append(port)
    return ports


def main(command: list[str]) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    program = [_command(command[0]), *command[1:]] if command else []
    with ApacheKafka() as kafka:
        if program:
            return subprocess.call(program, env=os.environ | {"STREAMNB_TEST_KAFKA": kafka.address})
        print(f"STREAMNB_TEST_KAFKA={kafka.address}", flush=True)
        signal.pause()
    return 0


def _command(name: str) -> str:
    """Finds a command, beside this Python first, so that `pytest` is its environment's."""
    if path := shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name):
        return path
    raise LaunchError(f"There is no command {name!r}.\n\n{__doc__}")


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except LaunchError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
