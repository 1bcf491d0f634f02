"""Keeps the recent past from answering requests of a kind that it has not seen.

The end of a backfill that is sorted by some field does predict itself better than the whole past does. But it lacks
that field's other values, and says nothing of the requests that have them.
"""

from typing import NamedTuple, Self

import numpy as np

from streamnb.arrays.hashing import EMPTY, U64, HashIndex, find_slot
from streamnb.arrays.jit import Flags, Floats, Int32s, kernel, wide
from streamnb.model.learning.ranges import COUNT, HIGH, LOW, Ranges
from streamnb.model.numbering import NOWHERE
from streamnb.model.rows import Rows
from streamnb.model.saved import Saved, State
from streamnb.model.statistics.token_table import Pairs, Vocabulary, total_count
from streamnb.model.views.estimates import Estimates
from streamnb.samples.channels import VALUE, WORD, channel_of
from streamnb.samples.evidence import Numbers, Tokens

EXPECTED = 10
"""A word or value that a span of samples should have had so many times is not missing from it by chance."""


class Coverage(NamedTuple):
    """The words, values and ranges of a span of the latest samples."""

    tokens: HashIndex
    ranges: Ranges

    @classmethod
    def of(cls, rows: Rows, fields: int) -> Self:
        coverage = cls(HashIndex(), Ranges())
        coverage.ranges.resize(fields)
        coverage.extend(rows)
        return coverage

    def extend(self, rows: Rows) -> None:
        cells = slice(rows.tokens.starts[0], rows.tokens.starts[-1])
        channels = channel_of(rows.tokens.columns[cells])
        self.tokens.number(rows.tokens.hashes[cells][(channels == WORD) | (channels == VALUE)])
        self.ranges.widen(rows, in_order=False)

    def misses(self, rows: Rows, lifetime: Estimates, span: int) -> Flags:
        """[rows] whether each has something that is common in the whole past and absent from the span."""
        is_missed = np.zeros(rows.size, np.bool_)
        counts = lifetime.statistics.counts
        least = EXPECTED / span * lifetime.statistics.classes.weights.sum()
        found = self.tokens.find(rows.tokens.hashes[rows.tokens.starts[0] : rows.tokens.starts[-1]])
        _mark_absent(counts.vocabulary, counts.pairs, least, rows.tokens, found, is_missed)
        if rows.has_numbers:
            _mark_outside(*self._cut_ends(lifetime), rows.numbers, is_missed)
        return is_missed

    def _cut_ends(self, lifetime: Estimates) -> tuple[Floats, Floats]:
        """[fields] each range's ends, where they fall short of a spread from the whole past's center."""
        facts = self.ranges.facts.T
        centers, spreads = map(lifetime.statistics.moments.by_field, lifetime.units)
        is_known = (facts[COUNT] > 0) & (spreads > 0)
        low = np.where(is_known & (facts[LOW] > centers - spreads), facts[LOW], -np.inf)
        high = np.where(is_known & (facts[HIGH] < centers + spreads), facts[HIGH], np.inf)
        return low, high

    def state(self) -> State:
        return {"tokens": self.tokens.hashes, "ranges": self.ranges.state()}

    @classmethod
    def load(cls, saved: Saved, fields: int) -> Self:
        coverage = cls(HashIndex(saved.array("tokens", np.uint64, None)), Ranges())
        coverage.ranges.load(saved.part("ranges"), fields)
        return coverage


@kernel
def _mark_absent(
    words: Vocabulary, pairs: Pairs, least: float, tokens: Tokens, found: Int32s, is_missed: Flags
) -> None:
    """Marks the rows with a word or value that is not `found` [their tokens], and whose count is at `least` this."""
    for row in range(is_missed.size):
        for cell in range(tokens.starts[row], tokens.starts[row + 1]):
            column = tokens.columns[cell]
            if found[cell - tokens.starts[0]] == EMPTY and column != NOWHERE and channel_of(column) in (WORD, VALUE):
                token = wide(words.slots[find_slot(words.slots, words.hashes, tokens.hashes[cell])])
                is_missed[row] |= token != EMPTY and total_count(words, pairs, token) >= least


@kernel
def _mark_outside(low: Floats, high: Floats, numbers: Numbers, is_missed: Flags) -> None:
    for row in range(is_missed.size):
        for cell in range(U64(numbers.starts[row]), U64(numbers.starts[row + 1])):
            field = numbers.fields[cell]
            is_missed[row] |= field != NOWHERE and not low[field] <= numbers.values[cell] <= high[field]
