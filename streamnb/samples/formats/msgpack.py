"""MessagePack."""

from typing import Any, ClassVar

from streamnb.samples.packed import as_msgpack, unpack
from streamnb.settings import SampleSettings


class MsgpackFormat:
    """Reads one msgpack value from each message."""

    uses_registry: ClassVar[bool] = False

    def __init__(self, settings: SampleSettings) -> None:
        self.decode = unpack  # A method would cost a Python call for each message.

    @staticmethod
    def encode(sample: Any) -> bytes:
        return as_msgpack(sample)
