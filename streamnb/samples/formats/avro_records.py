"""Reads Avro records with fastavro, leniently and in bounded memory."""

import io
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import fastavro
import msgspec
from fastavro.read import LOGICAL_READERS
from fastavro.schema import SchemaParseException

from streamnb.samples.formats.registry_format import MAX_VALUES, TOO_MANY_VALUES, ReadRecord
from streamnb.samples.formats.schema_registry import CACHED_SCHEMAS, Registry, RegistryEntry

_LENIENT = "streamnb-"


def _register_lenient_types() -> None:
    """Registers each logical type under a second name, at which a value that it cannot hold is missing.

    Only streamnb's copies of schemas use these names, so other readers in the process are unchanged.
    """

    def lenient(convert: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return convert(*arguments)
        except (ValueError, ArithmeticError, TypeError, KeyError):
            return None

    for name, convert in list(LOGICAL_READERS.items()):
        kind, _, logical_type = name.partition("-")
        LOGICAL_READERS[f"{kind}-{_LENIENT}{logical_type}"] = partial(lenient, convert)


_register_lenient_types()


def avro_reader(registry: Registry) -> ReadRecord:
    """Makes a reader that fetches each schema once."""

    @lru_cache(CACHED_SCHEMAS)
    def schema_of(schema_id: int) -> Any:
        named: dict[str, Any] = {}
        schema = _resolved(registry.by_id(schema_id, "AVRO"), registry, named, set())
        return message_schema(schema, named)

    return lambda schema_id, body: read_record(body, schema_of(schema_id))


def _resolved(entry: RegistryEntry, registry: Registry, named: dict[str, Any], seen: set[tuple[str, int]]) -> Any:
    """The entry's schema, once the types that it refers to are in `named`."""
    for reference in entry.references:
        version = (reference.subject, reference.version)
        if version not in seen:
            seen.add(version)
            referred = _resolved(registry.by_reference(reference, "AVRO"), registry, named, seen)
            parse_schema(referred, named)
    return lenient_schema(msgspec.json.decode(entry.schema))


def lenient_schema(schema: Any) -> Any:
    """The schema with lenient logical types, and without the defaults, which its own records never need."""
    if isinstance(schema, list):
        return list(map(lenient_schema, schema))
    if not isinstance(schema, dict):
        return schema
    kept = {key: lenient_schema(value) for key, value in schema.items() if key != "default"}
    if "logicalType" in kept:
        kept["logicalType"] = f"{_LENIENT}{kept['logicalType']}"
    return kept


def parse_schema(schema: Any, named: dict[str, Any]) -> Any:
    """Parses a schema that may refer to the types in `named`, and adds its own to them."""
    try:
        return fastavro.parse_schema(schema, named)
    except (SchemaParseException, KeyError) as error:
        raise ValueError(f"its schema is not valid: {error}") from None


def message_schema(schema: Any, named: dict[str, Any]) -> Any:
    """Parses a schema as the one field of a record, whose bytes are the same. Only a record keeps its references."""
    wrapper = {"type": "record", "name": "_Message", "fields": [{"name": "value", "type": schema}]}
    return parse_schema(wrapper, named)


def read_record(body: bytes, schema: Any) -> Any:
    """Reads the one value in `body` by a `message_schema`. Raises ValueError if it does not fit."""
    stream = io.BytesIO(body) if len(body) < MAX_VALUES // 8 else _CountedStream(body)
    try:
        message: Any = fastavro.schemaless_reader(stream, schema, None)
    except (EOFError, IndexError, ArithmeticError, MemoryError) as error:
        raise ValueError(f"it does not fit its schema: {type(error).__name__}") from None
    if stream.tell() < len(body):
        raise ValueError("bytes follow the record")
    return message["value"]


class _CountedStream(io.BytesIO):
    """Stops a record before its objects fill the memory: one byte of Avro can become a dict."""

    _reads = 0

    def read(self, size: int | None = -1, /) -> bytes:
        self._reads += 1
        if self._reads > MAX_VALUES:
            raise ValueError(TOO_MANY_VALUES)
        return super().read(size)
