"""The latest samples by their time, kept so that drift can be noticed and followed."""

from typing import NamedTuple

import numpy as np

from streamnb.arrays.hashing import EMPTY, HashIndex
from streamnb.arrays.jit import Flags, Floats, Hashes, Int32s, Ints, kernel
from streamnb.model.learning.keys import Withdrawn
from streamnb.model.learning.provenance import EARLIEST, Identities, Stamps
from streamnb.model.learning.row_log import RowLog
from streamnb.model.numbering import NOWHERE, Shape
from streamnb.model.rows import Rows
from streamnb.model.saved import Saved, State
from streamnb.model.statistics import Statistics
from streamnb.model.statistics.units import TINY

ROOM = 1300

CLASS_SHARE = 0.025
"""A span of the latest samples reaches further back for a class that has under this share of it."""


UNLIKELY_RUN = 30.0
"""A run of one class is no chance if it is e^this times unlikely."""


ESTABLISHED = 5
"""A class of fewer samples may be a slip, such as an id that was sent as the label."""


class Recent(NamedTuple):
    """Recent samples, the newest last."""

    rows: Rows
    serials: Ints  # how many samples the model had learned before each
    is_in_run: Flags
    is_established: Flags  # of its class


class RecentSamples:
    """The last ROOM samples that still count, and the last of each rare class, or as many as fit in memory.

    A long run of one class may be a backfill, and a flood of new classes a slip. So the last ROOM others are kept too.
    """

    def __init__(self, statistics: Statistics, max_bytes: int) -> None:
        self._statistics = statistics
        self._max_bytes = max_bytes
        self.log = RowLog(keys=np.uint64, times=np.int64, places=np.int64, serials=np.int64)
        self.newest = 0
        """The time of the latest."""
        self.untested = 0
        """How many samples have come since `take`."""
        self.is_amended = False
        """Whether any has been withdrawn or relabeled since then."""

    def follow(
        self, rows: Rows, identities: Identities, withdrawn: Withdrawn | None, stamps: Stamps | None, serials: Ints
    ) -> None:
        """Takes in a batch, and lets go of what it withdraws. Rows that have no `stamps` are not recent.

        A row that repeats the evidence of the sample it replaces says nothing of the present, and takes its place.
        """
        if withdrawn and withdrawn.rows.size:
            old = withdrawn.identities
            is_repeat = np.isin(identities.keys + identities.fingerprints, old.keys + old.fingerprints)
            is_repeat &= rows.is_labeled
            self._withdraw(np.setdiff1d(old.keys, identities.keys[is_repeat]))
            self._relabel(rows, identities.keys, is_repeat.nonzero()[0], serials)
            rows = rows._replace(labels=np.where(is_repeat, NOWHERE, rows.labels))
        if stamps:
            self._append(rows, identities.keys, stamps, serials)

    def _append(self, rows: Rows, keys: Hashes, stamps: Stamps, serials: Ints) -> None:
        self.untested += int(np.count_nonzero(rows.is_labeled))
        chosen = self._latest(rows, stamps)[0]
        self.log.append(rows, chosen, keys=keys, times=stamps.times, places=stamps.places, serials=serials)
        self.newest = int(stamps.times[chosen].max(initial=self.newest))
        if self.log.size > 5 * ROOM or self.log.nbytes > self._max_bytes:
            current = self._current()
            bytes_from = np.cumsum(self.log.sizes()[current][::-1])[::-1]
            self.log.keep(np.sort(current[bytes_from <= 0.8 * self._max_bytes]))

    def _relabel(self, rows: Rows, keys: Hashes, repeats: Ints, serials: Ints) -> None:
        log = self.log
        found = HashIndex(keys[repeats]).find(log["keys"])
        places = np.flatnonzero((found != EMPTY) & log.rows.is_labeled)
        sources = repeats[found[places]]
        is_changed = log["labels"][places] != rows.labels[sources]
        log["serials"][places[is_changed]] = serials[sources[is_changed]]  # Its old test is void.
        log["labels"][places] = rows.labels[sources]
        log["weights"][places] = rows.weights[sources]
        self.is_amended |= bool(is_changed.any())

    def _withdraw(self, keys: Hashes) -> None:
        is_withdrawn = np.isin(self.log["keys"], keys) & self.log.rows.is_labeled
        self.log["labels"][is_withdrawn] = NOWHERE
        self.is_amended |= bool(is_withdrawn.any())

    def forget_positions(self, after: float) -> None:
        """Makes the samples older than any that are to come, if the latest is `after` this time."""
        if self.newest > after:
            self.log = self.log.only(self._current())
            self.log["times"][:] = EARLIEST
            self.log["places"][:] = 0
            self.newest = 0

    def take(self) -> Recent:
        """Copies the samples for a test of drift."""
        self.untested = 0
        self.is_amended = False
        current, is_in_run = self._latest(self.log.rows, self._stamps)
        rows = self.log.rows.take(current)
        return Recent(rows, self.log["serials"][current], is_in_run, self._is_established(rows))

    def since(self, serial: int) -> Rows:
        return self.log.rows.take(np.flatnonzero((self.log["serials"] >= serial) & self.log.rows.is_labeled))

    def state(self) -> State:
        log = self.log.only(self._current()).state()
        return {"log": log, "newest": self.newest, "untested": self.untested, "amended": self.is_amended}

    def load(self, saved: Saved, shape: Shape) -> None:
        self.log.load(saved.part("log"), shape)
        self.newest = saved.count("newest")
        self.untested = saved.count("untested")
        self.is_amended = saved.value("amended", bool)

    @property
    def _stamps(self) -> Stamps:
        return Stamps(self.log["times"], self.log["places"])

    def _current(self) -> Ints:
        return self._latest(self.log.rows, self._stamps)[0]

    def _is_established(self, rows: Rows) -> Flags:
        return np.append(self._statistics.classes.weights, 0)[rows.labels] >= ESTABLISHED * rows.weights

    def _latest(self, rows: Rows, stamps: Stamps) -> tuple[Ints, Flags]:
        """The labeled rows that are worth keeping, in the order of time, and whether each is in a run."""
        order = np.lexsort((stamps.places, stamps.times))
        order = order[rows.is_labeled[order]]
        labels = rows.labels[order]
        weights = self._statistics.classes.weights
        is_in_run = np.zeros(order.size, np.bool_)
        _mark_runs(labels, -np.log(np.maximum(weights / max(weights.sum(), TINY), TINY)), is_in_run)
        is_kept = in_span(labels, ROOM, ~is_in_run & self._is_established(rows)[order])
        is_kept[-ROOM:] = True
        return order[is_kept], is_in_run[is_kept]


