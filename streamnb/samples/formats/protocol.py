"""What `Decoder` asks of a format of message."""

from collections.abc import Callable
from typing import Any, ClassVar, Protocol, runtime_checkable

import msgspec

from streamnb.arrays.slices import Slices
from streamnb.settings import SampleSettings

FRAME_BYTES = 5
"""The size of Schema Registry's framing: a zero byte, and the schema's id in four more."""

UNDECODABLE = (ValueError, msgspec.MsgspecError, RecursionError)


class Format(Protocol):
    """Turns one message's bytes into Python objects. An instance serves one thread."""

    uses_registry: ClassVar[bool]
    """Whether messages are read by a schema, which their framing names."""

    def __init__(self, settings: SampleSettings) -> None: ...

    def decode(self, value: memoryview, /) -> Any:
        """Parses a message. Raises one of UNDECODABLE, or TypeError, if the message is at fault."""

    @staticmethod
    def encode(sample: Any, /) -> bytes:
        """Writes a sample so that `decode` reads it back, as a late label needs."""


JoinedMessages = Callable[[range], list[Any]]
"""Gives an object for each of these rows, or None for a tombstone. Any other count is a failure."""


@runtime_checkable
class Joinable(Protocol):
    """An optional fast path of a `Format`."""

    def join(self, values: Slices) -> JoinedMessages:
        """Prepares a batch for decoding. Messages over `samples.max_size` must fail."""
