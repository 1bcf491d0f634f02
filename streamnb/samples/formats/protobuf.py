"""Protobuf, as Confluent's serializer writes it."""

from typing import TYPE_CHECKING

from streamnb.samples.formats.registry_format import ReadRecord, RegistryFormat

if TYPE_CHECKING:
    from streamnb.samples.formats.schema_registry import Registry


class ProtobufFormat(RegistryFormat):
    def _reader(self, registry: "Registry") -> ReadRecord:
        from streamnb.samples.formats.protobuf_records import protobuf_reader

        return protobuf_reader(registry)
