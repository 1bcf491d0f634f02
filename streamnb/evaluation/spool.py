"""A file's rows set aside in a temporary file, to be read back in order or shuffled, in bounded memory."""

from collections.abc import Iterator
from contextlib import closing
from random import Random
from tempfile import SpooledTemporaryFile

import msgspec

from streamnb.errors import StreamnbError

BUCKET_BYTES = 16 * 2**20
"""About how much of a file is in memory at once."""

Row = tuple[int, bytes | None]
"""A line number and its JSON."""


class Spool:
    """Stores lists of rows, in memory up to BUCKET_BYTES and then on disk."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(BUCKET_BYTES)  # noqa: SIM115
        self.size = 0

    def put(self, rows: list[Row]) -> range:
        """Stores the rows, and returns the place to `get` them from."""
        start = self._file.seek(self.size)
        try:
            self.size += self._file.write(msgspec.msgpack.encode(rows))
        except OSError as error:
            raise StreamnbError(
                f"cannot set the rows aside: {error.strerror}. Set TMPDIR to a roomier folder"
            ) from None
        return range(start, self.size)

    def get(self, place: range) -> list[Row]:
        self._file.seek(place.start)
        return msgspec.msgpack.decode(self._file.read(len(place)), type=list[Row])

    def close(self) -> None:
        self._file.close()


def in_order(spool: Spool, places: list[range]) -> Iterator[list[Row]]:
    """Yields the rows as they were stored, and closes the spool."""
    with closing(spool):
        yield from map(spool.get, places)


def shuffled(spool: Spool, places: list[range]) -> Iterator[list[Row]]:
    """Yields the rows in a random order, the same on every run, and closes the spool.

    It spreads the rows over buckets that each fit in memory, and then shuffles each bucket.
    """
    random = Random(0)
    count = 1 + spool.size // BUCKET_BYTES
    buckets: list[list[range]] = [[] for _ in range(count)]
    with closing(Spool()) as spread:
        for rows in in_order(spool, places):
            random.shuffle(rows)
            for number, bucket in enumerate(random.sample(buckets, count)):
                bucket.append(spread.put(rows[number::count]))
        for bucket in buckets:
            rows = [row for place in bucket for row in spread.get(place)]
            random.shuffle(rows)
            yield rows
