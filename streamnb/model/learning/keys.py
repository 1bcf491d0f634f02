"""Remembers the latest sample of each key, so that a later one can replace or retract it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamnb.arrays.growing import grown
from streamnb.arrays.hashing import EMPTY, HashIndex
from streamnb.arrays.jit import Hashes, Int32s, Ints, inlined, kernel
from streamnb.model.learning.pool import with_labels
from streamnb.model.learning.provenance import EARLIEST, Identities, Stamps
from streamnb.model.learning.row_log import RowLog
from streamnb.model.numbering import NOWHERE, Renumbering, Shape
from streamnb.model.rows import Rows
from streamnb.model.saved import Saved, State

OUTCOMES = ("new", "replaced", "stale", "retracted", "unknown")
NEW, REPLACED, STALE, RETRACTED, UNKNOWN = range(len(OUTCOMES))

INDEX_BYTES = 28
KEPT_SHARE = 0.875

HEAVY = 100
"""A sample of this many times the usual weight has had a say in the fit, whatever replaces it."""

_SETTLED_AT_ONCE = 16 * 2**20


class Withdrawn(NamedTuple):
    """Samples that no longer count."""

    rows: Rows
    identities: Identities

    @classmethod
    def among(cls, rows: Rows, identities: Identities, losers: Ints) -> "Withdrawn":
        """Those of the `losers` that were samples, and not retractions."""
        chosen = losers[rows.labels[losers] != NOWHERE]
        return cls(rows.take(chosen), identities.take(chosen))

    def overturned(self, replacements: Hashes, usual_weight: float) -> float:
        """How many have no replacement of their key and label. A heavy one counts as several."""
        sizes = np.maximum(self.rows.weights / usual_weight, 1)
        is_confirmed = HashIndex(replacements).find(with_labels(self.identities.keys, self.rows.labels)) != EMPTY
        return float(sizes[~is_confirmed | (sizes > HEAVY)].sum())


class Resolution(NamedTuple):
    """What came of a batch's keys."""

    outcomes: dict[str, int]
    overtaken: Ints
    """The rows of the batch that are not to be learned."""
    withdrawn: Withdrawn


