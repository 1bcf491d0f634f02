"""Every test here passes on the embedded broker and on Apache Kafka alike."""

import socket
import time

import pytest
from kafka import errors

COORDINATOR_NOT_READY = (
    errors.CoordinatorLoadInProgressError,
    errors.CoordinatorNotAvailableError,
    errors.NotCoordinatorError,
    errors.ConcurrentTransactionsError,
)


class Wire:
    """One connection, for the exchanges that a client would hide or retry."""

    def __init__(self, address):
        host, port = address.split(",")[0].split(":")
        self._socket = socket.create_connection((host, int(port)), timeout=60)
        self._stream = self._socket.makefile("rb")

    def close(self):
        self._stream.close()
        self._socket.close()

    def send(self, request):
        request.with_header(correlation_id=1)
        self._socket.sendall(request.encode(header=True, framed=True))
        self._sent = request

    def receive(self):
        frame = self._stream.read(int.from_bytes(self._stream.read(4)))
        return self._sent.header.get_response_class().decode(frame, header=True)

    def ask(self, request):
        while True:
            self.send(request)
            response = self.receive()
            if errors.for_code(getattr(response, "error_code", 0)) not in COORDINATOR_NOT_READY:
                return response
            time.sleep(0.05)


@pytest.fixture
def connect(cluster):
    wires = []
    yield lambda: wires.append(Wire(cluster.address)) or wires[-1]
    for wire in wires:
        wire.close()


@pytest.fixture
def wire(connect):
    return connect()
