"""Reads single records back from their topic, as many with each fetch as lie close together."""

import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from streamnb.errors import Unavailable
from streamnb.transport import Cluster, Offsets, OutOfRange, Records, Topic, TopicReader

_SHORT_FETCHES = {"fetch_max_wait_ms": 10, "fetch_min_bytes": 1, "max_partition_fetch_bytes": 2**17}
_SILENCE_SECONDS = 5.0


class Place(NamedTuple):
    """Where a record lies in its topic."""

    partition: int
    offset: int

    @property
    def ref(self) -> str:
        return f"{self.partition}:{self.offset}"


class Lookup(AbstractContextManager["Lookup"]):
    """Finds records by their places, with a reader of its own."""

    def __init__(self, cluster: Cluster, topic: Topic, setting: str) -> None:
        """`setting` is the one that names the topic, for errors."""
        self._cluster = cluster
        self._setting = setting
        settings = replace(cluster.settings, client=cluster.settings.client | _SHORT_FETCHES)
        self._reader = TopicReader(settings, topic, {})
        self._first: Offsets = {}
        self._ends: Offsets = {}

    def __exit__(self, *_: object) -> None:
        self._reader.close()

    def find(self, places: Iterable[Place]) -> Iterator[Records]:
        """Yields the records that the log holds at these places, some with each fetch."""
        wanted: dict[int, list[int]] = {}
        for partition, offset in sorted(places):
            wanted.setdefault(partition, []).append(offset)
        if any(offsets[-1] >= self._ends.get(partition, 0) for partition, offsets in wanted.items()):
            self._measure()
        deadline = time.monotonic() + _SILENCE_SECONDS
        while wanted := self._within_log(wanted):
            if found := self._fetch(wanted):
                yield found
                deadline = time.monotonic() + _SILENCE_SECONDS
            elif time.monotonic() > deadline:
                raise Unavailable(f"cannot read records back from the topic {self._reader.topic.name!r}")

    def _measure(self) -> None:
        topic = self._cluster.require(self._reader.topic.name, self._setting)
        self._first = self._cluster.first_offsets(topic)
        self._ends = self._cluster.end_offsets(topic)

    def _within_log(self, wanted: dict[int, list[int]]) -> dict[int, list[int]]:
        """Drops the offsets that lie outside the log, and the partitions that are left with none."""
        for partition, offsets in wanted.items():
            del offsets[bisect_left(offsets, self._ends.get(partition, 0)) :]
            del offsets[: bisect_left(offsets, self._first.get(partition, 0))]
        return {partition: offsets for partition, offsets in wanted.items() if offsets}

    def _fetch(self, wanted: dict[int, list[int]]) -> Records | None:
        """Fetches once, and returns the wanted records in that, or None if it got nowhere.

        It removes from `wanted` the offsets that the fetch passed, whether they held a record or not.
        """
        self._reader.assign({partition: offsets[0] for partition, offsets in wanted.items()})
        try:
            fetched = self._reader.poll(read_ahead=False)
        except OutOfRange:
            self._measure()
            return None
        records = fetched.records
        hits = np.zeros(records.size, np.bool_)
        for partition, reached in fetched.next_offsets.items():
            passed = bisect_left(wanted[partition], reached)
            hits |= (records.partitions == partition) & np.isin(records.offsets, wanted[partition][:passed])
            del wanted[partition][:passed]
        return records.take(hits) if fetched.next_offsets else None
