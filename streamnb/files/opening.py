"""From a path, or standard input, to uncompressed bytes and their format."""

import codecs
import gzip
import os
import stat
from contextlib import ExitStack
from io import BufferedReader, RawIOBase
from pathlib import Path
from typing import IO, Any, cast

from streamnb.files.blocks import Unreadable
from streamnb.files.formats import FileFormat, binary_format, refuse_foreign, text_format

PEEK = 4096


class OpenedFile:
    """A file as a stream past any gzip, with text in UTF-8 and past its byte-order mark.

    It stays open as long as `closing` does.
    """

    def __init__(self, path: Path, encoding: str, closing: ExitStack) -> None:
        is_stdin = str(path) == "-"
        self._raw = closing.enter_context(open(0 if is_stdin else path, "rb", closefd=not is_stdin))  # noqa: SIM115
        self._closing = closing
        status = os.fstat(self._raw.fileno())
        self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
        self.stream: BufferedReader = self._raw
        if self._start().startswith(b"\x1f\x8b"):
            self.stream = cast(BufferedReader, closing.enter_context(gzip.GzipFile(fileobj=self._raw)))
        refuse_foreign(self._start())
        self.format = binary_format(self._start()) or self._open_text(path, encoding)

    @property
    def position(self) -> int:
        """How many of the file's `size` bytes have been read."""
        return self._raw.tell() if self.size and not self._raw.closed else self.size or 0

    def seekable(self) -> IO[bytes]:
        """The stream itself if it is a plain file, and otherwise a temporary copy."""
        import shutil
        import tempfile

        if self.size and self.stream is self._raw:
            return self.stream
        copy = self._closing.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(self.stream, copy)
        return copy

    def _open_text(self, path: Path, encoding: str) -> FileFormat:
        """Makes the stream UTF-8, and tells which format its text is in."""
        if _codec_name(encoding) != "utf-8":
            self.stream = BufferedReader(Recoded(self.stream, encoding))
        while self._start().startswith(codecs.BOM_UTF8):
            self.stream.read(len(codecs.BOM_UTF8))
        return text_format(self._start(), {suffix.lower() for suffix in path.suffixes[-2:]})

    def _start(self) -> bytes:
        return self.stream.peek(PEEK)[:PEEK]


class Recoded(RawIOBase):
    """A stream of text in some encoding, as UTF-8. It passes on what a pipe has brought, and waits for no more."""

    def __init__(self, stream: BufferedReader, encoding: str) -> None:
        self._encoding = encoding
        self._texts = codecs.iterdecode(iter(stream.read1, b""), encoding)
        self._ready = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            ready = self._ready or next(self._texts, "").encode()
        except UnicodeError as error:
            cause = getattr(error, "reason", error)
            raise Unreadable(f"it is not {self._encoding} text ({cause}): name another --encoding") from None
        size = min(len(buffer), len(ready))
        buffer[:size] = ready[:size]
        self._ready = ready[size:]
        return size


def _codec_name(encoding: str) -> str:
    """Python's own name for an encoding of text."""
    try:
        "".encode(encoding)  # Unlike a lookup, this refuses codecs such as base64.
    except (LookupError, ValueError):
        raise Unreadable(
            f"--encoding {encoding!r} is unknown: use a name such as cp1252, latin-1, utf-16, shift_jis or gb18030"
        ) from None
    return codecs.lookup(encoding).name
