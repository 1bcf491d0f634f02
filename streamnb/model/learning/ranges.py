"""The range of each number, and which numbers are counters.

A *counter* is a field such as a row number or a clock, whose next values will lie outside all that was learned, and
so say nothing there.
"""

import numpy as np

from streamnb.arrays.growing import padded
from streamnb.arrays.hashing import U64
from streamnb.arrays.jit import Flags, Floats, Int32s, kernel
from streamnb.model.numbering import NOWHERE, Kept
from streamnb.model.rows import Rows
from streamnb.model.saved import Saved, State
from streamnb.samples.evidence import Numbers

FACTS = ("low", "high", "count", "rises", "fractions")
"""What is known of each field: its range, and how many values it had, set a new high and were not whole."""

LOW, HIGH, COUNT, RISES, FRACTIONS = range(len(FACTS))

LARGEST = 1e100
"""Squares of larger values would overflow."""

SETTLED = 100
"""From this many values on, a range is trusted."""

SPARSEST = 4
"""Whole numbers that do not rise are row numbers only if their range is under this many times their count."""

EARLIEST_TIME = 1e9
"""In seconds since 1970."""


class Ranges:
    """A table [fields, FACTS] of the numbers that were learned."""

    def __init__(self) -> None:
        self._table = np.zeros((0, len(FACTS)))

    def resize(self, fields: int) -> None:
        self._table = padded(self._table, (fields, len(FACTS)))

    def reindex(self, kept: Kept) -> None:
        self._table = self._table[kept.fields]

    def widen(self, rows: Rows, *, in_order: bool) -> None:
        """Takes in the rows' numbers, and sets the field of each that is too large to NOWHERE."""
        if rows.has_numbers:
            _widen(self._table, rows.numbers, rows.labels, in_order)

    def counters(self, spreads: Floats, repeats: Floats) -> Flags:
        """Finds the fields that are evenly spread, and that keep rising or look like serial numbers or times.

        `repeats` [fields] is the share of each one's values that are known to have come before.
        """
        facts = self._table.T
        width = facts[HIGH] - facts[LOW]
        is_even = (facts[COUNT] >= SETTLED) & (3 * spreads < width) & (width < 4.5 * spreads)
        keeps_rising = facts[RISES] > facts[COUNT] / 5
        may_be_unique = (width > 0.9 * facts[COUNT]) & (repeats < 0.05)
        is_dense = (facts[FRACTIONS] == 0) & (width < SPARSEST * facts[COUNT])
        is_serial = may_be_unique & (is_dense | (facts[LOW] >= EARLIEST_TIME))
        is_counter: Flags = is_even & (keeps_rising | is_serial)
        return is_counter

    def are_whole_or_times(self) -> Flags:
        """[fields] A counter that is neither may be a sensor whose samples were sorted."""
        are: Flags = (self._table[:, FRACTIONS] == 0) | (self._table[:, LOW] >= EARLIEST_TIME)
        return are

    @property
    def counts(self) -> Floats:
        return self._table[:, COUNT]

    @property
    def facts(self) -> Floats:
        """[fields, FACTS], to be read."""
        return self._table

    def merge(self, other: "Ranges", fields: Int32s) -> None:
        is_seen = (fields != NOWHERE) & (other._table[:, COUNT] > 0)
        mine = self._table[fields[is_seen]]
        theirs = other._table[is_seen]
        merged = mine + theirs
        both = mine[:, COUNT] > 0
        merged[both, LOW] = np.minimum(mine, theirs)[both, LOW]
        merged[both, HIGH] = np.maximum(mine, theirs)[both, HIGH]
        self._table[fields[is_seen]] = merged

    def state(self) -> State:
        return {name: self._table[:, fact].copy() for fact, name in enumerate(FACTS)}

    def load(self, saved: Saved, fields: int) -> None:
        self._table = np.column_stack([saved.floats(name, fields) for name in FACTS])


@kernel
def _widen(table: Floats, numbers: Numbers, labels: Int32s, in_order: bool) -> None:
    for row in range(labels.size):
        for cell in range(U64(numbers.starts[row]), U64(numbers.starts[row + 1])):
            if labels[row] == NOWHERE or numbers.fields[cell] == NOWHERE:
                continue
            facts = table[np.uint32(numbers.fields[cell])]
            value = numbers.values[cell]
            if not facts[LOW] <= value <= facts[HIGH] or facts[COUNT] == 0:
                if abs(value) >= LARGEST:
                    numbers.fields[cell] = NOWHERE
                    continue
                facts[RISES] += in_order and value > facts[HIGH]
                facts[LOW] = min(facts[LOW], value) if facts[COUNT] else value
                facts[HIGH] = max(facts[HIGH], value) if facts[COUNT] else value
            facts[COUNT] += 1
            facts[FRACTIONS] += value != np.floor(value)
