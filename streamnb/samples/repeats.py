"""Makes one field of the several values that a sample has for it, as an array of objects gives.

The model wants a column's tokens side by side, a category once, one number for each field, and the numbers in the
order of the fields' tokens. So repeated numbers become their mean, while each still has its bins.
"""

from typing import NamedTuple

import numpy as np

from streamnb.arrays.hashing import empty_slots
from streamnb.arrays.jit import Floats, Hashes, Int32s, Ints, inlined, kernel, wide
from streamnb.samples.channels import CHANNEL_COUNT, WORD, channel_of, column_count, column_of, field_of
from streamnb.samples.evidence import Evidence, is_new

_LARGEST = 1e300
"""Infinities have no mean."""


class _Scratch(NamedTuple):
    """What one row holds, and a copy of the tokens that are kept."""

    fields: Int32s  # [fields] in the order in which they first come
    last_rows: Ints  # [fields] the last row in which each came
    places: Ints  # [columns] how many tokens each has, and then where its next one goes
    means: Floats  # [fields]
    counts: Ints  # [fields] how many numbers each has
    columns: Int32s  # [tokens]
    hashes: Hashes
    spellings: Int32s


def join_repeats(evidence: Evidence) -> None:
    """Rearranges the evidence in place."""
    fields = evidence.last_rows.size
    starts = evidence.tokens.starts
    scratch = _Scratch(
        np.empty(fields, np.int32),
        np.full(fields, -1),
        np.empty(column_count(fields), np.int64),
        np.empty(fields),
        np.empty(fields, np.int64),
        np.empty(starts[-1], np.int32),
        np.empty(starts[-1], np.uint64),
        np.empty(starts[-1], np.int32),
    )
    _join_repeats(evidence, scratch, empty_slots(int(np.diff(starts).max())))


@kernel
def _join_repeats(evidence: Evidence, scratch: _Scratch, seen: Int32s) -> None:
    """Takes each row into `scratch`, and writes it back over the room that it and the rows before it had."""
    tokens = evidence.tokens
    numbers = evidence.numbers
    token_start = 0
    number_start = 0
    for row in range(tokens.starts.size - 1):
        token_stop = tokens.starts[row + 1]
        number_stop = numbers.starts[row + 1]
        kept, fields = _take_tokens(evidence, token_start, token_stop, row, scratch, seen)
        for cell in range(number_start, number_stop):
            field = wide(numbers.fields[cell])
            fields = _meet(scratch, field, row, fields)
            scratch.counts[field] += 1
            count = scratch.counts[field]
            value = min(max(numbers.values[cell], -_LARGEST), _LARGEST)
            scratch.means[field] += (value - scratch.means[field]) / count
        _put_back(evidence, row, scratch, fields, kept)
        token_start = token_stop
        number_start = number_stop


@inlined
def _take_tokens(
    evidence: Evidence, start: int, stop: int, row: int, scratch: _Scratch, seen: Int32s
) -> tuple[int, int]:
    """Copies a row's words and its other distinct tokens. Returns where they end, and how many fields it has."""
    first = evidence.tokens.starts[row]
    kept = first
    fields = 0
    for cell in range(start, stop):
        column = evidence.tokens.columns[cell]
        token = evidence.tokens.hashes[cell]
        if channel_of(column) == WORD or is_new(seen, scratch.hashes, first, kept, token):
            fields = _meet(scratch, field_of(column), row, fields)
            scratch.places[column] += 1
            scratch.columns[kept] = column
            scratch.hashes[kept] = token
            scratch.spellings[kept] = evidence.spellings.starts[cell]
            kept += 1
    return kept, fields


@inlined
def _meet(scratch: _Scratch, field: int, row: int, fields: int) -> int:
    """Lists a field after the row's first `fields`, if it is not among them. Returns how many there are."""
    if scratch.last_rows[field] == row:
        return fields
    scratch.last_rows[field] = row
    scratch.fields[fields] = field
    scratch.places[column_of(field, 0) : column_of(field + 1, 0)] = 0
    scratch.means[field] = 0
    scratch.counts[field] = 0
    return fields + 1


@inlined
def _put_back(evidence: Evidence, row: int, scratch: _Scratch, fields: int, kept: int) -> None:
    tokens = evidence.tokens
    numbers = evidence.numbers
    token_end = tokens.starts[row]
    number_end = numbers.starts[row]
    for field in scratch.fields[:fields]:
        for column in range(column_of(field, 0), column_of(field, CHANNEL_COUNT)):
            size = scratch.places[column]
            scratch.places[column] = token_end
            token_end += size
        if scratch.counts[field]:
            numbers.fields[number_end] = field
            numbers.values[number_end] = scratch.means[field]
            number_end += 1
    for cell in range(tokens.starts[row], kept):
        to = scratch.places[scratch.columns[cell]]
        scratch.places[scratch.columns[cell]] += 1
        tokens.columns[to] = scratch.columns[cell]
        tokens.hashes[to] = scratch.hashes[cell]
        evidence.spellings.starts[to] = scratch.spellings[cell]
    tokens.starts[row + 1] = token_end
    numbers.starts[row + 1] = number_end
