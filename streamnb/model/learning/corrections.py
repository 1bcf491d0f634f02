"""Takes replaced and retracted samples back out of the statistics, exactly.

Subtracting a huge number from a sum of squares leaves only rounding. So once there are keys, the moments
of the samples that can no longer be withdrawn are kept apart, and the whole is rebuilt from them when needed.
"""

import numpy as np

from streamnb.arrays.growing import padded
from streamnb.arrays.hashing import EMPTY, HashIndex
from streamnb.arrays.jit import Hashes
from streamnb.model.learning.keys import KeyedSamples, Resolution
from streamnb.model.learning.pool import Draw, with_labels
from streamnb.model.learning.provenance import Identities, Stamps
from streamnb.model.numbering import NOWHERE, Kept, Renumbering, Shape
from streamnb.model.rows import Rows
from streamnb.model.saved import Saved, State
from streamnb.model.statistics import Statistics
from streamnb.model.statistics.moments import Moments
from streamnb.model.statistics.statistic import RESIDUE

CANCELLATION = 1e-6
"""A subtraction that leaves less than this share of a sum of squares has lost too many of its digits."""


class Corrections:
    """The keyed samples, and what it takes to withdraw one. It follows every change to its `statistics`."""

    def __init__(self, statistics: Statistics, max_bytes: int) -> None:
        self._statistics = statistics
        self.keyed = KeyedSamples(max_bytes)
        self._settled: Moments | None = None
        self._peaks = np.zeros((0, 0))
        """[classes, dims] the most that each sum of squares has been since it was last rebuilt."""

    def resolve(self, rows: Rows, identities: Identities, stamps: Stamps) -> Resolution:
        """Unlabels the rows that are not the latest of their key. To be called before they are added."""
        self._start_settling()
        resolution = self.keyed.resolve(rows, identities, stamps)
        rows.labels[resolution.overtaken] = NOWHERE
        return resolution

    def settle_unkeyed(self, rows: Rows, keys: Hashes) -> None:
        if self._settled:
            self._settle(rows._replace(labels=np.where(keys, np.int32(NOWHERE), rows.labels)))

    def withdraw(self, rows: Rows) -> None:
        squares = self._statistics.moments.alone.squares
        self._peaks = np.maximum(padded(self._peaks, squares.shape), squares)
        self._statistics.remove(rows)
        if self._settled and (squares < CANCELLATION * self._peaks).any():
            self.rebuild(self._settled)

    @property
    def settled(self) -> Moments:
        """The moments of the samples that cannot be withdrawn."""
        return self._settled or self._statistics.moments

    def settled_part(self, draw: Draw) -> Rows:
        """The pool's rows, less the samples that can still be withdrawn."""
        rows = draw.rows
        log = self.keyed.log
        if log.size == 0:
            return rows
        index = HashIndex(with_labels(draw.fingerprints, rows.labels))
        places = index.find(with_labels(log["fingerprints"], log["labels"]))
        left = rows.weights - np.bincount(places[places != EMPTY], log["weights"][places != EMPTY], rows.size)
        return rows._replace(labels=np.where(left > RESIDUE * rows.weights, rows.labels, NOWHERE), weights=left)

    def rebuild(self, settled: Moments) -> None:
        """Makes the statistics' moments those of the `settled` samples and the keyed ones."""
        self._settled = self._settled and settled
        self._statistics.moments = settled.copy()
        self._peaks = np.zeros((0, 0))
        self._statistics.moments.add(self._statistics.fenced(self.keyed.log.rows))

    def shed(self, max_bytes: int) -> None:
        """Forgets the oldest keys if they take more than `max_bytes`. Their samples stay learned for good."""
        if self._settled:
            self.keyed.shed(max_bytes, self._settle)

    def resize(self, shape: Shape) -> None:
        if self._settled:
            self._settled.resize(shape)

    def reindex(self, kept: Kept) -> None:
        """To be called after the statistics are reindexed."""
        if self._settled:
            self._settled.reindex(kept)
        self._peaks = np.full_like(self._statistics.moments.alone.squares, self._peaks.max(initial=0))

    def scale(self, factor: float) -> None:
        self._peaks *= factor
        if self._settled:
            self._settled.scale(factor)

    def merge_settled(self, other: "Corrections", renumbering: Renumbering) -> None:
        """To be called before the statistics merge."""
        if other.keyed.size or self._settled:
            self._start_settling().merge(other._settled or other._statistics.moments, renumbering)

    def state(self) -> State:
        return {
            "keyed": self.keyed.state(),
            "settled": self._settled and self._settled.state(),
            "peaks": self._peaks.copy(),
        }

    def load(self, saved: Saved, shape: Shape) -> None:
        self.keyed.load(saved.part("keyed"), shape)
        self._peaks = saved.amounts("peaks", None, None).copy()
        fits = np.less_equal(self._peaks.shape, self._statistics.moments.alone.squares.shape).all()
        saved.require("peaks", fits, "it is larger than the moments")
        if saved.has("settled"):
            self._settled = Moments.empty(self._statistics.settings)
            self._settled.load(saved.part("settled"), shape)

    def _settle(self, rows: Rows) -> None:
        self.settled.add(self._statistics.fenced(rows))

    def _start_settling(self) -> Moments:
        self._settled = self._settled or self._statistics.moments.copy()
        return self._settled