def in_span(labels: Int32s, span: int, is_news: Flags) -> Flags:
    """[rows] whether each is among the last `span` that are news, or among the last of a class that those lack.

    The classes are topped up by no more than `span` rows in all.
    """
    classes = int(labels.max(initial=0)) + 1
    is_in = np.empty(labels.size, np.bool_)
    quota = max(min(int(CLASS_SHARE * span), span // classes), 1)
    _mark_span(labels, span, is_news, np.full(classes, quota), is_in)
    return is_in


@kernel
def _mark_runs(labels: Int32s, surprises: Floats, is_in_run: Flags) -> None:
    """`surprises` [classes] is minus the log of each one's share."""
    first = 0
    for stop in range(1, labels.size + 1):
        if stop == labels.size or labels[stop] != labels[first]:
            if (stop - first - 1) * surprises[labels[first]] > UNLIKELY_RUN:
                is_in_run[first:stop] = True
            first = stop


@kernel
def _mark_span(labels: Int32s, span: int, is_news: Flags, quotas: Ints, is_in: Flags) -> None:
    """Fills `is_in` [rows] from the end, and uses up the `quotas` [classes]."""
    for row in range(labels.size - 1, -1, -1):
        is_in[row] = (span > 0 and is_news[row]) or quotas[labels[row]] > 0
        span -= is_news[row]
        quotas[labels[row]] -= 1
