"""A small, even sample of what was learned, to fit the blend on.

Each class keeps its samples of the lowest hash, so the pool depends on neither order nor batching,
and two pools merge.
"""

from typing import NamedTuple

import numpy as np

from streamnb.arrays.growing import padded
from streamnb.arrays.hashing import GOLDEN, U64, HashIndex, hash_names, mix
from streamnb.arrays.jit import Flags, Floats, Hashes, Int32s, Ints, float_bits, kernel
from streamnb.arrays.ragged import places_in_run
from streamnb.model.cells import CELL_BYTES
from streamnb.model.learning.row_log import RowLog
from streamnb.model.numbering import NOWHERE, Kept, Renumbering, Shape
from streamnb.model.rows import Rows
from streamnb.model.saved import Saved, State
from streamnb.model.statistics.statistic import RESIDUE
from streamnb.samples.channels import WORD, channel_of, field_of
from streamnb.samples.evidence import Numbers, Tokens
from streamnb.samples.vectors import digests_of

POOL_ROWS = 16_000
"""The classes share the rows evenly, and what a small class leaves goes to the others."""

LEAST_PER_CLASS = 16

USUAL_CELLS = 500
"""A row of more tokens and numbers has less chance of a place, so that a few huge ones cannot fill the pool."""

VECTOR_DISCOUNT = 3
"""Vectors are charged at one part in so many, or the pool would hold too few rows. The tokens make up the rest."""

DISTINCTIVE_WORDS = 6
DISTINCTIVE_FRACTIONS = 3
"""Equal samples with this many words or fractions are copies, and not two samples that happen to agree.

Copies are one row of the pool, with the weight of all. Otherwise a fold would be scored by statistics
that still hold its copies, and the blend would learn to trust memory over judgement."""


class Draw(NamedTuple):
    """The pool's rows for a fit, by rank. So their order is not that of arrival, and the first are a fair sample."""

    rows: Rows
    contents: Hashes
    """Of the values alone, so that renaming a field changes no answer."""
    stand_for: Floats
    """How much of its class each row represents, in no particular unit."""
    fingerprints: Hashes
    is_thinned: Flags
    """[classes] whether the pool has had to turn any of its samples away."""


def fingerprints_of(rows: Rows, origins: Hashes) -> Hashes:
    """A hash of each row's evidence and, unless that is distinctive, of where it came from."""
    if rows.vectors:  # A vector is always distinctive.
        digests = digests_of(rows.vectors)
        origins = np.where(digests, digests, origins)
    fingerprints = np.empty(rows.size, np.uint64)
    _fingerprint(rows.tokens, rows.numbers, origins, fingerprints)
    return fingerprints


def with_labels(hashes: Hashes, labels: Int32s) -> Hashes:
    """Tells apart the rows that have the same hash and other labels."""
    return hashes + labels.astype(np.uint64) * GOLDEN


