"""Tells the fields that matter from those that only a few records have, however many of those there are."""

import numpy as np

from streamnb.arrays.hashing import U64
from streamnb.arrays.jit import Flags, Ints, kernel
from streamnb.model.numbering import NOWHERE
from streamnb.model.rows import Rows
from streamnb.samples.channels import field_of
from streamnb.samples.evidence import Tokens

FEW_RECORDS = 0.05
"""The rarest fields are uncommon as long as no more than this share of the rows have any of them."""

FEW_ROWS = 5
"""A field in fewer rows is uncommon among 100 or more, or a new name in every record would make them all common."""

_MAX_ROWS = 4000


def common_fields(rows: Rows, fields: int, spare: int) -> Flags:
    """[fields] whether each is common in the first rows, or among the `spare` commonest of the others."""
    tokens = rows.between(0, min(rows.size, _MAX_ROWS)).tokens
    counts = np.zeros(fields, np.int64)
    _count_fields(tokens, counts)
    rarest = np.empty(tokens.starts.size - 1, np.int64)
    _find_rarest(tokens, counts, min(FEW_ROWS, int(FEW_RECORDS * rarest.size), counts.max(initial=0)), rarest)
    least = np.sort(rarest)[int(FEW_RECORDS * rarest.size)] if rarest.size else 1
    others = np.append(np.sort(counts[counts < least])[::-1], np.zeros(spare + 1, np.int64))
    is_common: Flags = counts > others[spare]
    return is_common


@kernel
def _count_fields(tokens: Tokens, counts: Ints) -> None:
    """Adds to `counts` [fields] the rows that have each."""
    for row in range(tokens.starts.size - 1):
        previous = NOWHERE
        for cell in range(U64(tokens.starts[row]), U64(tokens.starts[row + 1])):
            field = field_of(tokens.columns[cell])
            if field != previous and field != NOWHERE:
                counts[field] += 1
            previous = field


@kernel
def _find_rarest(tokens: Tokens, counts: Ints, few: int, rarest: Ints) -> None:
    """Fills `rarest` [rows] with the lowest count among each one's fields, of those that are not under `few`."""
    for row in range(rarest.size):
        rarest[row] = rarest.size
        for cell in range(U64(tokens.starts[row]), U64(tokens.starts[row + 1])):
            field = field_of(tokens.columns[cell])
            if field != NOWHERE and counts[field] >= few:
                rarest[row] = min(rarest[row], counts[field])
