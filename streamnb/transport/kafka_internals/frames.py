"""Cuts a connection's bytes into responses, copying each byte once."""

from typing import Any

from kafka.protocol.frame import KafkaBytes
from kafka.protocol.parser import KafkaProtocol

_PREFIX_SIZE = 4


class _Frame(KafkaBytes):  # type: ignore[misc]
    """A buffer of known size that fills as bytes arrive. The client's own copies twice going in and twice going out."""

    def fill(self, data: memoryview) -> memoryview:
        """Takes as much of `data` as it has room for, and returns the rest."""
        start = self.tell()
        size = min(len(data), len(self) - start)
        memoryview(self)[start : start + size] = data[:size]
        self.seek(start + size)
        return data[size:]

    def is_full(self) -> bool:
        return bool(self.tell() == len(self))

    def read(self, size: int | None = None) -> Any:
        return memoryview(self)[self.tell() :] if size is None else super().read(size)


class FrameParser(KafkaProtocol):  # type: ignore[misc]
    """kafka-python's parser, with each response gathered in a `_Frame`."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._prefix = _Frame(_PREFIX_SIZE)
        self._frame: _Frame | None = None

    def receive_bytes(self, data: bytes | memoryview) -> list[Any]:
        """Returns the responses that `data` completes, each with its correlation id."""
        responses = []
        rest = memoryview(data)
        while rest:
            if self._frame is None:
                rest = self._prefix.fill(rest)
                if not self._prefix.is_full():
                    break
                self._frame = self._announced_frame()
            rest = self._frame.fill(rest)
            if self._frame.is_full():
                self._frame.seek(0)
                responses.append(self._process_response(self._frame))
                self._frame = None
        return responses

    def _announced_frame(self) -> _Frame:
        """Makes a frame of the size that the prefix gives, and empties the prefix for the next."""
        size = int.from_bytes(self._prefix, signed=True)
        self._validate_frame_size(size)
        self._prefix.seek(0)
        return _Frame(size)
