"""/metrics, /healthz and /readyz."""

import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer
from typing import Any

from prometheus_client import CollectorRegistry, generate_latest

from streamnb.errors import StreamnbError
from streamnb.settings.service import MetricSettings
from streamnb.threads import start_thread

Probe = Callable[[], str | None]
"""Says what is wrong, if anything is."""

_POLL_SECONDS = 0.1


class _Server(TCPServer):
    """Serves each connection in a thread of its own, so that a slow client holds up no probe."""

    allow_reuse_address = True

    def __init__(self, address: tuple[str, int], registry: CollectorRegistry, probes: Mapping[str, Probe]) -> None:
        host, _ = address
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.registry = registry
        self.probes = probes
        super().__init__(address, _Handler)

    def process_request(self, request: Any, client_address: Any) -> None:
        start_thread("http request", partial(self._serve, request, client_address)).log_failure()

    def _serve(self, request: Any, client_address: Any) -> None:
        try:
            self.finish_request(request, client_address)
        finally:
            self.shutdown_request(request)

    def page(self, path: str) -> tuple[HTTPStatus, bytes]:
        if path == "/metrics":
            return HTTPStatus.OK, generate_latest(self.registry)
        if path not in self.probes:
            return HTTPStatus.NOT_FOUND, b"try /metrics, /healthz or /readyz\n"
        fault = self.probes[path]()
        return HTTPStatus.SERVICE_UNAVAILABLE if fault else HTTPStatus.OK, f"{fault or 'ok'}\n".encode()


class _Handler(BaseHTTPRequestHandler):
    """Answers one connection's GET request."""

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
        """Logs nothing, since probes come every few seconds."""


@contextmanager
def serving(
    settings: MetricSettings, registry: CollectorRegistry, probes: Mapping[str, Probe], stop: Callable[[], None]
) -> Iterator[str]:
    """Serves until the block ends, and yields its address, which is empty if the settings want no server.

    If the listener fails, it calls `stop`, and the failure is raised as the block ends.
    """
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
        listener = start_thread("endpoints", partial(server.serve_forever, _POLL_SECONDS), lambda _: stop())
        try:
            yield f"{settings.listen.rpartition(':')[0]}:{server.server_address[1]}"
        finally:
            server.shutdown()
            listener.result()
