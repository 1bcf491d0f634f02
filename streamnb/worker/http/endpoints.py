"""/metrics, /healthz and /readyz."""

import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from prometheus_client import CollectorRegistry, generate_latest

from streamnb.errors import StreamnbError
from streamnb.settings.service import MetricSettings

Probe = Callable[[], str | None]
"""Says what is wrong, if anything is."""


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, address: tuple[str, int], registry: CollectorRegistry, probes: Mapping[str, Probe]) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.registry = registry
        self.probes = probes
        super().__init__(address, _Handler)

    def page(self, path: str) -> tuple[HTTPStatus, bytes]:
        if path == "/metrics":
            return HTTPStatus.OK, generate_latest(self.registry)
        if path not in self.probes:
            return HTTPStatus.NOT_FOUND, b"try /metrics, /healthz or /readyz\n"
        fault = self.probes[path]()
        return HTTPStatus.SERVICE_UNAVAILABLE if fault else HTTPStatus.OK, f"{fault or 'ok'}\n".encode()


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        status, body = self.server.page(self.path.partition("?")[0])
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any, **__: Any) -> None:
        """Probes come every few seconds."""


@contextmanager
def serving(settings: MetricSettings, registry: CollectorRegistry, probes: Mapping[str, Probe]) -> Iterator[str]:
    """Yields the address that it listens on, which is empty if the settings want no server."""
    if not settings.listen:
        yield ""
        return
    try:
        server = _Server(settings.address, registry, probes)
    except OSError as error:
        raise StreamnbError(
            f"cannot serve metrics on {settings.listen} ({error.strerror}): choose another metrics.listen"
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], name="endpoints", daemon=True).start()
        try:
            yield f"{settings.listen.rpartition(':')[0]}:{server.server_address[1]}"
        finally:
            server.shutdown()
