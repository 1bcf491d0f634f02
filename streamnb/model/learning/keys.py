"""Remembers the latest sample of each key, so that a later one can replace or retract it."""

from typing import NamedTuple

import numpy as np

from streamnb.arrays.growing import grown
from streamnb.arrays.hashing import HashIndex
from streamnb.arrays.jit import Floats, Hashes, Int32s, Ints, kernel
from streamnb.model.rows import NOWHERE, RowLog, Rows, State
from streamnb.model.saved import Saved

OUTCOMES = ("new", "replaced", "stale", "retracted", "unknown")
NEW, REPLACED, STALE, RETRACTED, UNKNOWN = range(5)

INDEX_BYTES = 28
KEPT_SHARE = 0.875
EARLIEST = np.iinfo(np.int64).min


class Stamps(NamedTuple):
    """What orders the samples of a key: the time, then the partition and offset packed in one number."""

    times: Ints
    places: Ints


class Withdrawn(NamedTuple):
    """Samples that no longer count, with what the pool and the window need to find them."""

    rows: Rows
    keys: Hashes
    prints: Hashes
    epochs: Floats


class Resolution(NamedTuple):
    outcomes: Ints  # [OUTCOMES]
    overtaken: Ints
    """The rows of the batch that are not to be learned."""
    withdrawn: Withdrawn


class KeyedSamples:
    """A retraction is remembered too, as a row with no label, in case an older sample comes after it."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self.log = RowLog(
            max_bytes, keys=np.uint64, times=np.int64, places=np.int64, prints=np.uint64, epochs=np.float64
        )
        self._index = HashIndex()
        self._latest = np.empty(0, np.int64)
        """For each key in the index, its row in the log."""
        self.oldest: int | None = None
        self.newest = 0

    @property
    def size(self) -> int:
        return self._index.size

    @property
    def nbytes(self) -> int:
        return self.log.nbytes + INDEX_BYTES * self.size

    def resolve(self, rows: Rows, keys: Hashes, stamps: Stamps, prints: Hashes, epochs: Floats) -> Resolution:
        chosen = keys.nonzero()[0]
        first = self.log.size
        self.log.append(rows, chosen, keys=keys, prints=prints, epochs=epochs, **stamps._asdict())
        numbers, firsts = self._index.number(keys[chosen])
        self._latest = grown(self._latest, self.size)
        self._latest[numbers[firsts]] = NOWHERE
        outcomes = np.zeros(len(OUTCOMES), np.int64)
        losers = np.empty(chosen.size, np.int64)
        log = self.log
        losers = losers[
            : _resolve(self._latest, numbers, first, log["times"], log["places"], log["labels"], outcomes, losers)
        ]
        withdrawn = _withdrawn(log.rows, log, losers[losers < first])
        log["labels"][losers] = NOWHERE
        self._note_times(stamps.times[chosen])
        return Resolution(outcomes, chosen[losers[losers >= first] - first], withdrawn)

    def shed(self) -> Rows | None:
        """Past its share of memory, forgets the oldest keys, and returns their samples."""
        if self.nbytes <= self._max_bytes:
            return None
        rows = np.sort(self._latest[: self.size])
        rows = rows[np.lexsort((self.log["places"][rows], self.log["times"][rows]))][::-1]
        count = np.searchsorted(np.cumsum(self.log.sizes()[rows] + INDEX_BYTES), KEPT_SHARE * self._max_bytes)
        forgotten = self.log.rows.take(rows[count:])
        self._keep(np.sort(rows[:count]))
        return forgotten

    def merge(self, other: "KeyedSamples", fields: Int32s, classes: Int32s, factor: float) -> list[Withdrawn]:
        """Returns the samples, of either, that lose to the other's of the same key."""
        log = other.log.only(np.sort(other._latest[: other.size]))
        rows = log.rows.renumbered(fields, classes)._replace(weights=factor * log["weights"])
        found = self.resolve(rows, log["keys"], Stamps(log["times"], log["places"]), log["prints"], log["epochs"])
        return [found.withdrawn, _withdrawn(rows, log, found.overtaken)]

    def forget_positions(self, after: float) -> None:
        self.log["times"][self.log["times"] > after] = EARLIEST
        self.oldest = None
        self.newest = 0
        self._note_times(self.log["times"])

    def state(self) -> State:
        return {"log": self.log.state(), "latest": self._latest[: self.size]}

    def load(self, saved: Saved, shape: tuple[int, int]) -> None:
        self.log.load(saved.part("log"), shape)
        self._keep(np.unique(saved.indexes("latest", np.int64, None, below=self.log.size)))

    def _keep(self, rows: Ints) -> None:
        self.log.keep(rows)
        self._index = HashIndex(self.log["keys"].copy())
        self._latest = np.arange(rows.size)
        self.oldest = None
        self._note_times(self.log["times"])

    def _note_times(self, times: Ints) -> None:
        times = times[times > 0]
        if times.size:
            self.oldest = int(times.min(initial=self.oldest or times[0]))
            self.newest = int(times.max(initial=self.newest))


def _withdrawn(rows: Rows, notes: RowLog, chosen: Ints) -> Withdrawn:
    chosen = chosen[rows.labels[chosen] != NOWHERE]
    return Withdrawn(rows.take(chosen), notes["keys"][chosen], notes["prints"][chosen], notes["epochs"][chosen])


@kernel
def _resolve(
    latest: Ints, numbers: Int32s, first: int, times: Ints, places: Ints, labels: Int32s, outcomes: Ints, losers: Ints
) -> int:
    """Lets each row of the log from `first` on challenge its key's latest. Returns how many lost."""
    count = 0
    for at in range(numbers.size):
        row = first + at
        holder = latest[numbers[at]]
        held = holder != NOWHERE and labels[holder] != NOWHERE
        if holder != NOWHERE and (
            times[row] < times[holder] or (times[row] == times[holder] and places[row] < places[holder])
        ):
            outcome = STALE
            loser = row
        else:
            outcome = (RETRACTED if held else UNKNOWN) if labels[row] == NOWHERE else REPLACED if held else NEW
            latest[numbers[at]] = row
            loser = holder
        outcomes[outcome] += 1
        losers[count] = loser
        count += loser != NOWHERE
    return count
