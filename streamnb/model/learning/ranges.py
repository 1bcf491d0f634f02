"""The range of each number, and the two guards that rest on it.

A *stray* is a value so far outside the range that it would swamp its field's variance. It is left
out of the moments, though its histograms still learn it. A *counter* is a field such as a row number or
a clock, whose next values will lie outside all that was learned, and so say nothing there.
"""

import numpy as np

from streamnb.arrays.growing import padded
from streamnb.arrays.jit import Flags, Floats, Int32s, Ints, kernel
from streamnb.model.rows import NOWHERE, Rows, State
from streamnb.model.saved import Saved
from streamnb.samples.channels import field_of
from streamnb.samples.evidence import Numbers, Tokens

LOW, HIGH, COUNT, RISES, FRACTIONS, STRAYS, LAST_STRAY = range(7)

LARGEST = 1e100
"""Squares of larger values would overflow."""

SETTLED = 100
"""From this many values on, a range is trusted."""

REACH = 25
EARLY_REACH = 1e4
FIRST_VALUES = 5
"""How many widths outside its range a stray lies: once it is settled, and after its first values."""

LASTING = 20
"""Strays are a change of scale, and are let in, once this many have come close together."""


class Ranges:
    def __init__(self) -> None:
        self.table = np.zeros((0, 7))

    def resize(self, fields: int) -> None:
        self.table = padded(self.table, (fields, 7))

    def keep_fields(self, kept: Ints) -> None:
        self.table = self.table[kept]

    def screen(self, rows: Rows, *, guard: bool) -> None:
        """Widens the ranges, and sets the field of each stray in `rows` to NOWHERE."""
        if rows.numbers.starts[-1] == 0:
            return
        if guard and rows.size >= LASTING:
            self._preview(rows)
        _screen(self.table, rows.numbers, rows.labels, guard)

    def _preview(self, rows: Rows) -> None:
        """A new field's first values have nothing to be judged by, unless they come with many others."""
        starts, fields, values = rows.numbers
        unseen = np.append(self.table[:, COUNT] == 0, False)
        if not unseen[fields[: starts[min(rows.size, SETTLED)]]].any():
            return
        cells = (unseen[fields] & (rows.labels != NOWHERE).repeat(np.diff(starts))).nonzero()[0][: 2**17]
        cells = cells[np.lexsort((values[cells], fields[cells]))]
        found, firsts, counts = np.unique(fields[cells], return_index=True, return_counts=True)
        found, firsts, counts = (array[counts >= LASTING] for array in (found, firsts, counts))
        ordered = values[cells].clip(-LARGEST, LARGEST)
        self.table[found, LOW] = ordered[firsts + counts // 20]
        self.table[found, HIGH] = ordered[firsts + counts - 1 - counts // 20]
        self.table[found, COUNT] = FIRST_VALUES

    def counters(self, spreads: Floats) -> Flags:
        """Fields that are evenly spread, and that keep rising or are whole numbers that need not repeat."""
        low, high, count, rises, fractions = self.table.T[:STRAYS]
        even = (count >= SETTLED) & (3 * spreads < high - low) & (high - low < 4.5 * spreads)
        counters: Flags = even & ((rises > count / 5) | ((fractions == 0) & (high - low > 0.9 * count)))
        return counters

    def hide_unusable(self, rows: Rows, counters: Flags) -> None:
        """Sets the field of a request's strays to NOWHERE, and a counter's outside its range whole."""
        _hide(self.table, counters, rows.numbers, rows.tokens)

    def merge(self, other: "Ranges", fields: Int32s) -> None:
        seen = (fields != NOWHERE) & (other.table[:, COUNT] > 0)
        mine = self.table[fields[seen]]
        theirs = other.table[seen]
        merged = mine + theirs
        both = mine[:, COUNT] > 0
        merged[both, LOW] = np.minimum(mine, theirs)[both, LOW]
        merged[both, HIGH] = np.maximum(mine, theirs)[both, HIGH]
        merged[:, STRAYS:] = 0
        self.table[fields[seen]] = merged

    def state(self) -> State:
        return {"table": self.table.copy()}

    def load(self, saved: Saved, fields: int) -> None:
        self.table = saved.floats("table", fields, 7).copy()


@kernel
def _is_stray(known: Floats, value: float) -> bool:
    """A field that has been constant so far is judged by the size of that constant."""
    width = known[HIGH] - known[LOW]
    reach = REACH if known[COUNT] >= SETTLED and width else EARLY_REACH
    distance = max(known[LOW] - value, value - known[HIGH])
    return bool(known[COUNT] >= FIRST_VALUES and distance > reach * (width or abs(known[HIGH]) or 1e5))


@kernel
def _screen(table: Floats, numbers: Numbers, labels: Int32s, guard: bool) -> None:
    for row in range(labels.size):
        for cell in range(np.uint64(numbers.starts[row]), np.uint64(numbers.starts[row + 1])):
            if labels[row] == NOWHERE or numbers.fields[cell] == NOWHERE:
                continue
            known = table[np.uint32(numbers.fields[cell])]
            value = numbers.values[cell]
            if not known[LOW] <= value <= known[HIGH] or known[COUNT] == 0:
                if abs(value) >= LARGEST or (guard and _is_stray(known, value) and not _lasts(known)):
                    numbers.fields[cell] = NOWHERE
                    continue
                known[RISES] += value > known[HIGH]
                known[LOW] = min(known[LOW], value) if known[COUNT] else value
                known[HIGH] = max(known[HIGH], value) if known[COUNT] else value
            known[COUNT] += 1
            known[FRACTIONS] += value != np.floor(value)


@kernel
def _lasts(known: Floats) -> bool:
    """Counts a stray. Each ordinary value since the last one takes a quarter of a stray away."""
    known[STRAYS] = max(known[STRAYS] - (known[COUNT] - known[LAST_STRAY]) / 4, 0.0) + 1
    known[LAST_STRAY] = known[COUNT]
    if known[STRAYS] < LASTING:
        return False
    known[STRAYS] = 0
    return True


@kernel
def _hide(table: Floats, counters: Flags, numbers: Numbers, tokens: Tokens) -> None:
    for row in range(numbers.starts.size - 1):
        for cell in range(np.uint64(numbers.starts[row]), np.uint64(numbers.starts[row + 1])):
            field = numbers.fields[cell]
            value = numbers.values[cell]
            if field == NOWHERE:
                continue
            known = table[np.uint32(field)]
            if known[LOW] <= value <= known[HIGH] or known[COUNT] < SETTLED:
                continue
            if counters[field] or _is_stray(known, value):
                numbers.fields[cell] = NOWHERE
            for token in range(tokens.starts[row], tokens.starts[row + 1] if counters[field] else 0):
                if field_of(tokens.columns[token]) == field:
                    tokens.columns[token] = NOWHERE
