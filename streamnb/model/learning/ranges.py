"""The range of each number, and the two guards that rest on it.

A *stray* is a value so far outside the range that it would swamp its field's variance. It is left
out of the moments, though its histograms still learn it. A *counter* is a field such as a row number or
a clock, whose next values will lie outside all that was learned, and so say nothing there.
"""

import numpy as np

from streamnb.arrays.growing import padded
from streamnb.arrays.hashing import U64
from streamnb.arrays.jit import Flags, Floats, Int32s, Ints, kernel
from streamnb.arrays.ragged import for_each_cell
from streamnb.model.numbering import NOWHERE
from streamnb.model.rows import Rows
from streamnb.model.saved import Saved, State
from streamnb.samples.evidence import Numbers

FACTS = ("low", "high", "count", "rises", "fractions", "strays", "last_stray")
"""What is known of each field: its range; how many values it had, how many set a new high and how many were not
whole; how many strays have come lately, and at which count the last one did."""

LOW, HIGH, COUNT, RISES, FRACTIONS, STRAYS, LAST_STRAY = range(len(FACTS))

LARGEST = 1e100
"""Squares of larger values would overflow."""

SETTLED = 100
"""From this many values on, a range is trusted."""

REACH = 25
"""How many widths outside a settled range a stray lies."""

EARLY_REACH = 1e4
"""The same until then, from the FIRST_VALUES on."""

FIRST_VALUES = 5

LASTING = 20
"""Strays are a change of scale, and are let in, once this many have come close together."""

SPARSEST = 4
"""Whole numbers that do not rise are row numbers only if their range is under this many times their count."""

EARLIEST_TIME = 1e9
"""In seconds since 1970."""

_MAX_PREVIEWED = 2**17


class Ranges:
    """A table [fields, FACTS] of the numbers that were learned."""

    def __init__(self) -> None:
        self._table = np.zeros((0, len(FACTS)))

    def resize(self, fields: int) -> None:
        self._table = padded(self._table, (fields, len(FACTS)))

    def reindex(self, kept_fields: Ints) -> None:
        self._table = self._table[kept_fields]

    def screen(self, rows: Rows, *, guard: bool) -> None:
        """Widens the ranges and, with `guard`, sets the field of each stray in `rows` to NOWHERE."""
        if not rows.has_numbers:
            return
        if guard and rows.size >= LASTING:
            self._preview(rows)
        _screen(self._table, rows.numbers, rows.labels, guard)

    def _preview(self, rows: Rows) -> None:
        """Starts a new field's range from the middle nine tenths of its values, so that a first stray is seen."""
        starts, fields, values = rows.numbers
        is_unseen = np.append(self._table[:, COUNT] == 0, False)
        if not is_unseen[fields[: starts[min(rows.size, SETTLED)]]].any():
            return
        cells = np.flatnonzero(is_unseen[fields] & for_each_cell(rows.is_labeled, starts))[:_MAX_PREVIEWED]
        cells = cells[fields[cells].argsort(kind="stable")]
        found, firsts, counts = np.unique(fields[cells], return_index=True, return_counts=True)
        for field, first, count in zip(found, firsts, counts, strict=True):
            if count >= LASTING:
                own = values[cells[first : first + count]].clip(-LARGEST, LARGEST)
                facts = self._table[field]
                facts[[LOW, HIGH]] = np.sort(own)[[count // 20, -1 - count // 20]]
                facts[RISES] = np.count_nonzero(np.diff(np.maximum.accumulate(own.clip(max=facts[HIGH]))))
                facts[COUNT] = FIRST_VALUES

    def counters(self, spreads: Floats, repeats: Floats) -> Flags:
        """Finds the fields that are evenly spread, and that keep rising or look like serial numbers or times.

        `repeats` [fields] is the share of each one's values that are known to have come before.
        """
        facts = self._table.T
        width = facts[HIGH] - facts[LOW]
        is_even = (facts[COUNT] >= SETTLED) & (3 * spreads < width) & (width < 4.5 * spreads)
        keeps_rising = facts[RISES] > facts[COUNT] / 5
        may_be_unique = (facts[FRACTIONS] == 0) & (width > 0.9 * facts[COUNT]) & (repeats < 0.05)
        is_serial = may_be_unique & ((width < SPARSEST * facts[COUNT]) | (facts[LOW] >= EARLIEST_TIME))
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
        merged[:, [STRAYS, LAST_STRAY]] = 0
        self._table[fields[is_seen]] = merged

    def state(self) -> State:
        return {name: self._table[:, fact].copy() for fact, name in enumerate(FACTS)}

    def load(self, saved: Saved, fields: int) -> None:
        self._table = np.column_stack([saved.floats(name, fields) for name in FACTS])


@kernel
def is_stray(facts: Floats, value: float) -> bool:
    """Whether a value lies too far out. A field that has been constant is judged by the size of that constant."""
    width = facts[HIGH] - facts[LOW]
    reach = REACH if facts[COUNT] >= SETTLED and width else EARLY_REACH
    distance = max(facts[LOW] - value, value - facts[HIGH])
    return bool(facts[COUNT] >= FIRST_VALUES and distance > reach * (width or abs(facts[HIGH]) or 1e5))


@kernel
def _screen(table: Floats, numbers: Numbers, labels: Int32s, guard: bool) -> None:
    for row in range(labels.size):
        for cell in range(U64(numbers.starts[row]), U64(numbers.starts[row + 1])):
            if labels[row] == NOWHERE or numbers.fields[cell] == NOWHERE:
                continue
            facts = table[np.uint32(numbers.fields[cell])]
            value = numbers.values[cell]
            if not facts[LOW] <= value <= facts[HIGH] or facts[COUNT] == 0:
                if abs(value) >= LARGEST or (guard and is_stray(facts, value) and not _count_stray(facts)):
                    numbers.fields[cell] = NOWHERE
                    continue
                facts[RISES] += value > facts[HIGH]
                facts[LOW] = min(facts[LOW], value) if facts[COUNT] else value
                facts[HIGH] = max(facts[HIGH], value) if facts[COUNT] else value
            facts[COUNT] += 1
            facts[FRACTIONS] += value != np.floor(value)


@kernel
def _count_stray(facts: Floats) -> bool:
    """Counts a stray, and says if they now last. Each ordinary value since the last takes a quarter of one away."""
    facts[STRAYS] = max(facts[STRAYS] - (facts[COUNT] - facts[LAST_STRAY]) / 4, 0.0) + 1
    facts[LAST_STRAY] = facts[COUNT]
    if facts[STRAYS] < LASTING:
        return False
    facts[STRAYS] = 0
    return True
