"""The latest samples, kept so that drift can be noticed and followed."""

import numpy as np

from streamnb.arrays.jit import Hashes, Ints
from streamnb.model.learning.row_log import RowLog
from streamnb.model.numbering import NOWHERE, Shape
from streamnb.model.rows import Rows
from streamnb.model.saved import Saved, State

ROOM = 1300


class RecentSamples:
    """The last ROOM samples that still count, or as many as fit in memory."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self.log = RowLog(keys=np.uint64)
        self.untested = 0
        """How many samples have come since `take`."""
        self.is_amended = False
        """Whether any has been withdrawn since then."""

    def append(self, rows: Rows, keys: Hashes) -> None:
        chosen = rows.is_labeled.nonzero()[0]
        self.untested += chosen.size
        if chosen.size >= ROOM:
            self.log = RowLog(keys=np.uint64)
        self.log.append(rows, chosen[-ROOM:], keys=keys)
        if self.log.size > 3 * ROOM or self.log.nbytes > self._max_bytes:
            fits = np.cumsum(self.log.sizes()[::-1])[:ROOM] <= 0.8 * self._max_bytes
            self.log = self.log.only(np.arange(self.log.size - np.count_nonzero(fits), self.log.size))

    def withdraw(self, keys: Hashes) -> None:
        if keys.size:
            is_withdrawn = np.isin(self.log["keys"], keys) & (self.log["labels"] != NOWHERE)
            self.log["labels"][is_withdrawn] = NOWHERE
            self.is_amended |= bool(is_withdrawn.any())

    def take(self) -> Rows:
        """Copies the samples for a test of drift, the newest last."""
        self.untested = 0
        self.is_amended = False
        return self.log.rows.take(self._current())

    def state(self) -> State:
        return {"log": self.log.only(self._current()).state(), "untested": self.untested, "amended": self.is_amended}

    def load(self, saved: Saved, shape: Shape) -> None:
        self.log.load(saved.part("log"), shape)
        self.untested = saved.count("untested")
        self.is_amended = saved.value("amended", bool)

    def _current(self) -> Ints:
        return np.flatnonzero(self.log["labels"] != NOWHERE)[-ROOM:]
