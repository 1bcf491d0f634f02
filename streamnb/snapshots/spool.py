"""A snapshot's bytes, set aside so that its model may go on learning while they are stored."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

IN_MEMORY = 8 * 2**20
_BLOCK = 2**19


class Encoded(NamedTuple):
    """A snapshot's bytes, as pieces that can be read once."""

    size: int
    pieces: Iterator[memoryview]

    @classmethod
    def of(cls, pieces: list[memoryview]) -> "Encoded":
        return cls(sum(map(len, pieces)), iter(pieces))


def scratch_file(size: int, folder: Path) -> IO[bytes]:
    """Opens a buffer in memory or, for a large snapshot, a file with no name, so as not to double the model."""
    return io.BytesIO() if size <= IN_MEMORY else tempfile.TemporaryFile(dir=folder if folder.is_dir() else None)


@contextmanager
def spooled(pieces: list[memoryview], folder: Path) -> Iterator[Encoded | None]:
    """Yields a copy of the pieces, or None if the disk has no room for one."""
    size = sum(map(len, pieces))
    with ExitStack() as held:
        try:
            file = held.enter_context(scratch_file(size, folder))
            file.writelines(pieces)
            file.seek(0)
        except OSError:
            copy = None
        else:
            blocks = iter(partial(file.read, _BLOCK), b"")
            copy = Encoded(size, map(memoryview, blocks))
        yield copy
