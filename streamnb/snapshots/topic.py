"""Snapshots in the compacted topic, so that a replica needs no disk of its own.

Under a snapshot's id, the first partition holds a claim while its chunks are being written or removed,
and its manifest once they are all there. The chunks lie in the last partition, so that listing snapshots
reads none of them. A claim that is an hour old marks chunks that a dead writer left.
"""

import logging
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from streamnb.errors import Damaged, SnapshotError, Unavailable
from streamnb.settings import Settings
from streamnb.snapshots.format import VERSION, Snapshot, decode, require_version
from streamnb.snapshots.progress import Progress
from streamnb.snapshots.spool import Encoded, scratch_file
from streamnb.snapshots.store import HOUR, Entry
from streamnb.transport import Cluster, Messages, NewTopic, Refused, Topic, TopicReader, Writer

logger = logging.getLogger(__name__)

CONFIG = {"cleanup.policy": "compact"}
PROMPT_COMPACTION = {"segment.ms": "3600000", "max.compaction.lag.ms": "3600000"}
CHUNK_SIZE = 2**19
ABANDONED_AFTER = HOUR
_WRITE_TIMEOUT = 120
_KEY_ROOM = 64


class Claim(msgspec.Struct, tag="claim"):
    """Says that a snapshot's chunks in `partition` are being written or removed, since `time`."""

    chunks: int
    partition: int
    time: float


class Manifest(msgspec.Struct, tag="manifest"):
    """Says that a snapshot is whole, and that its chunks lie in `partition` from `offset` on."""

    chunks: int
    partition: int
    offset: int
    size: int
    progress: Progress


class _Versioned(msgspec.Struct):
    """A claim or a manifest, left unread until its format is known to be ours."""

    version: int
    record: msgspec.Raw


