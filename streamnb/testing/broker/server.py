"""The listener: one thread, one event loop, and each connection's requests in order."""

import asyncio
import logging
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from streamnb.errors import StreamnbError
from streamnb.testing.broker.api import respond
from streamnb.testing.broker.state import HOST, BrokerState
from streamnb.threads import start_thread

T = TypeVar("T")
log = logging.getLogger(__name__)

MIN_REQUEST_BYTES = 10
MAX_REQUEST_BYTES = 100 * 2**20  # as socket.request.max.bytes
TICK = 0.1  # seconds between looks at the session and transaction timeouts


class Server:
    """Serves from its creation until `close`. Only its thread may touch the state meanwhile."""

    def __init__(self, state: BrokerState) -> None:
        listener = _listen(state.port)
        state.port = listener.getsockname()[1]
        self._state = state
        self._closing = asyncio.Event()
        self._connections: set[asyncio.Task[None]] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = start_thread("broker", lambda: self._run(listener))
        self._thread.log_failure()

    def call(self, action: Callable[[], T]) -> T:
        async def run() -> T:
            return action()

        return asyncio.run_coroutine_threadsafe(run(), self._loop).result()

    def drop_connections(self) -> None:
        self.call(lambda: [connection.cancel() for connection in self._connections])

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def _run(self, listener: socket.socket) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:  # Leaving cancels the connections.
            runner.run(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        for group in self._state.groups.values():
            group.resume()
        server = await asyncio.start_server(self._accept, sock=listener, limit=2**22)
        while not self._closing.is_set():
            self._state.run_timers(time.monotonic())
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), TICK)
        server.close()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        connection = asyncio.create_task(self._serve_connection(reader, writer))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)
        connection.add_done_callback(lambda _: writer.transport.abort())

    async def _serve_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                writer.write(await respond(self._state, await _read_frame(reader)))
                await writer.drain()
        except (ConnectionError, asyncio.IncompleteReadError):
            pass
        except Exception:
            log.exception("The embedded broker hung up on a request that it could not handle.")


async def _read_frame(reader: asyncio.StreamReader) -> bytes:
    size = int.from_bytes(await reader.readexactly(4))
    if not MIN_REQUEST_BYTES <= size <= MAX_REQUEST_BYTES:
        log.warning("The embedded broker hung up on a client that does not speak Kafka's protocol in plaintext.")
        raise ConnectionAbortedError
    return await reader.readexactly(size)


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise StreamnbError(f"The broker cannot listen on {HOST}:{port}: {error}. Choose another port.") from None
