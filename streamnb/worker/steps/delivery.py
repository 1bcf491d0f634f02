"""How answers reach Kafka: the contract, and at-least-once delivery. Exactly-once is in `transactions`."""

import math
from typing import Protocol

from streamnb.transport import Send, Writer
from streamnb.worker.inputs.batches import InputBatch


class Delivery(Protocol):
    """A way to write answers, with its own promise about repeats."""

    def deliver(self, batch: InputBatch, sends: list[Send]) -> None:
        """Writes what a batch gave rise to, and sees to it that the batch is then done."""

    def max_rows(self) -> float:
        """How many requests it can take at once."""


class AtLeastOnce:
    """Sends at once. The intake commits a batch's offsets after its sends are acknowledged."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer

    def deliver(self, batch: InputBatch, sends: list[Send]) -> None:
        batch.finish_with(self._writer.send_all(sends))

    def max_rows(self) -> float:
        return math.inf
