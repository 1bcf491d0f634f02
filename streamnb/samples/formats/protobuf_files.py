"""Builds the descriptor of a registered .proto file, with all that it imports."""

import base64
import re
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module

from google.protobuf import text_format
from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from streamnb.errors import StreamnbError
from streamnb.samples.formats.schema_registry import Reference, Registry, RegistryEntry

_GOOGLE_FILE = re.compile(r"google/(protobuf|type)/(\w+)\.proto")
_CONFLUENT_FILES = {
    "confluent/type/decimal.proto": """
        syntax: "proto3" package: "confluent.type"
        message_type {
            name: "Decimal"
            field { name: "value" number: 1 type: TYPE_BYTES }
            field { name: "scale" number: 3 type: TYPE_INT32 }
        }
    """,
    "confluent/types/decimal.proto": 'dependency: "confluent/type/decimal.proto" public_dependency: 0',
    "confluent/type/variant.proto": 'package: "confluent.type" message_type { name: "Variant" }',
}
"""As much of them as is read. `confluent/meta.proto` holds only options, so an empty file does for it."""


def load_file(registry: Registry, schema_id: int) -> FileDescriptor:
    """Fetches the file with this id. Raises ValueError if it, or one that it needs, is missing or not valid."""
    loader = _Loader(registry)
    file = loader.unpack(registry.by_id(schema_id, "PROTOBUF"))
    return loader.add(f"schema {schema_id}", file)


class _Loader:
    """Fills a pool for one schema alone, since two versions of a file define the same names."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._pool = DescriptorPool()
        self._references: dict[str, Reference] = {}
        self._imported: set[str] = set()

    def unpack(self, entry: RegistryEntry) -> FileDescriptorProto:
        """The entry's file. Notes where its imports are registered."""
        self._references |= {reference.name: reference for reference in entry.references}
        try:
            return FileDescriptorProto.FromString(base64.b64decode(entry.schema, validate=True))
        except (ValueError, DecodeError):
            raise StreamnbError(
                "the registry ignores format=serialized, and gives Protobuf schemas only as text: "
                "upgrade it, or name another in samples.registry"
            ) from None

    def add(self, name: str, file: FileDescriptorProto) -> FileDescriptor:
        """Adds the file after its imports. It is given a name, since a registry does not keep the file's own."""
        for imported in file.dependency:
            if imported not in self._imported:
                self._imported.add(imported)
                self.add(imported, self._find(imported))
        file.name = name
        _drop_extensions([file])
        try:
            self._pool.Add(file)
        except TypeError as error:
            raise ValueError(f"its schema is not valid: {error}") from None
        return self._pool.FindFileByName(name)

    def _find(self, name: str) -> FileDescriptorProto:
        """An imported file. One that is nowhere is empty, which is enough if only its options were used."""
        if name in self._references:
            return self.unpack(self._registry.by_reference(self._references[name], "PROTOBUF"))
        return _well_known(name) or FileDescriptorProto()


def _well_known(name: str) -> FileDescriptorProto | None:
    """One of the files that a schema may import without a reference."""
    if name in _CONFLUENT_FILES:
        return text_format.Parse(_CONFLUENT_FILES[name], FileDescriptorProto())
    if match := _GOOGLE_FILE.fullmatch(name):
        with suppress(ModuleNotFoundError):
            module = import_module(f"google.{match[1]}.{match[2]}_pb2")
            return FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
    return None


def _drop_extensions(scopes: Iterable[FileDescriptorProto | DescriptorProto]) -> None:
    """Makes the parser skip extensions, which are not read, as it does unknown fields."""
    for scope in scopes:
        scope.ClearField("extension")
        _drop_extensions(scope.message_type if isinstance(scope, FileDescriptorProto) else scope.nested_type)
