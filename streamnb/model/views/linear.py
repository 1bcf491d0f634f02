"""A logistic regression on the pool's words, which the blend uses as one more view.

Counts treat each word alone. A *margin* says what a word adds given the words that come with it, so
it mends the double counting of words that travel together.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamnb.arrays.hashing import HashIndex, slots_for
from streamnb.arrays.jit import Flags, Floats, Hashes, Int32s, Ints, vector_kernel
from streamnb.model.rows import NOWHERE, Rows, State
from streamnb.model.saved import Saved
from streamnb.model.statistics.statistics import Statistics
from streamnb.samples.channels import CHANNEL_COUNT, WORD, channel_of, field_of

Table = NDArray[np.float32]

PASSES = 2
RATE = 0.6
DAMPING = 0.1
MAX_WORK = 40_000_000
"""Words in the pool times classes. Past it, a fit would take too long, and the counts stand alone."""


class Margins(NamedTuple):
    slots: Int32s
    hashes: Hashes  # [words]
    margins: Table  # [words, classes]
    shares: Table
    """How each word's counts were spread over the classes at the fit."""
    per_vote: float
    """A word that has no margin, or whose spread has moved since, stands in for it with this many times
    its vote. So a new word or a correction need not wait for the next fit."""

    @classmethod
    def of(cls, hashes: Hashes, margins: Table, shares: Table, per_vote: float) -> Self:
        return cls(slots_for(hashes), hashes, margins, shares, per_vote)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self[:4])

    def merged(self, other: "Margins", classes: Int32s, size: int, share: float) -> "Margins":
        """The average, in which the other has `share`. `classes` are its own among `size`."""
        index = HashIndex(self.hashes.copy())
        theirs = np.ix_(index.number(other.hashes)[0], classes[: other.margins.shape[1]])
        tables = np.zeros((2, index.size, size), np.float32)
        for table, mine, others in zip(tables, self[2:4], other[2:4], strict=True):
            table[: len(mine), : mine.shape[1]] = (1 - share) * mine
            table[theirs] += share * others
        return Margins.of(
            index.hashes, tables[0], _normalised(tables[1]), self.per_vote + share * (other.per_vote - self.per_vote)
        )

    def state(self) -> State:
        return dict(zip(self._fields[1:], self[1:], strict=True))

    @classmethod
    def load(cls, saved: Saved, classes: int) -> Self:
        hashes = saved.array("hashes", np.uint64, None)
        margins = saved.floats("margins", hashes.size, None, low=-1e12, high=1e12, kind=np.float32)
        saved.require("margins", margins.shape[1] <= classes, "it has too many classes")
        shares = saved.floats("shares", *margins.shape, low=0, high=2, kind=np.float32)
        return cls.of(hashes, margins, shares, saved.number("per_vote", 0, 1e12))


NO_MARGINS = Margins.of(np.empty(0, np.uint64), np.empty((0, 0), np.float32), np.empty((0, 0), np.float32), 0.0)


class Regression:
    """The pool's words, numbered once for all the folds."""

    def __init__(self, rows: Rows, texts: Flags, order: Ints, classes: int, max_bytes: int) -> None:
        """`texts` [fields] says whose words to use, and `order` in which order to visit the rows."""
        starts, columns, hashes = rows.tokens
        columns = columns[: starts[-1]]
        is_word = (channel_of(columns) == WORD) & texts[field_of(columns)]
        index = HashIndex()
        words = index.number(hashes[: starts[-1]][is_word])[0]
        frequency = np.bincount(words, minlength=index.size)
        room = max_bytes // (8 * classes + 16) if words.size * classes <= MAX_WORK else 0
        repeated = np.flatnonzero(frequency > 1)
        kept = repeated[np.lexsort((index.hashes[repeated], -frequency[repeated]))[:room]]
        numbers = np.full(index.size, NOWHERE, np.int32)
        numbers[kept] = np.arange(kept.size)
        self._words = np.full(is_word.size, NOWHERE, np.int32)
        self._words[is_word] = numbers[words]
        self._rows = rows
        self._order = order
        self._hashes = index.hashes[kept]
        self._classes = classes

    def train(self, importance: Floats, statistics: Statistics) -> Margins:
        """On the rows of any importance. `statistics` are those that the margins will be used with."""
        if self._hashes.size == 0:
            return NO_MARGINS
        margins = np.zeros((self._hashes.size + 1, self._classes), np.float32)
        scratch = np.zeros(len(margins)), np.empty(self._classes, np.float32)
        order = np.tile(self._order[importance[self._order] > 0], PASSES)
        _descend(self._rows.tokens.starts, self._words, self._rows.labels, importance, order, margins, *scratch)
        table, votes = self._count(statistics)
        per_vote = np.vdot(votes, margins[:-1]) / (np.vdot(votes, votes) + 1e-9)
        return Margins.of(self._hashes, margins[:-1], _normalised(table), max(float(per_vote), 0.0))

    def _count(self, statistics: Statistics) -> tuple[Floats, Floats]:
        """Each word's counts and its vote, [words, classes]."""
        entries = statistics.counts.entries()
        totals = statistics.counts.totals.tokens
        words = HashIndex(self._hashes).find(entries.hashes)[entries.tokens]
        known = words != NOWHERE
        table = np.zeros((self._hashes.size, self._classes))
        table[words[known], entries.labels[known]] = statistics.scale * entries.counts[known]
        frequency = table.sum(axis=1, keepdims=True)
        shares = _normalised(totals[WORD::CHANNEL_COUNT].sum(axis=0, keepdims=True))
        return table, (table - frequency * shares) / (frequency + 2)


def _normalised(table: Floats | Table) -> Table:
    totals = table.sum(axis=1, keepdims=True)
    return (table / np.where(totals > 0, totals, 1)).astype(np.float32)


@vector_kernel
def _descend(
    starts: Ints,
    words: Int32s,
    labels: Int32s,
    importance: Floats,
    order: Ints,
    margins: Table,
    squares: Floats,
    errors: Table,
) -> None:
    """AdaGrad on the log loss, a row at a time. The last row of `margins` is the intercept."""
    intercept = margins.shape[0] - 1
    for row in order:
        present = words[starts[row] : starts[row + 1]]
        count = 0
        for label in range(errors.size):
            errors[label] = 0
        for word in present:
            if word != NOWHERE:
                count += 1
                for label in range(errors.size):
                    errors[label] += margins[np.uint32(word), label]
        value = 1 / math.sqrt(max(count, 1))
        best = -np.inf
        total = 0.0
        square = 0.0
        for label in range(errors.size):
            errors[label] = value * errors[label] + margins[intercept, label]
            best = max(best, errors[label])
        for label in range(errors.size):
            errors[label] = math.exp(errors[label] - best)
            total += errors[label]
        for label in range(errors.size):
            errors[label] = importance[row] * (errors[label] / total - (label == labels[row]))
            square += errors[label] ** 2
        for at in range(present.size + 1 if square > 1e-6 else 0):
            word, size = (present[at], value) if at < present.size else (intercept, 1.0)
            if word != NOWHERE:
                squares[word] += square * size**2
                step = np.float32(RATE * size / math.sqrt(squares[word] + DAMPING))
                for label in range(errors.size):
                    margins[np.uint32(word), label] -= step * errors[label]
