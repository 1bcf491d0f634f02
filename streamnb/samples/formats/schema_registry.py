"""Fetches schemas from a Schema Registry. It needs the `registry` extra."""

import time
import weakref
from contextlib import suppress
from functools import lru_cache
from urllib.parse import quote, urlencode

import httpx
import msgspec

from streamnb.errors import SettingsError, StreamnbError, Unavailable

TIMEOUT = 5.0
CACHED_SCHEMAS = 1000
NO_SUCH_SCHEMA = (40401, 40402, 40403)
"""The registry's own codes for a missing subject, version and schema. Any other 404 means a wrong URL."""


class Reference(msgspec.Struct, frozen=True):
    """Names a schema that another one uses. In Protobuf, `name` is the file as it is imported."""

    subject: str
    version: int
    name: str = ""


class RegistryEntry(msgspec.Struct, rename="camel"):
    """The registry's answer to a request for a schema."""

    schema: str = ""
    schema_type: str = "AVRO"
    references: list[Reference] = []
    error_code: int = msgspec.field(default=0, name="error_code")


class Registry:
    """A client of one registry. `secret` is `user:password`, or a bearer token.

    A schema that is missing or of another type is the record's fault, and raises ValueError.
    """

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
        self._fetch = lru_cache(CACHED_SCHEMAS)(self._fetch_at)

    def by_id(self, schema_id: int, schema_type: str) -> RegistryEntry:
        return self._entry(f"schemas/ids/{schema_id}", schema_type)

    def by_reference(self, reference: Reference, schema_type: str) -> RegistryEntry:
        path = f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}"
        # A version that was soft-deleted still serves the records that were written with it.
        return self._entry(path, schema_type, deleted="true")

    def _entry(self, path: str, schema_type: str, **query: str) -> RegistryEntry:
        if schema_type == "PROTOBUF":
            query["format"] = "serialized"  # A descriptor in base64. The text of a .proto file would need a compiler.
        # A flood of records with an unknown id costs one request a second.
        found = self._fetch(f"{path}?{urlencode(query)}" if query else path, int(time.monotonic()))
        if found.error_code:
            raise ValueError(f"the registry has nothing at {path}")
        if found.schema_type != schema_type:
            raise ValueError(f"its schema is of the type {found.schema_type}")
        return found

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
