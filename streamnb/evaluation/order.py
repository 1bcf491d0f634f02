"""A file's rows in an order fit for test-then-train: as they are, or shuffled if sorted by label.

Only the last row settles which, so the rows wait in a temporary file.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain
from random import Random
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

import msgspec
import numpy as np

from streamnb.arrays.slices import Slices
from streamnb.errors import StreamnbError
from streamnb.evaluation.scores import BLOCK
from streamnb.evaluation.survey import Survey
from streamnb.files import Block, SampleFile
from streamnb.files.blocks import bounded_runs
from streamnb.samples.reader import SampleReader

MAX_BLOCK_BYTES = 4 * 2**20
BUCKET_BYTES = 16 * 2**20
"""About how much of a file is in memory at once."""

Row = tuple[int, bytes | None]
"""A line number and its JSON."""


class OrderedRows(NamedTuple):
    blocks: Iterator[Block]
    shuffled: bool
    survey: Survey
    block_size: int


class Spool:
    """Lists of rows, set aside and taken back by the place that `put` returned."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(BUCKET_BYTES)  # noqa: SIM115
        self.size = 0

    def put(self, rows: list[Row]) -> range:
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


def order_rows(file: SampleFile, progress: Callable[[int], None] = lambda _: None) -> OrderedRows:
    """Reads the whole file. Bad rows go to `file.bad_rows`, and only usable ones to the blocks."""
    reader = SampleReader(file.settings)
    survey = Survey(file.settings)
    spool = Spool()
    places = []
    for block in file.blocks():
        for part, samples in block.beside(reader.read(file.decode(block), labeled=True)):
            survey.add(part, samples)
            file.account(part, samples, samples.problems)
            usable = part.without([*samples.problems, *np.flatnonzero(samples.skipped)])
            places.append(spool.put(list(zip(usable.lines.tolist(), usable.values.items(), strict=True))))
        progress(file.position)
    order = _shuffled if survey.sorted_by_label else _unchanged
    # One block would leave nothing to score, so a tiny file goes in tenths.
    size = BLOCK if survey.rows > BLOCK else max(survey.rows // 10, 1)
    return OrderedRows(_blocks(order(spool, places), size), survey.sorted_by_label, survey, size)


def _unchanged(spool: Spool, places: list[range]) -> Iterator[list[Row]]:
    with closing(spool):
        yield from map(spool.get, places)


def _shuffled(spool: Spool, places: list[range]) -> Iterator[list[Row]]:
    """Deals the rows into buckets that fit in memory, and shuffles each bucket."""
    random = Random(0)
    buckets: list[list[range]] = [[] for _ in range(1 + spool.size // BUCKET_BYTES)]
    with closing(Spool()) as dealt:
        for rows in _unchanged(spool, places):
            random.shuffle(rows)
            for number, bucket in enumerate(random.sample(buckets, len(buckets))):
                bucket.append(dealt.put(rows[number :: len(buckets)]))
        for bucket in buckets:
            rows = [row for place in bucket for row in dealt.get(place)]
            random.shuffle(rows)
            yield rows


def _blocks(lists: Iterable[list[Row]], size: int) -> Iterator[Block]:
    for batch in bounded_runs(chain.from_iterable(lists), lambda row: len(row[1] or b""), size, MAX_BLOCK_BYTES):
        lines, values = zip(*batch, strict=True)
        yield Block(Slices.of(values), np.array(lines, np.int64))


# The names that cli/reading.py imports.
Mixed = OrderedRows
mixed = order_rows
