"""Lists the words of a batch that have no count, for a view that can read their spellings."""

import math
from typing import NamedTuple

import numpy as np

from streamnb.arrays.jit import Flags, Floats, Int32s, inlined, kernel
from streamnb.model.numbering import NOWHERE
from streamnb.model.views.estimates import KnownTokens
from streamnb.samples.channels import WORD, channel_of, field_of
from streamnb.samples.evidence import Tokens


class UnknownWords(NamedTuple):
    """Each array is [words]."""

    rows: Int32s
    fields: Int32s
    cells: Int32s  # where each is in the rows' Tokens
    factors: Floats  # how much each counts: one over the root of all the words in its text
    has_company: Flags  # whether its text has a known word

    def between(self, first: int, stop: int) -> "UnknownWords":
        return UnknownWords._make(column[first:stop] for column in self)


def find_unknown(tokens: Tokens, known: KnownTokens, slots: Int32s, count: int) -> UnknownWords:
    """The `count` words that `find_known` passed over, of those whose column has one of `slots`."""
    rows, fields, cells = np.empty((3, count), np.int32)
    unknown = UnknownWords(rows, fields, cells, np.empty(count), np.empty(count, np.bool_))
    _find_unknown(tokens, known, slots, unknown)
    return unknown


@kernel
def _find_unknown(tokens: Tokens, known: KnownTokens, slots: Int32s, out: UnknownWords) -> None:
    """Walks the gaps between each row's known cells."""
    count = 0
    for row in range(known.starts.size - 1):
        start = tokens.starts[row]
        stop = tokens.starts[row + 1]
        if known.starts[row + 1] - known.starts[row] == stop - start:
            continue
        first = count
        cell = start
        for at in range(known.starts[row], known.starts[row + 1] + 1):
            next_known = known.cells[at] if at < known.starts[row + 1] else stop
            for unknown in range(cell, next_known):
                column = tokens.columns[unknown]
                if column != NOWHERE and channel_of(column) == WORD and slots[column] != NOWHERE:
                    out.rows[count] = row
                    out.fields[count] = field_of(column)
                    out.cells[count] = unknown
                    count += 1
            cell = next_known + 1
        while first < count:
            first = _describe_text(tokens.columns, start, stop, first, count, out)


@inlined
def _describe_text(columns: Int32s, start: int, stop: int, first: int, count: int, out: UnknownWords) -> int:
    """Fills in the unknown words of one text, from `first` on, in the row from `start` to `stop`. Returns the next."""
    low = out.cells[first]
    high = low + 1
    while low > start and columns[low - 1] == columns[low]:
        low -= 1
    while high < stop and columns[high] == columns[low]:
        high += 1
    last = first
    while last < count and out.cells[last] < high:
        last += 1
    for word in range(first, last):
        out.factors[word] = 1 / math.sqrt(high - low)
        out.has_company[word] = last - first < high - low
    return last
