"""The two kinds of cluster that a trial can run on, and how each loses a broker."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from streamnb.testing import Broker
from tools.kafka import ApacheKafka


class Apache:
    """Apache Kafka, which loses one node at a time."""

    session = 6.0  # seconds, the shortest that it allows

    def __init__(self, kafka: ApacheKafka) -> None:
        self.address = kafka.address
        self._nodes = kafka.nodes

    def restart(self, target: int, seconds: float, *, abruptly: bool) -> None:
        """Stops a node for a while. Returns while it is still starting, so that the next fault can overlap."""
        for node in self._nodes:
            node.wait_until_serving()
        node = self._nodes[target % len(self._nodes)]
        (node.kill if abruptly else node.stop)()
        time.sleep(seconds)
        node.start()


class Embedded:
    """The embedded broker, which goes away as a whole."""

    session = 2.0

    def __init__(self, broker: Broker) -> None:
        self.address = broker.address
        self._broker = broker

    def restart(self, target: int, seconds: float, *, abruptly: bool) -> None:
        if abruptly:
            for api in ("Produce", "OffsetCommit", "EndTxn"):
                self._broker.lose_acknowledgements(api, times=2)
        with self._broker.outage():
            time.sleep(seconds)


Brokers = Apache | Embedded


@contextmanager
def start_brokers(*, embedded: bool, size: int = 3) -> Iterator[Brokers]:
    if embedded:
        with Broker() as broker:
            yield Embedded(broker)
    else:
        with ApacheKafka(size) as kafka:
            yield Apache(kafka)
