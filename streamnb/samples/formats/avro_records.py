"""Reads Avro records with fastavro, leniently and in bounded memory."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS
from fastavro.schema import SchemaParseException

MAX_READS = 2**18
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
    stream = io.BytesIO(body) if len(body) < MAX_READS // 8 else _CountedStream(body)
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
        if self._reads > MAX_READS:
            raise ValueError("it holds far more values than a sample may")
        return super().read(size)
