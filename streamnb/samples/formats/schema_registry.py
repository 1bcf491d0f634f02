"""Avro in Confluent's framing: a zero byte, the schema's id in four more, and then the record."""

import io
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any
from urllib.parse import quote

import msgspec

from streamnb.errors import SettingsError, StreamnbError, Unavailable
from streamnb.settings import SampleSettings

try:
    import fastavro
    import httpx
    from fastavro.read import LOGICAL_READERS
    from fastavro.schema import SchemaParseException
except ImportError:
    raise StreamnbError("samples.format = \"avro\" needs an extra: pip install 'streamnb[registry]'") from None

FRAME_BYTES = 5
TIMEOUT = 5.0
MAX_READS = 2**18
_LENIENT = "streamnb-"
NO_SUCH_SCHEMA = (40401, 40402, 40403)
"""The registry's own codes for a missing subject, version and schema. Any other 404 means a wrong URL."""


class Reference(msgspec.Struct, frozen=True):
    subject: str
    version: int


class Registered(msgspec.Struct, rename="camel"):
    schema: str = ""
    schema_type: str = "AVRO"
    references: list[Reference] = []
    error_code: int = msgspec.field(default=0, name="error_code")


def _allow_odd_logical_values() -> None:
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


_allow_odd_logical_values()


def _for_reading(schema: Any) -> Any:
    """The schema with lenient logical types, and without the defaults, which its own records never need."""
    if isinstance(schema, list):
        return list(map(_for_reading, schema))
    if not isinstance(schema, dict):
        return schema
    kept = {key: _for_reading(value) for key, value in schema.items() if key != "default"}
    return kept | ({"logicalType": f"{_LENIENT}{kept['logicalType']}"} if "logicalType" in kept else {})


def avro_reader(settings: SampleSettings) -> Callable[[bytes], Any]:
    """The reader raises ValueError for a bad record, and Unavailable while the registry is out of reach."""
    registry = Registry(settings.registry, settings.registry_auth)

    def read(value: bytes) -> Any:
        if len(value) < FRAME_BYTES or value[0] != 0:
            raise ValueError("it lacks Schema Registry's framing")
        return _record(value[FRAME_BYTES:], registry.schema(int.from_bytes(value[1:FRAME_BYTES])))

    return read


def _record(body: bytes, schema: Any) -> Any:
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


class Registry:
    def __init__(self, address: str, secret: str) -> None:
        """`secret` is `user:password`, or a bearer token."""
        url = _parsed(address)
        self._url = url.copy_with(username=None, password=None)
        self._client = httpx.Client(base_url=self._url, timeout=TIMEOUT)
        user, colon, password = secret.partition(":")
        if colon or url.username:
            self._client.auth = httpx.BasicAuth(*((user, password) if colon else (url.username, url.password)))
        elif secret:
            self._client.headers["Authorization"] = f"Bearer {quote(secret, safe='+/=')}"
        weakref.finalize(self, self._client.close)
        self.schema = lru_cache(1000)(self._schema)
        self._fetch = lru_cache(1000)(self._fetch_at)

    def _schema(self, number: int) -> Any:
        """The schema as the one field of a record, whose bytes are the same. Only a record keeps its references."""
        named: dict[str, Any] = {}
        schema = self._resolved(f"schemas/ids/{number}", named, set())
        return _parsed_schema(
            {"type": "record", "name": "_Message", "fields": [{"name": "value", "type": schema}]}, named
        )

    def _resolved(self, path: str, named: dict[str, Any], seen: set[Reference]) -> Any:
        """The schema at `path`, once the types that it refers to are in `named`."""
        # A flood of records with an unknown id costs one request a second.
        found = self._fetch(path, int(time.monotonic()))
        if found.error_code:
            raise ValueError(f"the registry has nothing at {path}")
        if found.schema_type != "AVRO":
            raise ValueError(f"its schema is of the type {found.schema_type}")
        for reference in found.references:
            if reference not in seen:
                seen.add(reference)
                # A version that was soft-deleted still serves the records that were written with it.
                version = f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}?deleted=true"
                _parsed_schema(self._resolved(version, named, seen), named)
        return _for_reading(msgspec.json.decode(found.schema))

    def _fetch_at(self, path: str, _second: int) -> Registered:
        response = self._get(path)
        try:
            found = msgspec.json.decode(response.content, type=Registered)
        except ValueError:
            found = Registered()
        if found.error_code in NO_SUCH_SCHEMA or (response.is_success and found.schema):
            return found
        raise StreamnbError(f"{self._url} is no Schema Registry (HTTP {response.status_code}): check samples.registry")

    def _get(self, path: str) -> httpx.Response:
        try:
            response = self._client.get(path)
        except httpx.RequestError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise StreamnbError(
                    f"the certificate of {self._url} is not trusted: name its authority in SSL_CERT_FILE"
                ) from None
            raise Unavailable(f"the registry at {self._url} is out of reach ({type(error).__name__})") from None
        status = response.status_code
        if status in (401, 403):
            raise StreamnbError(
                f"the registry at {self._url} refuses access (HTTP {status}): check samples.registry_auth"
            )
        if status in (408, 429) or response.is_server_error:
            raise Unavailable(f"the registry at {self._url} is failing (HTTP {status})")
        return response


def _parsed_schema(schema: Any, named: dict[str, Any]) -> Any:
    try:
        return fastavro.parse_schema(schema, named)
    except (SchemaParseException, KeyError) as error:
        raise ValueError(f"its schema is not valid: {error}") from None


def _parsed(address: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(address)
        if url.scheme in ("http", "https") and url.host:
            return url
    raise SettingsError("samples.registry must be a URL such as https://registry.example.com:8081")
