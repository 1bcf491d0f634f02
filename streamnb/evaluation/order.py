"""A file's rows in an order fit for test-then-train: as they are, or shuffled if sorted by label.

Only the last row settles which, so the rows wait in a temporary file.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays.slices import Slices
from streamnb.evaluation.scores import BLOCK
from streamnb.evaluation.spool import Row, Spool, in_order, shuffled
from streamnb.evaluation.survey import Survey
from streamnb.files import Block, SampleFile
from streamnb.files.blocks import bounded_runs

MAX_BLOCK_BYTES = 4 * 2**20


class OrderedRows(NamedTuple):
    """A file's usable rows in blocks, which can be iterated once, and what reading them showed."""

    blocks: Iterator[Block]
    shuffled: bool
    survey: Survey
    block_size: int

    def summary(self) -> dict[str, Any]:
        return {"rows": self.survey.rows, "shuffled": self.shuffled}


def order_rows(file: SampleFile, progress: Callable[[int], None] = lambda _: None) -> OrderedRows:
    """Reads the whole file. Bad rows go to `file.bad_rows`, and only usable ones to the blocks."""
    survey = Survey(file.settings)
    spool = Spool()
    places = []
    for block in file.blocks():
        packed = file.decode(block)
        for part, samples in block.beside(survey.reader.read(packed, labeled=True)):
            survey.add(part, samples)
            file.account(part, samples, samples.problems)
            usable = part.without([*samples.problems, *np.flatnonzero(samples.skipped)])
            rows = zip(usable.lines.tolist(), usable.values.items(), strict=True)
            places.append(spool.put(list(rows)))
        progress(file.position)
    must_shuffle = survey.sorted_by_label
    lists = shuffled(spool, places) if must_shuffle else in_order(spool, places)
    # One block would leave nothing to score, so a tiny file goes in tenths.
    size = BLOCK if survey.rows > BLOCK else max(survey.rows // 10, 1)
    return OrderedRows(_blocks(lists, size), must_shuffle, survey, size)


def _json_size(row: Row) -> int:
    _, json = row
    return len(json or b"")


def _blocks(lists: Iterable[list[Row]], size: int) -> Iterator[Block]:
    """Regroups the rows into blocks of `size`, or fewer where they would exceed MAX_BLOCK_BYTES."""
    for batch in bounded_runs(chain.from_iterable(lists), _json_size, size, MAX_BLOCK_BYTES):
        lines, values = zip(*batch, strict=True)
        yield Block(Slices.of(values), np.array(lines, np.int64))
