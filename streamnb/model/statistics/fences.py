"""Bounds on what the moments see of each number, since one wild value would otherwise be all of its variance."""

from typing import NamedTuple, Self

import numpy as np

from streamnb.arrays.growing import padded
from streamnb.arrays.hashing import U64
from streamnb.arrays.jit import Flags, Floats, Int32s, Ints, kernel
from streamnb.arrays.ragged import rows_of_cells
from streamnb.model.numbering import NOWHERE, numbers_after
from streamnb.model.rows import Rows
from streamnb.model.saved import Saved, State
from streamnb.samples.evidence import Numbers

REACH = 2.5
"""How many radii a fence lies from the median. A field's *radius* takes in all but its TAIL."""

TAIL = 0.05

FAR = 50
"""Up to a quarter of the values can be wild: past this many times the distance of the others, they set no radius."""

STRAY_WEIGHT = 0.05
"""What a *stray* counts for: a sample with a value beyond a fence, or without a usual field, which would make the
correlations of different pairs disagree. It is not 0, since a whole class may be so."""

_MAX_VALUES = 2000
_MAX_CELLS = 2**19


class Fences(NamedTuple):
    """A value beyond its field's fences counts as if it lay on them. If `low` is above `high`, it does not count."""

    low: Floats  # [fields]
    high: Floats  # [fields]
    is_usual: Flags  # [fields] whether a sample without it is a stray

    @classmethod
    def closed(cls, fields: int) -> Self:
        return cls(np.full(fields, np.inf), np.full(fields, -np.inf), np.zeros(fields, np.bool_))

    @classmethod
    def around(cls, numbers: Numbers, is_admitted: Flags) -> Self:
        """Fences in the bulk of each admitted field, as its first values show it."""
        fields = is_admitted.nonzero()[0]
        width = min(_MAX_VALUES, _MAX_CELLS // max(fields.size, 1), numbers.starts.size)
        table = np.full((fields.size, width), np.inf)
        counts = np.zeros(fields.size, np.int64)
        _tabulate(numbers, numbers_after(fields, is_admitted.size), table, counts)
        centers, radii = _centers_and_radii(table[counts > 0], counts[counts > 0])
        fences = cls.closed(is_admitted.size)
        fences.low[fields[counts > 0]] = centers - REACH * radii
        fences.high[fields[counts > 0]] = centers + REACH * radii
        return fences._replace(is_usual=_usual_fields(numbers, is_admitted.size) & fences.is_admitted)

    @property
    def is_admitted(self) -> Flags:
        return self.low <= self.high

    def resized(self, fields: int) -> Self:
        """New fields are not admitted."""
        low = padded(self.low, (fields,), np.inf)
        high = padded(self.high, (fields,), -np.inf)
        return type(self)(low, high, padded(self.is_usual, (fields,)))

    def only(self, kept_fields: Ints) -> Self:
        return type(self)(self.low[kept_fields], self.high[kept_fields], self.is_usual[kept_fields])

    def joined(self, other: Self, fields: Int32s) -> Self:
        """Wide enough for the other's too. `fields` [its fields] has their numbers here, or NOWHERE."""
        is_kept = fields != NOWHERE
        joined = self._replace(low=self.low.copy(), high=self.high.copy())
        np.minimum.at(joined.low, fields[is_kept], other.low[is_kept])
        np.maximum.at(joined.high, fields[is_kept], other.high[is_kept])
        return joined

    def applied_to(self, rows: Rows) -> Rows:
        if not rows.has_numbers:
            return rows
        starts = rows.numbers.starts
        fenced = Numbers(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1]))
        weights = rows.weights.copy()
        _fence(self, int(self.is_usual.sum()), rows.numbers, fenced, weights)
        return rows._replace(numbers=fenced, weights=weights)

    def state(self) -> State:
        return self._asdict()

    @classmethod
    def load(cls, saved: Saved, fields: int) -> Self:
        low, high = (saved.floats(name, fields, low=-np.inf, high=np.inf) for name in ("low", "high"))
        fences = cls(low, high, saved.array("is_usual", np.bool_, fields))
        is_sound = ~fences.is_admitted | ((fences.low < 1e101) & (fences.high > -1e101))
        saved.require("low", is_sound.all(), "a fence is beyond all numbers")
        return fences


def _usual_fields(numbers: Numbers, fields: int) -> Flags:
    """Those that all but a few of the first rows have. There are none unless most of these rows have them all."""
    starts = numbers.starts[: _MAX_VALUES + 1]
    owners = numbers.fields[starts[0] : starts[-1]]
    rows = starts.size - 1
    is_usual = np.bincount(owners[owners != NOWHERE], minlength=fields) >= (1 - TAIL) * rows
    counts = np.bincount(rows_of_cells(starts), np.append(is_usual, False)[owners], rows)
    usual: Flags = is_usual & (np.mean(counts == is_usual.sum()) >= 1 - 2 * TAIL)
    return usual


def _centers_and_radii(table: Floats, counts: Ints) -> tuple[Floats, Floats]:
    """Each line of `table` [fields, values] has `counts` values, and then infinities."""
    lines = np.arange(counts.size)
    centers = np.sort(table)[lines, counts // 2]
    distances = np.sort(np.abs(table - centers[:, None]))
    ties = np.count_nonzero(distances == 0, axis=1)

    def farthest(among: Ints, tail: float) -> Floats:
        """A field that is mostly one value keeps half of its others, or it would become a constant."""
        found: Floats = distances[lines, among - 1 - np.minimum(tail * among, (among - ties) / 2).astype(np.int64)]
        return found

    near = np.count_nonzero(distances <= FAR * farthest(counts, 0.25)[:, None], axis=1)
    return centers, farthest(near, TAIL)


@kernel
def _tabulate(numbers: Numbers, lines: Int32s, table: Floats, counts: Ints) -> None:
    """Fills each line of `table` with its field's first values. `lines` is [fields], and `counts` [lines]."""
    for cell in range(U64(numbers.starts[0]), U64(numbers.starts[-1])):
        line = NOWHERE if numbers.fields[cell] == NOWHERE else lines[numbers.fields[cell]]
        if line != NOWHERE and counts[line] < table.shape[1]:
            table[line, counts[line]] = numbers.values[cell]
            counts[line] += 1


@kernel
def _fence(fences: Fences, usual: int, numbers: Numbers, fenced: Numbers, weights: Floats) -> None:
    """Fills `fenced`, and lowers the `weights` [rows] of strays. `usual` is how many fields are."""
    low, high, is_usual = fences
    for row in range(numbers.starts.size - 1):
        is_stray = False
        lacking = usual
        for cell in range(U64(numbers.starts[row]), U64(numbers.starts[row + 1])):
            field = np.uint32(numbers.fields[cell])
            fenced.fields[cell] = NOWHERE
            if numbers.fields[cell] != NOWHERE and low[field] <= high[field]:
                fenced.fields[cell] = field
                fenced.values[cell] = min(max(numbers.values[cell], low[field]), high[field])
                is_stray |= fenced.values[cell] != numbers.values[cell]
                lacking -= is_usual[field]
        if is_stray or lacking:
            weights[row] *= STRAY_WEIGHT
