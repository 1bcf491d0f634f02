"""A file's rows to a topic, in the format that the worker reads."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

from streamnb.errors import StreamnbError, Unavailable
from streamnb.files import BadRows, Block, SampleFile
from streamnb.samples.formats import FORMATS
from streamnb.samples.lenient_json import parse_json
from streamnb.samples.packed import Problem
from streamnb.samples.paths import record_parts
from streamnb.settings import Settings
from streamnb.transport import Cluster, Header, Messages, Writer
from streamnb.transport.parts import take_parts

_BLOCKS_IN_FLIGHT = 8
_ACK_SECONDS = 60


def encoder(format: str) -> Callable[[Any], bytes]:
    """Returns the function that writes a sample in this format."""
    if FORMATS[format].uses_registry:
        raise StreamnbError("streamnb writes no Avro or Protobuf: encode samples with your own serializer")
    return FORMATS[format].encode


class Sender:
    """Sends files to the topic that has this `role` in the settings, and counts the acknowledged rows in `sent`."""

    def __init__(self, cluster: Cluster, settings: Settings, role: str) -> None:
        self._cluster = cluster
        self._topic = getattr(settings.topics, role)
        self._format = "json" if role == "feedback" else settings.samples.format
        self._encode = encoder(self._format)
        self._parts = [] if role == "feedback" else record_parts(settings.samples, settings.predictions.echo)
        # One partition keeps labels in order, so that a correction follows what it corrects.
        self._partition = None if role == "unlabeled" else 0
        self._pending: deque[tuple[Future[None], int]] = deque()
        self.sent = 0

    def send(self, file: SampleFile) -> Iterator[None]:
        """Sends the file's rows. It yields after each block, and ends once every row is acknowledged."""
        with Writer(self._cluster) as writer:
            room = writer.room(self._topic)
            for block in file.messages():
                messages = self._messages(block, room, file.bad_rows)
                self._pending.append((writer.send(self._topic, messages, self._partition), messages.size))
                self._settle(leave=_BLOCKS_IN_FLIGHT)
                yield
            self._settle(leave=0)

    def _messages(self, block: Block, room: int, bad_rows: BadRows) -> Messages:
        """Encodes the block's good rows, and adds the others to `bad_rows`."""
        messages = []
        problems = block.problems()
        for row, text in enumerate(block.values.items()):
            try:
                if row not in problems:
                    messages.append(self._message(text or b"", room))
            except (ValueError, OverflowError, RecursionError) as error:
                problems[row] = Problem("malformed", f"not sent: {error}")
        bad_rows.add(block, problems)
        values, keys, headers = zip(*messages, strict=True) if messages else ((), (), ())
        return Messages.of(values, keys, headers) if self._parts else Messages.of(values)

    def _message(self, text: bytes, room: int) -> tuple[bytes, bytes | None, list[Header]]:
        sample = parse_json(text)
        if not isinstance(sample, dict):
            raise ValueError("it is not an object")
        key, headers = take_parts(sample, self._parts)
        value = text if self._format == "json" and not self._parts else self._encode(sample)
        if len(value) > room:
            raise ValueError(f"it has {len(value):,} bytes, and the topic's max.message.bytes allows {room:,}")
        return value, key, headers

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
