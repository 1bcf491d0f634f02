"""From a path, or standard input, to uncompressed bytes and their format."""

import codecs
import gzip
import os
import re
import stat
from contextlib import ExitStack
from io import BufferedReader
from pathlib import Path
from typing import IO, Literal, cast

from streamnb.files.blocks import Unreadable

FileFormat = Literal["lines", "array", "objects", "table", "parquet"]

PEEK = 4096


class OpenedFile:
    """A file as a stream, past any gzip and byte-order mark. It stays open as long as `closing` does."""

    def __init__(self, path: Path, closing: ExitStack) -> None:
        is_stdin = str(path) == "-"
        self._raw = closing.enter_context(open(0 if is_stdin else path, "rb", closefd=not is_stdin))  # noqa: SIM115
        self._closing = closing
        status = os.fstat(self._raw.fileno())
        self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
        self.stream: BufferedReader = self._raw
        if self._raw.peek(2).startswith(b"\x1f\x8b"):
            self.stream = cast(BufferedReader, closing.enter_context(gzip.GzipFile(fileobj=self._raw)))
        if self.stream.peek(3).startswith(codecs.BOM_UTF8):
            self.stream.read(3)
        suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
        self.format = _format(self.stream.peek(PEEK)[:PEEK], suffixes)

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


def _format(start: bytes, suffixes: set[str]) -> FileFormat:
    """Tells a file's format by its first bytes, and where they leave doubt by its name."""
    if start.startswith(b"PAR1"):
        return "parquet"
    if b"\0" in start[:8] or start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise Unreadable(
            'it is not UTF-8 text, but UTF-16, a workbook or an archive: save it as "CSV UTF-8", JSON or Parquet'
        )
    if re.match(rb"\s*\[\s*([{\]]|$)", start):
        return "array"
    if re.match(rb"\s*\{\s*[\r\n]\s*\"", start):
        return "objects"
    is_json = re.match(rb"\s*\{\s*[\"'}]", start) or suffixes & {".json", ".jsonl", ".ndjson"}
    return "lines" if is_json or not start else "table"
