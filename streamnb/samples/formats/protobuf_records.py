"""Reads Protobuf records, each as the message type that its framing names."""

from functools import lru_cache, partial
from typing import Any

from google.protobuf.descriptor import Descriptor, FileDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from streamnb.samples.formats.protobuf_files import load_file
from streamnb.samples.formats.protobuf_values import Converters
from streamnb.samples.formats.protobuf_wire import holds_too_many_values, split_indexes
from streamnb.samples.formats.registry_format import MAX_VALUES, TOO_MANY_VALUES, ReadRecord
from streamnb.samples.formats.schema_registry import CACHED_SCHEMAS, Registry


def protobuf_reader(registry: Registry) -> ReadRecord:
    """Makes a reader that fetches each schema once."""
    file_of = lru_cache(CACHED_SCHEMAS)(partial(load_file, registry))

    @lru_cache(CACHED_SCHEMAS)
    def reader_of(schema_id: int, indexes: tuple[int, ...]) -> _MessageReader:
        return _MessageReader(_type_at(file_of(schema_id), indexes))

    def read(schema_id: int, value: bytes) -> Any:
        indexes, body = split_indexes(value)
        return reader_of(schema_id, indexes).read(body)

    return read


def _type_at(file: FileDescriptor, indexes: tuple[int, ...]) -> Descriptor:
    """The first index counts the file's message types, and each other one those nested in the last."""
    types = list(file.message_types_by_name.values())
    for index in indexes:
        if not 0 <= index < len(types):
            raise ValueError(f"its schema has no message type at {list(indexes)}")
        found = types[index]
        types = list(found.nested_types)
    return found


class _MessageReader:
    """Reads the messages of one type."""

    def __init__(self, message_type: Descriptor) -> None:
        converters = Converters()
        self._type = message_type
        self._parse = GetMessageClass(message_type).FromString
        self._convert = converters.of_message(message_type)
        self._harmless_bytes = MAX_VALUES // (converters.most_fields + 1)

    def read(self, body: bytes) -> Any:
        if len(body) > self._harmless_bytes and holds_too_many_values(body, self._type):
            raise ValueError(TOO_MANY_VALUES)
        try:
            message = self._parse(body)
        except DecodeError as error:
            raise ValueError(f"it does not fit its schema, or is nested over 100 deep: {error}") from None
        return self._convert(message)
