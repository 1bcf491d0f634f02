"""What `Decoder` asks of a format of message."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

import msgspec

from streamnb.arrays.jit import Flags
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


class JoinedMessages(NamedTuple):
    """A batch of messages that can be decoded many to a call."""

    decode: Callable[[range], list[Any]]
    """Gives one object for each of these rows. Any other count means that they must be decoded one by one."""
    left_out: Flags
    """The rows that cannot be samples, for which `decode` gives None."""


@runtime_checkable
class Joinable(Protocol):
    """An optional fast path of a `Format`."""

    def join(self, values: Slices) -> JoinedMessages:
        """Prepares a batch for decoding. Leaves out the messages over `samples.max_size`."""
