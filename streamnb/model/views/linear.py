"""A logistic regression on the pool's words, as one more view.

Counts treat each word alone. A *margin* says what a word adds given the words that come with it, so
it mends the double counting of words that travel together.
"""

import math
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamnb.arrays.hashing import EMPTY, HashIndex
from streamnb.arrays.jit import Floats, Hashes, Int32s, Ints, inlined, kernel, vector_kernel
from streamnb.model.numbering import NOWHERE, Renumbering, Shape, numbers_after
from streamnb.model.saved import Saved, State
from streamnb.model.statistics import Statistics
from streamnb.model.views.estimates import Estimates
from streamnb.model.views.tokens import CountedTokens, TokenView
from streamnb.model.views.view import Parameters, Trainer, TrainingSet, ViewWeights
from streamnb.model.views.words import DOUBT, add_votes
from streamnb.samples.channels import WORD, by_field, channel_of, field_of

Table = NDArray[np.float32]

PASSES = 2
RATE = 0.6
DAMPING = 0.1

MAX_WORK = 40_000_000
"""Words in the pool times classes. Past it, a fit would take too long, and the counts stand alone."""


class Margins(Parameters):
    """The regression's coefficients.

    A word that has no margin, or whose spread over the classes has moved since the fit, stands in for it with
    `per_vote` times its vote. So a new word or a correction need not wait for the next fit.
    """

    def __init__(self, hashes: Hashes, margins: Table, spreads: Table, per_vote: float) -> None:
        """`margins` and `spreads` are [words, classes]."""
        self.index = HashIndex(hashes)
        self.margins = margins
        self.spreads = spreads
        self.per_vote = per_vote

    @property
    def nbytes(self) -> int:
        return 16 * self.index.size + self.margins.nbytes + self.spreads.nbytes

    def merged(self, other: Self, renumbering: Renumbering, shape: Shape, share: float) -> Self:
        index = HashIndex(self.index.hashes.copy())
        their_words, _ = index.number(other.index.hashes)
        their_cells = np.ix_(their_words, renumbering.classes[: other.margins.shape[1]])

        def average(mine: Table, theirs: Table) -> Table:
            table = np.zeros((index.size, shape.classes), np.float32)
            table[: len(mine), : mine.shape[1]] = (1 - share) * mine
            table[their_cells] += share * theirs
            return table

        return type(self)(
            index.hashes,
            average(self.margins, other.margins),
            _normalised(average(self.spreads, other.spreads)),
            self.per_vote + share * (other.per_vote - self.per_vote),
        )

    def state(self) -> State:
        return {
            "hashes": self.index.hashes,
            "margins": self.margins,
            "spreads": self.spreads,
            "per_vote": self.per_vote,
        }

    def loaded(self, saved: Saved, shape: Shape) -> Self:
        hashes = saved.array("hashes", np.uint64, None)
        margins = saved.floats("margins", hashes.size, None, low=-1e12, high=1e12, kind=np.float32)
        saved.require("margins", margins.shape[1] <= shape.classes, "it has too many classes")
        spreads = saved.floats("spreads", *margins.shape, low=0, high=2, kind=np.float32)
        return type(self)(hashes, margins, spreads, saved.number("per_vote", 0, 1e12))


class LinearWords(TokenView):
    """Scores a word by its margin."""

    name = "linear words"
    channel = WORD

    @property
    def unfitted(self) -> Margins:
        return Margins(np.empty(0, np.uint64), np.empty((0, 0), np.float32), np.empty((0, 0), np.float32), 0.0)

    def fit(self, pool: TrainingSet) -> Trainer:
        regression = _Regression(pool)
        return regression.train if regression.hashes.size else super().fit(pool)

    def add_profiles(self, tokens: CountedTokens, estimates: Estimates, weights: ViewWeights, profiles: Floats) -> None:
        fitted = weights.parameters
        assert isinstance(fitted, Margins)
        if fitted.index.size:
            words = fitted.index.find(tokens.hashes)
            unmet = weights.values[tokens.fields]
            _add_margins(tokens, words, fitted.margins, fitted.spreads, unmet, profiles)
            add_votes(tokens, fitted.per_vote * unmet, profiles)


