"""Avro, as Confluent's serializer writes it."""

from typing import Any, ClassVar

import msgspec

from streamnb.errors import StreamnbError
from streamnb.samples.packed import as_msgpack
from streamnb.settings import SampleSettings

_MSGPACK_MAP_TAGS = {*range(0x80, 0x90), 0xDE, 0xDF}


class AvroFormat:
    """Reads each record by the schema that wrote it, which a Schema Registry holds.

    The sender's schema has no place for a late label, so a topic also holds those as msgpack or as JSON.
    """

    uses_registry: ClassVar[bool] = True

    def __init__(self, settings: SampleSettings) -> None:
        try:
            from streamnb.samples.formats.schema_registry import avro_reader
        except ImportError:
            raise StreamnbError("samples.format = \"avro\" needs an extra: pip install 'streamnb[registry]'") from None
        self._read_avro = avro_reader(settings)

    def decode(self, value: memoryview) -> Any:
        if value and value[0] in _MSGPACK_MAP_TAGS:
            return msgspec.msgpack.decode(value)
        if value and value[0] == ord("{"):
            return msgspec.json.decode(value)
        return self._read_avro(bytes(value))

    @staticmethod
    def encode(sample: Any) -> bytes:
        """Writes msgpack, since JSON has no place for Avro's timestamps and bytes."""
        return as_msgpack(sample)
