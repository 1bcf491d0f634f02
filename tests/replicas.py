"""Workers reduced to their checkpoints, so that a test decides when each learns, saves and dies."""

import json
import re
from contextlib import ExitStack, closing
from itertools import count

import numpy as np
import pytest

from streamnb.errors import StreamnbError
from streamnb.samples.batch import Positions
from streamnb.samples.decoding import Decoder
from streamnb.samples.reader import SampleReader
from streamnb.settings import load_settings
from streamnb.transport import Cluster, TopicReader
from streamnb.worker.checkpoints.checkpoints import Checkpoints
from tests.batches import one
from tests.clusters import unique


class Replica:
    """A model with its checkpoints, restored as a worker's would be."""

    def __init__(self, settings):
        self.settings = settings
        with ExitStack() as stack:
            self.checkpoints = stack.enter_context(closing(Checkpoints(settings)))
            self.model, self.offsets = self.checkpoints.restore()
            stack.pop_all()

    def catch_up(self):
        with Cluster(self.settings.kafka) as cluster:
            topic = cluster.topic(self.settings.topics.labeled)
            with TopicReader(self.settings.kafka, topic, self.offsets) as reader:
                for records in reader.read_to(cluster.end_offsets(topic)):
                    self._learn(records)
                self.offsets = reader.positions
        return self

    def _learn(self, records):
        if (skipped := self.checkpoints.skipped(records.partitions, records.offsets)) is not None:
            records = records.take(np.flatnonzero(~skipped))
        packed = Decoder(self.settings.samples).decode(records.values)
        samples = one(SampleReader(self.model.settings).read(packed, labeled=True))
        self.checkpoints.mark(records)
        self.model.learn(samples, Positions(records.partitions, records.offsets, records.timestamps))

    def save(self, publisher=True):
        self.checkpoints.save(self.model, self.offsets, publisher=publisher)
        return self

    def kill(self):
        self.checkpoints.close()
        return self


class Fleet:
    """One labeled topic and one snapshots topic. Replicas that give the same `disk` share a folder."""

    def __init__(self, cluster, folder):
        self.cluster = cluster
        self.folder = folder
        self.name = unique("worker")
        self.labeled = cluster.new_topic()
        self.snapshots = f"{self.name}-snapshots"
        self.replicas = []
        self._marks = count()

    def overrides(self, *overrides, disk="a"):
        base = [f"name={self.name}", f"kafka.bootstrap={self.cluster.address}", f"topics.labeled={self.labeled}"]
        return [*base, f"snapshots.dir={self.folder / disk}", "kafka.client.retry_backoff_ms=2", *overrides]

    def settings(self, *overrides, disk="a"):
        return load_settings(overrides=self.overrides(*overrides, disk=disk), environment={})

    def label(self, samples, label=None, partition=0):
        marks = [next(self._marks) for _ in range(samples)]
        rows = [{"label": label or "ab"[mark % 2], "text": f"w{mark}", "size": mark} for mark in marks]
        self.cluster.send(self.labeled, [json.dumps(row).encode() for row in rows], partition=partition)

    def start(self, *overrides, disk="a"):
        self.replicas.append(Replica(self.settings(*overrides, disk=disk)))
        return self.replicas[-1]

    def run(self, *overrides, disk="a"):
        """A whole life: start, learn everything, save, publish and exit."""
        return self.start(*overrides, disk=disk).catch_up().save().kill()

    def refusal(self, *overrides, disk="a"):
        with pytest.raises(StreamnbError) as caught:
            self.start(*overrides, disk=disk)
        return str(caught.value)

    def files(self, disk="a"):
        """The furthest last."""
        return sorted((self.folder / disk).glob("*.snb"), key=lambda path: path.stat().st_mtime_ns)

    def close(self):
        for replica in self.replicas:
            replica.kill()


def acceptance(refusal):
    """The override that a refusal offers."""
    return "=".join(re.search(r'(snapshots\.accept_\w+) = "(\w+)"', refusal).groups())


@pytest.fixture
def fleet(embedded, tmp_path):
    with closing(Fleet(embedded, tmp_path)) as fleet:
        yield fleet


@pytest.fixture
def any_fleet(cluster, tmp_path):
    with closing(Fleet(cluster, tmp_path)) as fleet:
        yield fleet
