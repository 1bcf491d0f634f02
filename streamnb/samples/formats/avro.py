"""Avro, as Confluent's serializer writes it."""

from typing import TYPE_CHECKING

from streamnb.samples.formats.registry_format import ReadRecord, RegistryFormat

if TYPE_CHECKING:
    from streamnb.samples.formats.schema_registry import Registry


class AvroFormat(RegistryFormat):
    def _reader(self, registry: "Registry") -> ReadRecord:
        from streamnb.samples.formats.avro_records import avro_reader

        return avro_reader(registry)
