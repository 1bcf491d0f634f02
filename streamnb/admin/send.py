"""A file's rows to a topic, in the format that the worker reads."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

import msgspec

from streamnb.arrays.slices import Slices
from streamnb.errors import StreamnbError, Unavailable
from streamnb.files import BadRows, Block, SampleFile
from streamnb.samples.formats import FORMATS
from streamnb.samples.packed import Problem
from streamnb.settings import Settings
from streamnb.transport import Cluster, Messages, Writer

_BLOCKS_IN_FLIGHT = 8
_ACK_SECONDS = 60


def encoder(format: str) -> Callable[[Any], bytes]:
    """Returns the function that writes a sample in this format."""
    if FORMATS[format].uses_registry:
        raise StreamnbError("streamnb reads Avro but cannot write it: encode samples with your own serializer")
    return FORMATS[format].encode


class Sender:
    """Sends files to the topic that has this `role` in the settings, and counts the acknowledged rows in `sent`."""

    def __init__(self, cluster: Cluster, settings: Settings, role: str) -> None:
        self._cluster = cluster
        self._topic = getattr(settings.topics, role)
        self._format = "json" if role == "feedback" else settings.samples.format
        self._encode = encoder(self._format)
        # One partition keeps labels in order, so that a correction follows what it corrects.
        self._partition = None if role == "unlabeled" else 0
        self._pending: deque[tuple[Future[None], int]] = deque()
        self.sent = 0

    def send(self, file: SampleFile) -> Iterator[None]:
        """Sends the file's rows. It yields after each block, and ends once every row is acknowledged."""
        with Writer(self._cluster) as writer:
            room = writer.room(self._topic)
            for block in file.messages():
                values = self._values(block, room, file.bad_rows)
                delivery = writer.send(self._topic, Messages(values), self._partition)
                self._pending.append((delivery, values.size))
                self._settle(leave=_BLOCKS_IN_FLIGHT)
                yield
            self._settle(leave=0)

    def _values(self, block: Block, room: int, bad_rows: BadRows) -> Slices:
        """Encodes the block's good rows, and adds the others to `bad_rows`."""
        values = []
        problems = block.problems()
        for row, text in enumerate(block.values.items()):
            try:
                if row not in problems:
                    values.append(self._value(text or b"", room))
            except (ValueError, OverflowError, RecursionError) as error:
                problems[row] = Problem("malformed", f"not sent: {error}")
        bad_rows.add(block, problems)
        return Slices.of(values)

    def _value(self, text: bytes, room: int) -> bytes:
        sample = msgspec.json.decode(text, type=dict)
        value = text if self._format == "json" else self._encode(sample)
        if len(value) > room:
            raise ValueError(f"it has {len(value):,} bytes, and the topic's max.message.bytes allows {room:,}")
        return value

    def _settle(self, leave: int) -> None:
        """Waits for the oldest sends, until only `leave` are pending."""
        while len(self._pending) > leave:
            delivery, rows = self._pending.popleft()
            try:
                delivery.result(_ACK_SECONDS)
            except TimeoutError:
                raise Unavailable(
                    f"Kafka acknowledged the first {self.sent:,} rows, then nothing for {_ACK_SECONDS} seconds. "
                    f"Some later rows may have reached {self._topic}: look before sending them again"
                ) from None
            self.sent += rows
