"""Fetches the schemas of Avro records from a Schema Registry. It needs the `registry` extra."""

import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import quote

import httpx
import msgspec

from streamnb.errors import SettingsError, StreamnbError, Unavailable
from streamnb.samples.formats.avro_records import lenient_schema, message_schema, parse_schema, read_record
from streamnb.samples.formats.protocol import FRAME_BYTES
from streamnb.settings import SampleSettings

TIMEOUT = 5.0
NO_SUCH_SCHEMA = (40401, 40402, 40403)
"""The registry's own codes for a missing subject, version and schema. Any other 404 means a wrong URL."""


class Reference(msgspec.Struct, frozen=True):
    """Names a schema that another one uses."""

    subject: str
    version: int


class RegistryEntry(msgspec.Struct, rename="camel"):
    """The registry's answer to a request for a schema."""

    schema: str = ""
    schema_type: str = "AVRO"
    references: list[Reference] = []
    error_code: int = msgspec.field(default=0, name="error_code")


def avro_reader(settings: SampleSettings) -> Callable[[bytes], Any]:
    """Makes a function that reads a framed record by the schema that it names.

    That raises ValueError for a bad record, and Unavailable while the registry is out of reach.
    """
    registry = Registry(settings.registry, settings.registry_auth)

    def read(value: bytes) -> Any:
        if len(value) < FRAME_BYTES or value[0] != 0:
            raise ValueError("it lacks Schema Registry's framing")
        schema_id = int.from_bytes(value[1:FRAME_BYTES])
        return read_record(value[FRAME_BYTES:], registry.schema(schema_id))

    return read


class Registry:
    """A client of one registry, which fetches each schema once. `secret` is `user:password`, or a bearer token."""

    def __init__(self, address: str, secret: str) -> None:
        url = _parse_url(address)
        self._url = url.copy_with(username=None, password=None)
        self._client = httpx.Client(base_url=self._url, timeout=TIMEOUT)
        user, colon, password = secret.partition(":")
        if colon:
            self._client.auth = httpx.BasicAuth(user, password)
        elif url.username:
            self._client.auth = httpx.BasicAuth(url.username, url.password)
        elif secret:
            self._client.headers["Authorization"] = f"Bearer {quote(secret, safe='+/=')}"
        weakref.finalize(self, self._client.close)
        self.schema = lru_cache(1000)(self._schema)
        self._fetch = lru_cache(1000)(self._fetch_at)

    def _schema(self, schema_id: int) -> Any:
        """The schema with this id, ready for `read_record`."""
        named: dict[str, Any] = {}
        schema = self._resolved(f"schemas/ids/{schema_id}", named, set())
        return message_schema(schema, named)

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
                referred = self._resolved(version, named, seen)
                parse_schema(referred, named)
        return lenient_schema(msgspec.json.decode(found.schema))

    def _fetch_at(self, path: str, _second: int) -> RegistryEntry:
        """Asks for the entry at `path`. `_second` only makes the cached answer expire."""
        response = self._get(path)
        try:
            found = msgspec.json.decode(response.content, type=RegistryEntry)
        except ValueError:
            found = RegistryEntry()
        if found.error_code in NO_SUCH_SCHEMA or (response.is_success and found.schema):
            return found
        raise StreamnbError(f"{self._url} is no Schema Registry (HTTP {response.status_code}): check samples.registry")

    def _get(self, path: str) -> httpx.Response:
        """Sends a request. Raises Unavailable if another try may help, and StreamnbError if none will."""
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


def _parse_url(address: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(address)
        if url.scheme in ("http", "https") and url.host:
            return url
    raise SettingsError("samples.registry must be a URL such as https://registry.example.com:8081")