@kernel
def _add_margins(
    tokens: CountedTokens, words: Int32s, margins: Table, spreads: Table, weights: Floats, profiles: Floats
) -> None:
    """Adds each token's margin as far as its spread is as it was, and leaves the rest of its weight in `weights`.

    `words` and `weights` are [tokens]. `words` has each one's row in the tables, or EMPTY.
    """
    for token in range(words.size):
        word = words[token]
        if word == EMPTY:
            continue
        unmoved = 0.0
        for label in range(spreads.shape[1]):
            unmoved += min(tokens.counts[token, label] / tokens.totals[token], spreads[word, label])
        for label in range(margins.shape[1]):
            profiles[token, label] += weights[token] * unmoved * margins[word, label]
        weights[token] *= 1 - unmoved


class _Regression:
    """The pool's commonest repeated words, numbered once for all the folds."""

    def __init__(self, pool: TrainingSet) -> None:
        self._pool = pool
        starts, columns, hashes = pool.rows.tokens
        columns = columns[: starts[-1]]
        is_word = (channel_of(columns) == WORD) & pool.is_long_text[field_of(columns)]
        index = HashIndex()
        words, _ = index.number(hashes[: starts[-1]][is_word])
        frequency = np.bincount(words, minlength=index.size)
        room = pool.max_bytes // (8 * pool.classes + 16) if words.size * pool.classes <= MAX_WORK else 0
        repeated = np.flatnonzero(frequency > 1)
        kept = repeated[np.lexsort((index.hashes[repeated], -frequency[repeated]))[:room]]
        self.hashes = index.hashes[kept]
        self._words = np.full(is_word.size, NOWHERE, np.int32)
        self._words[is_word] = numbers_after(kept, index.size)[words]

    def train(self, importance: Floats, statistics: Statistics) -> Margins:
        rows = self._pool.rows
        order = np.tile(self._pool.order[importance[self._pool.order] > 0], PASSES)
        with_intercept = np.zeros((self.hashes.size + 1, self._pool.classes), np.float32)
        squares = np.zeros(len(with_intercept))
        errors = np.empty(self._pool.classes, np.float32)
        _descend(rows.tokens.starts, self._words, rows.labels, importance, order, with_intercept, squares, errors)
        margins = with_intercept[:-1]
        counts, votes = self._counts_and_votes(statistics)
        per_vote = np.vdot(votes, margins) / (np.vdot(votes, votes) + 1e-9)
        return Margins(self.hashes, margins, _normalised(counts), max(float(per_vote), 0.0))

    def _counts_and_votes(self, statistics: Statistics) -> tuple[Floats, Floats]:
        """Each is [words, classes]."""
        entries = statistics.counts.entries()
        words = HashIndex(self.hashes).find(entries.hashes)[entries.tokens]
        is_kept = words != NOWHERE
        counts = np.zeros((self.hashes.size, self._pool.classes))
        counts[words[is_kept], entries.labels[is_kept]] = statistics.decay * entries.counts[is_kept]
        totals = counts.sum(axis=1, keepdims=True)
        shares = _normalised(by_field(statistics.counts.totals.tokens)[:, WORD].sum(axis=0, keepdims=True))
        return counts, (counts - totals * shares) / (totals + DOUBT)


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
    """Runs AdaGrad on the log loss, a row at a time.

    The last row of `margins` [words + 1, classes] is the intercept. `squares` [words + 1] sums each one's squared
    gradients, and `errors` [classes] is scratch.
    """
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
        for label in range(errors.size):
            errors[label] = value * errors[label] + margins[intercept, label]
            best = max(best, errors[label])
        total = 0.0
        for label in range(errors.size):
            errors[label] = math.exp(errors[label] - best)
            total += errors[label]
        square = 0.0
        for label in range(errors.size):
            errors[label] = importance[row] * (errors[label] / total - (label == labels[row]))
            square += errors[label] ** 2
        if square > 1e-6:
            for word in present:
                if word != NOWHERE:
                    _step(margins, squares, np.uint32(word), value, errors, square)
            _step(margins, squares, np.uint32(intercept), 1.0, errors, square)


@inlined
def _step(margins: Table, squares: Floats, word: np.uint32, value: float, errors: Table, square: float) -> None:
    """Moves the margins of a word that had this `value` against the `errors`, whose sum of squares is given."""
    squares[word] += square * value**2
    step = np.float32(RATE * value / math.sqrt(squares[word] + DAMPING))
    for label in range(errors.size):
        margins[word, label] -= step * errors[label]
