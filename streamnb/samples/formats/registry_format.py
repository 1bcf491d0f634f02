"""What the formats that need a Schema Registry share: the framing, and late labels."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from streamnb.errors import StreamnbError
from streamnb.samples.formats.protocol import FRAME_BYTES
from streamnb.samples.lenient_json import parse_json
from streamnb.samples.packed import as_msgpack, unpack
from streamnb.settings import SampleSettings

if TYPE_CHECKING:
    from streamnb.samples.formats.schema_registry import Registry

ReadRecord = Callable[[int, bytes], Any]
"""Takes a schema's id and the bytes after it.

Raises ValueError for a bad record, and Unavailable while the registry is out of reach.
"""

MAX_VALUES = 2**18
"""Bounds a record's objects, as its size does not: a byte or two can become a dict."""

TOO_MANY_VALUES = "it holds far more values than a sample may"

_MSGPACK_MAP_TAGS = {*range(0x80, 0x90), 0xDE, 0xDF}


class RegistryFormat(ABC):
    """Reads each record by the schema that wrote it, which a Schema Registry holds.

    The sender's schema has no place for a late label, so a topic also holds those as msgpack or as JSON.
    """

    uses_registry: ClassVar[bool] = True

    def __init__(self, settings: SampleSettings) -> None:
        try:
            from streamnb.samples.formats.schema_registry import Registry

            self._read = self._reader(Registry(settings.registry, settings.registry_auth))
        except ImportError:
            raise StreamnbError(
                f"samples.format = \"{settings.format}\" needs an extra: pip install 'streamnb[registry]'"
            ) from None

    @abstractmethod
    def _reader(self, registry: "Registry") -> ReadRecord:
        """Imports the format's library, which may not be installed, and makes its reader."""

    def decode(self, value: memoryview) -> Any:
        if len(value) >= FRAME_BYTES and value[0] == 0:
            return self._read(int.from_bytes(value[1:FRAME_BYTES]), bytes(value[FRAME_BYTES:]))
        if value and value[0] in _MSGPACK_MAP_TAGS:
            return unpack(value)
        if value and value[0] == ord("{"):
            return parse_json(value)
        raise ValueError("it lacks Schema Registry's framing")

    @staticmethod
    def encode(sample: Any) -> bytes:
        """Writes msgpack, since JSON has no place for timestamps and bytes."""
        return as_msgpack(sample)
