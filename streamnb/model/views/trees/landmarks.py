"""Finds the requests that trees must not judge, since the labels of one of their values have changed since the fit."""

from typing import NamedTuple, Self

import numpy as np

from streamnb.arrays.hashing import EMPTY, HashIndex
from streamnb.arrays.jit import Flags, Floats, Hashes, Singles
from streamnb.arrays.ragged import rows_of_cells
from streamnb.model.numbering import NOWHERE
from streamnb.model.rows import Rows
from streamnb.model.saved import Saved, State
from streamnb.model.statistics import Statistics
from streamnb.model.statistics.spreads import spreads_of
from streamnb.model.views.trees.inputs import FEW
from streamnb.samples.channels import WORD, channel_of

MAX_LANDMARKS = 2000

MOVED = 0.3
CHANCE_ROWS = 3
"""A landmark has moved once this share of its samples, and so many more, have other labels than they had."""


class Landmarks(NamedTuple):
    """The commonest categories and bins, as they were at the fit."""

    hashes: Hashes  # [landmarks]
    spreads: Singles  # [landmarks, classes]
    slack: Floats  # [landmarks] how far those may move

    @classmethod
    def of(cls, rows: Rows, classes: int, max_bytes: int) -> Self:
        """Chooses them. Their spreads are still to be `measured`."""
        columns = rows.tokens.columns[: rows.tokens.starts[-1]]
        index = HashIndex()
        is_candidate = (channel_of(columns) != WORD) & (columns != NOWHERE)
        numbers, _ = index.number(rows.tokens.hashes[: columns.size][is_candidate])
        counts = np.bincount(numbers, minlength=index.size)
        chosen = np.argsort(-counts, kind="stable")[: min(MAX_LANDMARKS, max_bytes // (16 + 4 * classes))]
        chosen = chosen[counts[chosen] >= FEW]
        return cls(index.hashes[chosen], np.zeros((chosen.size, 0), np.float32), MOVED + CHANCE_ROWS / counts[chosen])

    def measured(self, statistics: Statistics) -> Self:
        return self._replace(spreads=spreads_of(statistics.counts, self.hashes)[0])

    @property
    def nbytes(self) -> int:
        return self.hashes.nbytes + self.spreads.nbytes + self.slack.nbytes

    def moved(self, statistics: Statistics) -> Hashes:
        """Those whose samples are now spread otherwise over the classes."""
        spreads = spreads_of(statistics.counts, self.hashes)[0][:, : self.spreads.shape[1]]
        unmoved = np.minimum(spreads, self.spreads) @ np.ones(self.spreads.shape[1], np.float32)
        moved: Hashes = self.hashes[1 - unmoved > self.slack]
        return moved

    def state(self) -> State:
        return self._asdict()

    @classmethod
    def load(cls, saved: Saved, classes: int) -> Self:
        hashes = saved.array("hashes", np.uint64, None)
        spreads = saved.floats("spreads", hashes.size, None, low=0, high=2, kind=np.float32)
        saved.require("spreads", spreads.shape[1] <= classes, "it has too many classes")
        return cls(hashes, spreads, saved.amounts("slack", hashes.size))


def rows_with(hashes: Hashes, rows: Rows) -> Flags:
    """[rows] whether each has one of these tokens."""
    starts = rows.tokens.starts
    has_one = np.zeros(rows.size, np.bool_)
    has_one[rows_of_cells(starts)[HashIndex(hashes).find(rows.tokens.hashes[starts[0] : starts[-1]]) != EMPTY]] = True
    return has_one
