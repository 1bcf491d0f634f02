"""What a request's number means when it lies outside all that was learned.

It is read as the nearest that was learned, so the hottest reading yet is still hot, however the views would extend
their curves. The exception is a counter, which says nothing there.
"""

from collections.abc import Callable

import numpy as np

from streamnb.arrays.hashing import EMPTY, U64, find_slot
from streamnb.arrays.jit import Flags, Floats, inlined, kernel, wide
from streamnb.model.learning.ranges import COUNT, HIGH, LOW, SETTLED, Ranges
from streamnb.model.numbering import NOWHERE
from streamnb.model.rows import Rows
from streamnb.model.statistics.token_counts import TokenCounts
from streamnb.model.statistics.token_table import Pairs, Vocabulary, has_count
from streamnb.samples.channels import COARSE, FINE, channel_of, field_of
from streamnb.samples.evidence import Numbers, Tokens
from streamnb.samples.extraction import bin_hash


def within_ranges(rows: Rows, ranges: Ranges, counts: TokenCounts, counters: Callable[[], Flags]) -> Rows:
    """The rows as the views are to read them. Their own arrays stay as they are."""
    if not _has_extremes(ranges.facts, rows.numbers):
        return rows
    starts, columns, hashes = rows.tokens
    tokens = Tokens(starts, columns[: starts[-1]].copy(), hashes[: starts[-1]].copy())
    starts, fields, values = rows.numbers
    numbers = Numbers(starts, fields[: starts[-1]].copy(), values[: starts[-1]].copy())
    _bring_in(ranges.facts, counters(), counts.vocabulary, counts.pairs, numbers, tokens)
    return rows._replace(tokens=tokens, numbers=numbers)


@inlined
def _is_extreme(facts: Floats, numbers: Numbers, cell: int) -> bool:
    if numbers.fields[cell] == NOWHERE:
        return False
    field = np.uint32(numbers.fields[cell])
    return not facts[field, LOW] <= numbers.values[cell] <= facts[field, HIGH] and facts[field, COUNT] >= SETTLED


@kernel
def _has_extremes(facts: Floats, numbers: Numbers) -> bool:
    found = False
    for cell in range(U64(numbers.starts[0]), U64(numbers.starts[-1])):
        found |= _is_extreme(facts, numbers, cell)
    return found


@kernel
def _bring_in(
    facts: Floats, is_counter: Flags, words: Vocabulary, pairs: Pairs, numbers: Numbers, tokens: Tokens
) -> None:
    for row in range(numbers.starts.size - 1):
        first = tokens.starts[row]
        for cell in range(U64(numbers.starts[row]), U64(numbers.starts[row + 1])):
            if not _is_extreme(facts, numbers, cell):
                continue
            field = numbers.fields[cell]
            value = numbers.values[cell]
            nearest = min(max(value, facts[field, LOW]), facts[field, HIGH])
            first, stop = _span_of(tokens, field, first, tokens.starts[row + 1])
            numbers.values[cell] = nearest
            if is_counter[field]:
                numbers.fields[cell] = NOWHERE
                tokens.columns[first:stop] = NOWHERE
            else:
                _move_unknown_bins(words, pairs, tokens, first, stop, value, nearest)


@inlined
def _span_of(tokens: Tokens, field: int, first: int, end: int) -> tuple[int, int]:
    """Where a field's next tokens start and stop. A row's tokens are in the order of its numbers."""
    while first < end and field_of(tokens.columns[first]) != field:
        first += 1
    stop = first
    while stop < end and field_of(tokens.columns[stop]) == field:
        stop += 1
    return first, stop


@inlined
def _move_unknown_bins(
    words: Vocabulary, pairs: Pairs, tokens: Tokens, first: int, stop: int, value: float, nearest: float
) -> None:
    """Replaces each of a value's bins that has no count by that of the `nearest`."""
    for cell in range(first, stop):
        channel = channel_of(tokens.columns[cell])
        token = words.slots[find_slot(words.slots, words.hashes, tokens.hashes[cell])]
        if channel in (COARSE, FINE) and (token == EMPTY or not has_count(words, pairs, wide(token))):
            tokens.hashes[cell] += bin_hash(channel, nearest) - bin_hash(channel, value)