class Pool:
    """The samples of the lowest *rank* in each class. A rank follows from a sample's fingerprint, age and size."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self.log = RowLog(fingerprints=np.uint64, epochs=np.float64)
        self._index = HashIndex()
        self._class_hashes = np.empty(0, np.uint64)
        self._cutoffs = np.empty(0)
        """A class admits ranks up to this."""

    @property
    def borrowed_bytes(self) -> int:
        """What it holds without being charged."""
        return self.log.vector_bytes - self.log.vector_bytes // VECTOR_DISCOUNT

    def resize(self, classes: list[str]) -> None:
        self._class_hashes = np.append(self._class_hashes, hash_names(classes[self._class_hashes.size :]))
        self._cutoffs = padded(self._cutoffs, (len(classes),), np.inf)

    def reindex(self, kept: Kept) -> None:
        """To be called after its log is renumbered."""
        self._class_hashes = self._class_hashes[kept.classes]
        self._keep(self.log.rows.is_labeled.nonzero()[0], self._cutoffs[kept.classes])

    def offer(self, rows: Rows, fingerprints: Hashes, epochs: Floats, sign: float = 1.0) -> None:
        """Admits the rows of low rank, or with a negative `sign` takes them out again."""
        cutoffs = np.append(self._cutoffs, np.nan)[rows.labels]  # Nothing passes the NaN of a row with no label.
        chosen = (_ranks(fingerprints, _favours(rows, epochs)) <= cutoffs).nonzero()[0]
        if chosen.size == 0:
            return
        places, firsts = self._index.number(fingerprints[chosen] + self._class_hashes[rows.labels[chosen]])
        if firsts.size:
            weightless = rows._replace(weights=np.zeros(rows.size))
            self.log.append(weightless, chosen[firsts], fingerprints=fingerprints, epochs=epochs)
        weights = self.log["weights"]
        change = np.bincount(places, rows.weights[chosen], self.log.size)
        weights += sign * change
        if sign < 0:
            weights[weights <= RESIDUE * change] = 0
        if self.log.size > 1.5 * self._room or self.log.nbytes - self.borrowed_bytes > self._max_bytes:
            self._keep(*self._choose())

    def draw(self, field_hashes: Hashes) -> Draw:
        """Copies the rows that belong in the pool."""
        chosen, cutoffs = self._choose()
        identities = self.log["fingerprints"] + self._class_hashes[self.log["labels"]]
        log = self.log.only(chosen[np.lexsort((identities[chosen], self._ranks()[chosen]))])
        # Under a half-life newer rows are likelier to be here, which already gives them their weight.
        chance = np.exp2(np.minimum(cutoffs[log["labels"]] + _favours(log.rows, log["epochs"]), 0))
        stand_for = log["weights"] / np.maximum(chance, 1e-12)
        return Draw(log.rows, _contents(log.rows, field_hashes), stand_for, log["fingerprints"], cutoffs < np.inf)

    def merge(self, other: "Pool", renumbering: Renumbering) -> None:
        self._cutoffs[renumbering.classes] = np.minimum(self._cutoffs[renumbering.classes], other._cutoffs)
        self.offer(other.log.rows.renumbered(renumbering), other.log["fingerprints"], other.log["epochs"])

    def state(self) -> State:
        return {"log": self.log.only(self.log["weights"].nonzero()[0]).state(), "cutoffs": self._cutoffs}

    def load(self, saved: Saved, shape: Shape) -> None:
        self.log.load(saved.part("log"), shape)
        saved.require("log", self.log.rows.is_labeled.all(), "a sample has no label")
        cutoffs = saved.floats("cutoffs", shape.classes, low=-np.inf, high=np.inf)
        self._keep(np.arange(self.log.size), cutoffs.copy())

    @property
    def _room(self) -> int:
        return max(POOL_ROWS, LEAST_PER_CLASS * self._cutoffs.size)

    def _ranks(self) -> Floats:
        return _ranks(self.log["fingerprints"], _favours(self.log.rows, self.log["epochs"]))

    def _choose(self) -> tuple[Ints, Floats]:
        """The rows that belong in the pool, and the cutoffs that keep the others out."""
        ranks = self._ranks()
        labels = self.log["labels"]
        rows = ((self.log["weights"] > 0) & (ranks <= self._cutoffs[labels])).nonzero()[0]
        places = places_in_class(labels[rows], ranks[rows])
        rows_up_to = np.cumsum(np.bincount(places))
        bytes_up_to = np.cumsum(np.bincount(places, self.log.sizes(CELL_BYTES // VECTOR_DISCOUNT)[rows]))
        quota = np.count_nonzero((rows_up_to <= self._room) & (bytes_up_to <= 0.7 * self._max_bytes))
        first_out = rows[places == quota]
        cutoffs = self._cutoffs.copy()
        cutoffs[labels[first_out]] = np.nextafter(ranks[first_out], -np.inf)
        return rows[places < quota], cutoffs

    def _keep(self, chosen: Ints, cutoffs: Floats) -> None:
        self.log = self.log.only(chosen)
        self._cutoffs = cutoffs
        self._index = HashIndex(self.log["fingerprints"] + self._class_hashes[self.log["labels"]])


def places_in_class(labels: Int32s | Ints, ranks: Floats | Hashes) -> Ints:
    """How many rows of its class come before each row, by rank."""
    order = np.lexsort((ranks, labels))
    places = np.empty(labels.size, np.int64)
    places[order] = places_in_run(labels[order])
    return places


def _favours(rows: Rows, epochs: Floats) -> Floats:
    """log2 of each row's chance of a place, give or take a constant. It doubles with each half-life."""
    favours: Floats = epochs - np.log2(np.maximum(rows.cell_counts() / USUAL_CELLS, 1))
    return favours


def _ranks(fingerprints: Hashes, favours: Floats) -> Floats:
    """log2 of a uniform number, less the row's favour (priority sampling)."""
    ranks: Floats = np.log2((fingerprints >> U64(11)).view(np.int64) + 1.0) - 53 - favours
    return ranks


def _contents(rows: Rows, field_hashes: Hashes) -> Hashes:
    """A hash of each row's values. A token's hash is its field's plus its own, so the names can be taken out."""
    starts, columns, hashes = rows.tokens
    columns = columns[: starts[-1]]
    names = np.append(field_hashes, U64(0))[field_of(columns)]
    nameless = np.where(columns == NOWHERE, U64(0), hashes[: starts[-1]] - names)
    bits = rows.numbers.values[: rows.numbers.starts[-1]].view(np.uint64)
    sums = _row_sums(nameless, starts) + _row_sums(bits ^ bits >> U64(32), rows.numbers.starts)
    return (sums + digests_of(rows.vectors) if rows.vectors else sums) * GOLDEN


def _row_sums(values: Hashes, starts: Ints) -> Hashes:
    return np.diff(np.append(U64(0), np.cumsum(values))[starts])


@kernel
def _fingerprint(tokens: Tokens, numbers: Numbers, origins: Hashes, fingerprints: Hashes) -> None:
    for row in range(origins.size):
        content = U64(0)
        previous = NOWHERE
        words = 1
        for cell in range(U64(tokens.starts[row]), U64(tokens.starts[row + 1])):
            column = tokens.columns[cell]
            token = tokens.hashes[cell]
            content += token * (token >> U64(31))  # A plain sum would miss two fields that swap values.
            words += (column == previous) & (channel_of(column) == WORD)
            previous = column
        fractions = 0
        for cell in range(U64(numbers.starts[row]), U64(numbers.starts[row + 1])):
            content += mix(float_bits(numbers.values[cell]))
            fractions += numbers.values[cell] != np.floor(numbers.values[cell])
        is_distinctive = words >= DISTINCTIVE_WORDS or fractions >= DISTINCTIVE_FRACTIONS
        fingerprints[row] = mix(content if is_distinctive else content + mix(origins[row] + GOLDEN))
