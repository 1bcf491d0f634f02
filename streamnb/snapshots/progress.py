"""Which records a worker's model holds, and which of two such models is the better start."""

import hashlib
import time
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

Offsets = dict[int, int]
"""An offset for each partition."""


class Skip(NamedTuple):
    """Offsets of the labeled topic that are never learned, both ends included."""

    partition: int
    first: int
    last: int

    def __str__(self) -> str:
        return f"{self.partition}:{self.first}-{self.last}"


class Mark(NamedTuple):
    """The last record that a model read in a partition, by which it knows the log again."""

    offset: int
    checksum: int
    newest: int
    """The latest timestamp of any record that it read there."""


Marks = dict[int, Mark]


class Lineage(Struct, frozen=True):
    """What a model descends from: its topic, settings, seed and rewinds.

    Models of one lineage learn the same from each record, so any of them can stand in for another.
    """

    generation: int
    """Rises with each rewind, and each accepted change of the log."""
    cluster_id: str
    topic_id: str
    teaching: str
    """A digest of the settings that decide what a record teaches."""
    seed: str = ""
    inherited: int = 0
    """How many samples the model had learned before it began this topic."""
    skips: tuple[Skip, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.generation}-{digest(self)}"

    def wanted(self, partition: int, start: int, stop: int) -> int:
        """How many offsets from `start` up to `stop` are not skipped."""
        count = 0
        for skip in sorted(skip for skip in self.skips if skip.partition == partition):
            count += max(0, min(skip.first, stop) - start)
            start = max(start, skip.last + 1)
        return count + max(0, stop - start)


class Progress(Struct, frozen=True):
    """Which records a model holds: each from `first` up to `next`, but for `lost` that retention took."""

    lineage: Lineage
    first: Offsets
    next: Offsets
    lost: int = 0
    learned: int = 0
    time: Annotated[float, Meta(ge=0, le=2**37)] = 0.0
    marks: Marks = {}

    @property
    def id(self) -> str:
        """The snapshot's name: its time, and a digest of all this but the marks."""
        facts = {name: getattr(self, name) for name in ("lineage", "first", "next", "lost", "learned", "time")}
        return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(self.time))}-{digest(facts)}"

    @property
    def rank(self) -> tuple[int, ...]:
        """A key that sorts the best start last.

        Fuller beats further: a replica that began late has high offsets, and lacks the past.
        """
        first = sum(self.first.values())
        reached = sum(self.next.values())
        return self.lineage.generation, self.lineage.inherited, -first, reached - self.lost, reached

    def passes(self, other: "Progress") -> bool:
        """Whether this model is further on and holds all that the other does."""
        return (
            self.lineage == other.lineage
            and self.rank > other.rank
            and all(self.first.get(partition, 0) <= offset for partition, offset in other.first.items())
            and all(self.next.get(partition, 0) >= offset for partition, offset in other.next.items())
        )


def digest(value: object) -> str:
    """Eight hex digits that depend only on the value's content."""
    plain = msgspec.to_builtins(value, str_keys=True)
    return hashlib.sha256(msgspec.json.encode(plain, order="sorted")).hexdigest()[:8]