class KeyedSamples:
    """The latest sample of each key. A retraction stays as a row with no label, in case an older sample follows it."""

    def __init__(self, max_bytes: int) -> None:
        self.log = RowLog(
            max_bytes, keys=np.uint64, times=np.int64, places=np.int64, fingerprints=np.uint64, epochs=np.float64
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

    def latest_of(self, keys: Hashes) -> Ints:
        """Each key's row in the log, or NOWHERE."""
        numbers = self._index.find(keys)
        rows = np.full(keys.size, NOWHERE)
        rows[numbers != EMPTY] = self._latest[numbers[numbers != EMPTY]]
        return rows

    def resolve(self, rows: Rows, identities: Identities, stamps: Stamps) -> Resolution:
        """Remembers the keyed rows that are the latest of their key, and finds the samples that those replace."""
        log = self.log
        first = log.size
        keyed = identities.keys.nonzero()[0]
        log.append(
            rows,
            keyed,
            keys=identities.keys,
            fingerprints=identities.fingerprints,
            epochs=identities.epochs,
            times=stamps.times,
            places=stamps.places,
        )
        numbers, firsts = self._index.number(identities.keys[keyed])
        self._latest = grown(self._latest, self.size)
        self._latest[numbers[firsts]] = NOWHERE
        outcomes = np.zeros(len(OUTCOMES), np.int64)
        losers = np.empty(keyed.size, np.int64)
        count = _challenge(self._latest, numbers, first, _stamps_in(log), log["labels"], outcomes, losers)
        losers = losers[:count]
        withdrawn = Withdrawn.among(log.rows, _identities_in(log), losers[losers < first])
        log["labels"][losers] = NOWHERE
        self._note_times(stamps.times[keyed])
        overtaken = keyed[losers[losers >= first] - first]
        return Resolution(dict(zip(OUTCOMES, outcomes.tolist(), strict=True)), overtaken, withdrawn)

    def shed(self, max_bytes: int, settle: Callable[[Rows], None]) -> None:
        """Forgets the oldest keys if it is past `max_bytes`, and hands their samples to `settle`."""
        if self.nbytes > max_bytes:
            self._keep(self._settle_oldest(KEPT_SHARE * max_bytes, settle))

    def _settle_oldest(self, room: float, settle: Callable[[Rows], None]) -> Ints:
        """Settles the samples that do not fit in `room`, a few megabytes at a time. Returns the rows of the others."""
        rows = self._give_up_index()
        rows = rows[np.lexsort((self.log["places"][rows], self.log["times"][rows]))][::-1]
        bytes_up_to = np.cumsum(self.log.sizes()[rows] + INDEX_BYTES)
        cuts = np.arange(room, self.log.nbytes + INDEX_BYTES * rows.size, _SETTLED_AT_ONCE)
        kept, *forgotten = np.split(rows, np.searchsorted(bytes_up_to, cuts))
        for chosen in forgotten:
            settle(self.log.rows.take(chosen))
        return np.sort(kept)

    def _give_up_index(self) -> Ints:
        """Returns each key's row, and frees the index, whose memory is about what it takes to sort them."""
        rows = self._latest_rows()
        self._index = HashIndex()
        self._latest = np.empty(0, np.int64)
        return rows

    def merge(self, other: "KeyedSamples", renumbering: Renumbering) -> list[Withdrawn]:
        """Takes in the other's keys. Returns the samples, of either, that lose to a later one of the same key."""
        log = other.log.only(other._latest_rows())
        rows = log.rows.renumbered(renumbering)
        resolution = self.resolve(rows, _identities_in(log), _stamps_in(log))
        return [resolution.withdrawn, Withdrawn.among(rows, _identities_in(log), resolution.overtaken)]

    def forget_positions(self, after: float) -> None:
        """Makes the samples whose time is `after` this older than any other."""
        self.log["times"][self.log["times"] > after] = EARLIEST
        self.oldest = None
        self.newest = 0
        self._note_times(self.log["times"])

    def state(self) -> State:
        return {"log": self.log.state(), "latest": self._latest[: self.size]}

    def load(self, saved: Saved, shape: Shape) -> None:
        self.log.load(saved.part("log"), shape)
        self._keep(np.unique(saved.indexes("latest", np.int64, None, below=self.log.size)))

    def _latest_rows(self) -> Ints:
        return np.sort(self._latest[: self.size])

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


def _identities_in(log: RowLog) -> Identities:
    return Identities(log["keys"], log["fingerprints"], log["epochs"])


def _stamps_in(log: RowLog) -> Stamps:
    return Stamps(log["times"], log["places"])


@kernel
def _challenge(
    latest: Ints, numbers: Int32s, first: int, stamps: Stamps, labels: Int32s, outcomes: Ints, losers: Ints
) -> int:
    """Lets each row of the log from `first` on challenge its key's latest. Returns how many `losers` there are.

    `latest` is [keys], `numbers` has the key of each new row, and `stamps` and `labels` are the log's.
    """
    count = 0
    for at in range(numbers.size):
        row = first + at
        holder = latest[numbers[at]]
        if holder != NOWHERE and _is_earlier(stamps, row, holder):
            outcomes[STALE] += 1
            loser = row
        else:
            had_sample = holder != NOWHERE and labels[holder] != NOWHERE
            if labels[row] == NOWHERE:
                outcomes[RETRACTED if had_sample else UNKNOWN] += 1
            else:
                outcomes[REPLACED if had_sample else NEW] += 1
            latest[numbers[at]] = row
            loser = holder
        losers[count] = loser
        count += loser != NOWHERE
    return count


@inlined
def _is_earlier(stamps: Stamps, row: int, other: int) -> bool:
    if stamps.times[row] == stamps.times[other]:
        return bool(stamps.places[row] < stamps.places[other])
    return bool(stamps.times[row] < stamps.times[other])
