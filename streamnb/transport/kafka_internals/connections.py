"""Opens kafka-python's clients on connections that receive quickly and report a refused sign-in."""

import ssl
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager

from streamnb.transport.faults import Refused, connection_refusal
from streamnb.transport.kafka_internals.frames import FrameParser

_RECEIVE_SIZE = 2**20
_TLS_RECORD_SIZE = 2**14


class _Connections(KafkaConnectionManager):  # type: ignore[misc]
    """Receives in large pieces, and remembers a refused sign-in, which the client retries in silence."""

    def __init__(self, net: Any, **options: Any) -> None:
        self.refusal: Refused | None = None
        self._inbox = memoryview(bytearray(_RECEIVE_SIZE))
        super().__init__(net, **options)
        # The client ignores its own option for this, and would quietly replace a deleted topic.
        self.cluster.config["allow_auto_create_topics"] = False

    def bootstrap(self, timeout_ms: int | None = None, refresh: bool = True) -> None:
        """Connects for the first time, and leaves no thread or socket behind if that fails."""
        try:
            super().bootstrap(timeout_ms, refresh)
        except BaseException:
            self.close()
            self._net.close()
            raise

    def get_connection(self, node_id: Any, **options: Any) -> Any:
        if self.refusal and not self.bootstrapped:
            raise self.refusal
        is_new = node_id not in self._conns
        connection = super().get_connection(node_id, **options)
        if is_new:
            connection.init_future.add_both(self._note_outcome)
            connection._reauth._do_reauth = partial(_renew_or_hang_up, connection._reauth._do_reauth)
        return connection

    def _note_outcome(self, outcome: object) -> None:
        self.refusal = connection_refusal(outcome) if isinstance(outcome, Exception) else None

    async def _connect(self, node: Any, connection: Any, **options: Any) -> None:
        connection.connection_made = partial(_attach_with_own_parser, connection)
        await super()._connect(node, connection, **options)

    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        transport._sock_recv = partial(self._receive, transport._sock)
        return transport

    def _receive(self, socket: Any) -> tuple[memoryview, Exception | None]:
        """Reads all that waits. The client's own reads 4 KB a call, and must win the GIL back after each."""
        size = 0
        try:
            while size + _TLS_RECORD_SIZE <= _RECEIVE_SIZE:
                received = socket.recv_into(self._inbox[size:])
                if not received:
                    return self._inbox[:size], None if size else errors.KafkaConnectionError("disconnected")
                size += received
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            pass
        except OSError as error:
            return self._inbox[:size], errors.KafkaConnectionError(error)
        return self._inbox[:size], None


def _attach_with_own_parser(connection: Any, transport: Any) -> None:
    """Does the connection's `connection_made`, and replaces the parser that this makes before any byte is sent."""
    type(connection).connection_made(connection, transport)
    stock = connection.parser
    connection.parser = FrameParser(
        client_id=stock._client_id, receive_message_max_bytes=stock._max_frame_size, ident=stock._ident
    )


async def _renew_or_hang_up(renew: Callable[[], Awaitable[None]]) -> None:
    """Makes a failed re-authentication a lost connection, so that only a fresh one can be refused.

    A broker renews a session only for the same principal, and temporary credentials can change their name.
    """
    try:
        await renew()
    except errors.SaslAuthenticationFailedError as error:
        raise errors.KafkaConnectionError(f"the SASL session was not renewed: {error}") from None


class _Client(KafkaNetClient):  # type: ignore[misc]
    """kafka-python's network client, on `_Connections` and the given class of event loop."""

    def __init__(self, loop: Any, **options: Any) -> None:
        # A thread that waits for the GIL would be logged as a slow task.
        net = loop(**options, slow_task_threshold_secs=0)
        super().__init__(net, _Connections(net, **options))

    def connection_delay(self, node_id: Any) -> float:
        """The delay in milliseconds, as the sender expects. Given seconds, it spins through an outage."""
        return 1000 * float(super().connection_delay(node_id))


def open_client(kind: Any, loop: Any, options: dict[str, Any]) -> Any:
    """Makes a client of the class `kind` on an event loop of the class `loop`, with the options that it knows."""
    known = {key: value for key, value in options.items() if key in kind.DEFAULT_CONFIG}
    return kind(**known, kafka_client=partial(_Client, loop))