class SnapshotTopic:
    """The store of snapshots in Kafka. One thread at a time may use it."""

    kind = "topic"

    def __init__(self, settings: Settings, cluster: Cluster) -> None:
        self._kafka = settings.kafka
        self._name = settings.topics.snapshots
        self._cluster = cluster
        self._labeled = settings.topics.labeled
        self._folder = Path(settings.snapshots.dir)
        self._records: dict[str, Claim | Manifest] = {}
        self._damaged: set[str] = set()
        self._topic_id = ""
        self._position = 0

    def create(self) -> Topic:
        if topic := self._cluster.topic(self._name):
            return topic
        labeled = self._cluster.require(self._labeled, "topics.labeled")
        return self._cluster.ensure(snapshots_topic(self._name, labeled))

    def prepare(self) -> None:
        """Creates the topic, and reports faults that would otherwise show only when a snapshot is needed."""
        if denied := denied_operations(self.create(), ["READ", "WRITE"]):
            raise Refused(
                f"cannot keep snapshots in the topic {self._name!r}: permission denied ({denied}). "
                'Add the ACL, or set topics.snapshots = ""'
            )
        if risk := expiry_risk(self._cluster, self._name):
            logger.warning(risk)

    def entries(self) -> list[Entry]:
        self._catch_up()
        return [
            Entry(self, id, record.size, record.progress)
            for id, record in self._records.items()
            if isinstance(record, Manifest) and id not in self._damaged
        ]

    def _catch_up(self) -> None:
        """Reads the claims and manifests that are new since the last call, or all if the topic has changed."""
        topic = self._cluster.topic(self._name)
        if topic is None or topic.id != self._topic_id or self._position > self._cluster.end_offsets(topic)[0]:
            self._records = {}
            self._topic_id = topic.id if topic else ""
            self._position = 0
        if topic is None:
            return
        for offset, key, value in self._read(topic, 0, self._position):
            if b"/" not in key:
                self._note(key.decode(errors="replace"), value)
            self._position = offset + 1

    def _note(self, id: str, value: bytes | None) -> None:
        if value is None:
            self._records.pop(id, None)
            return
        with suppress(msgspec.DecodeError, UnicodeDecodeError):  # A stranger's record is left alone.
            versioned = msgspec.json.decode(value, type=_Versioned)
            require_version(versioned.version, self.describe(id))
            self._records[id] = msgspec.json.decode(versioned.record, type=Claim | Manifest)

    def _read(self, topic: Topic, partition: int, start: int) -> Iterator[tuple[int, bytes, bytes | None]]:
        """Yields each record's offset, key and value, from `start` to the partition's present end."""
        end = self._cluster.end_offsets(topic).get(partition, 0)
        if start >= end:
            return
        start = max(start, self._cluster.first_offsets(topic)[partition])
        with TopicReader(self._kafka, topic, {partition: start}) as reader:
            for records in reader.read_to({partition: end}):
                for row, offset in enumerate(records.offsets.tolist()):
                    yield offset, records.keys.item(row) or b"", records.values.item(row)

    def describe(self, id: str) -> str:
        return f"snapshot {id} in the topic {self._name}"

    def load(self, id: str) -> Snapshot:
        manifest = self._records[id]
        assert isinstance(manifest, Manifest)
        topic = self._cluster.require(self._name, "topics.snapshots")
        index = 0
        try:
            with scratch_file(manifest.size, self._folder) as file:
                for _, key, value in self._read(topic, manifest.partition, manifest.offset):
                    if key == _chunk_key(id, index) and value is not None:
                        file.write(value)
                        index += 1
                    if index == manifest.chunks:
                        return decode(file, self.describe(id))
        except OSError as error:
            raise SnapshotError(
                f"cannot load {self.describe(id)} ({error.strerror}): free some space in snapshots.dir"
            ) from None
        raise Damaged(f"{self.describe(id)} lacks chunk {index + 1} of {manifest.chunks}")

    def put(self, progress: Progress, encoded: Encoded) -> None:
        """Writes a claim, the chunks and then the manifest, each acknowledged before the next."""
        id = progress.id
        topic = self.create()
        partition = topic.partitions - 1
        offset = self._cluster.end_offsets(topic)[partition]
        with Writer(self._cluster) as writer:
            chunk_size = min(CHUNK_SIZE, writer.room(self._name) - _KEY_ROOM)
            claim = Claim(math.ceil(encoded.size / chunk_size), partition, time.time())
            self._record(writer, id, claim)
            for index, chunk in enumerate(_chunks(encoded.pieces, chunk_size)):
                self._send(writer, partition, Messages.of([chunk], [_chunk_key(id, index)]))
            if time.time() - claim.time > ABANDONED_AFTER / 2:
                raise Unavailable(f"{self.describe(id)} took so long that its chunks may pass for abandoned")
            self._record(writer, id, Manifest(claim.chunks, partition, offset, encoded.size, progress))

    def remove(self, id: str) -> None:
        """Removes a snapshot under an expired claim, so that another replica finishes if this one dies."""
        record = self._records[id]
        keys = [_chunk_key(id, index) for index in range(record.chunks)]
        with Writer(self._cluster) as writer:
            self._record(writer, id, Claim(record.chunks, record.partition, time=0))
            self._send(writer, record.partition, Messages.of([None] * len(keys), [*keys]))
            self._send(writer, 0, Messages.of([None], [id.encode()]))
        del self._records[id]

    def remove_abandoned(self, now: float) -> None:
        self._catch_up()
        for id, record in list(self._records.items()):
            if isinstance(record, Claim) and now - record.time > ABANDONED_AFTER:
                self.remove(id)

    def set_aside(self, id: str) -> None:
        self._damaged.add(id)

    def _record(self, writer: Writer, id: str, record: Claim | Manifest) -> None:
        value = msgspec.json.encode({"version": VERSION, "record": record})
        self._send(writer, 0, Messages.of([value], [id.encode()]))

    def _send(self, writer: Writer, partition: int, messages: Messages) -> None:
        try:
            writer.send(self._name, messages, partition).result(_WRITE_TIMEOUT)
        except TimeoutError:
            raise Unavailable(f"the brokers do not acknowledge writes to {self._name}") from None


def snapshots_topic(name: str, labeled: Topic) -> NewTopic:
    return NewTopic(name, 2, labeled.replicas, CONFIG, PROMPT_COMPACTION)


def denied_operations(topic: Topic, needed: Sequence[str]) -> str:
    """Names the needed operations that this client lacks: none if the broker does not say what is allowed."""
    return " and ".join(need for need in needed if topic.operations and need not in topic.operations)


def expiry_risk(cluster: Cluster, name: str) -> str | None:
    """Warns, in a sentence, if retention would delete the snapshots."""
    if cluster.config(name).get("cleanup.policy", "compact") == "compact":
        return None
    return f"retention will delete the snapshots in {name}: set its cleanup.policy to compact"


def _chunk_key(id: str, index: int) -> bytes:
    return f"{id}/{index}".encode()


def _chunks(pieces: Iterable[memoryview], size: int) -> Iterator[bytes]:
    """Cuts the pieces anew, into chunks of `size` bytes and a shorter last one."""
    pending = bytearray()
    for piece in pieces:
        for start in range(0, len(piece), size):
            pending += piece[start : start + size]
            if len(pending) >= size:
                yield bytes(pending[:size])
                del pending[:size]
    if pending:
        yield bytes(pending)
