"""The kernels that take a batch's tokens to scores: find them, gather their counts, and sum their profiles."""

import math
from typing import NamedTuple

import numpy as np

from streamnb.arrays.hashing import EMPTY, U64, find_slot
from streamnb.arrays.jit import Flags, Floats, Int32s, Ints, inlined, kernel, wide
from streamnb.model.numbering import NOWHERE
from streamnb.model.statistics.token_counts import TokenCounts
from streamnb.model.statistics.token_table import Pairs, Vocabulary, has_count
from streamnb.model.views.estimates import Scores
from streamnb.model.views.profiles import LANES
from streamnb.samples.channels import WORD, channel_of
from streamnb.samples.evidence import Tokens


class KnownTokens(NamedTuple):
    """The tokens of some rows that have a count and a slot."""

    starts: Ints  # [rows + 1]
    tokens: Int32s  # [known] their numbers in the vocabulary
    cells: Int32s  # [known] where each is in the rows' Tokens
    factors: Floats  # [known] how much each counts


def find_known(counts: TokenCounts, tokens: Tokens, slots: Int32s, damps_words: bool, scores: Scores) -> KnownTokens:
    """Looks up the tokens whose column has one of `slots`, and notes in `scores` what it found."""
    room = tokens.starts[-1] - tokens.starts[0] + 1
    known = KnownTokens(
        np.empty_like(tokens.starts), np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
    )
    scores.words, scores.known_words = _find_known(
        counts.vocabulary, counts.pairs, counts.has_removed, damps_words, tokens, slots, known, scores.has_evidence
    )
    return known


@kernel
def _find_known(
    words: Vocabulary,
    pairs: Pairs,
    has_removed: bool,
    damps_words: bool,
    tokens: Tokens,
    slots: Int32s,
    out: KnownTokens,
    has_evidence: Flags,
) -> tuple[int, int]:
    """Returns how many words there were, and how many of them were known."""
    count = U64(0)
    all_words = 0
    known_words = 0
    for row in range(has_evidence.size):
        out.starts[row] = count
        stop = U64(tokens.starts[row + 1])
        text_start = count
        for cell in range(U64(tokens.starts[row]), stop):
            column = tokens.columns[cell]
            if column == NOWHERE or slots[np.uint32(column)] == NOWHERE:
                continue
            token = words.slots[find_slot(words.slots, words.hashes, tokens.hashes[cell])]
            if has_removed and token != EMPTY and not has_count(words, pairs, wide(token)):
                token = EMPTY
            # An unknown token is written too, and then overwritten: a branch here would be hard to predict.
            out.tokens[count] = token
            out.cells[count] = cell
            out.factors[count] = 1.0
            count += U64(token != EMPTY)
            if channel_of(column) != WORD:
                text_start = count
                continue
            all_words += 1
            known_words += token != EMPTY
            if cell + U64(1) == stop or tokens.columns[cell + U64(1)] != column:
                if damps_words:
                    _damp(out.factors, text_start, count)
                text_start = count
        has_evidence[row] |= wide(count) > out.starts[row]
    out.starts[has_evidence.size] = count
    return all_words, known_words


@inlined
def _damp(factors: Floats, start: U64, stop: U64) -> None:
    """Makes a text's words count as the root of their number, since they repeat each other's evidence."""
    if stop > start + U64(1):
        factor = 1 / math.sqrt(stop - start)
        for word in range(start, stop):
            factors[word] = factor


@kernel
def gather_counts(
    words: Vocabulary, pairs: Pairs, decay: float, tokens: Int32s, counts: Floats, totals: Floats
) -> None:
    """Fills `counts` [tokens, classes] and `totals` [tokens], which begin as zeros, with present weights."""
    for at in range(tokens.size):
        pair = words.first_pairs[tokens[at]]
        while pair != EMPTY:
            count = decay * pairs.counts[pair]
            counts[at, pairs.labels[pair]] = count
            totals[at] += count
            pair = pairs.next_pairs[pair]


@kernel
def sum_profiles(
    known: KnownTokens,
    start: int,
    stop: int,
    profiles: Floats,
    profile_rows: Int32s,
    columns: Int32s,
    slots: Int32s,
    scores: Floats,
) -> None:
    """Adds the known tokens from `start` up to `stop` to `scores` [rows, slots, padded classes].

    Each has its profile at `profile_rows` [known], and goes to the one of `slots` [columns] that its column has.
    """
    for row in range(scores.shape[0]):
        first = U64(max(known.starts[row], start))
        last = U64(min(known.starts[row + 1], stop))
        if first >= last:
            continue
        if scores.shape[1] == 1:
            _accumulate(scores[row, 0], profiles, profile_rows, known.factors, first, last)
            continue
        slot = slots[columns[known.cells[first]]]
        for at in range(first, last):
            own_slot = slots[columns[known.cells[at]]]
            if own_slot != slot:
                _accumulate(scores[row, slot], profiles, profile_rows, known.factors, first, U64(at))
                first = U64(at)
                slot = own_slot
        _accumulate(scores[row, slot], profiles, profile_rows, known.factors, first, last)


@inlined
def _accumulate(scores: Floats, profiles: Floats, rows: Int32s, factors: Floats, start: U64, stop: U64) -> None:
    """Adds a run of profiles to `scores` [padded classes], holding four classes' sums in registers at a time."""
    for lane in range(0, scores.size, LANES):
        a = scores[U64(lane)]
        b = scores[U64(lane + 1)]
        c = scores[U64(lane + 2)]
        d = scores[U64(lane + 3)]
        for at in range(start, stop):
            row = np.uint32(rows[at])
            factor = factors[at]
            a += factor * profiles[row, U64(lane)]
            b += factor * profiles[row, U64(lane + 1)]
            c += factor * profiles[row, U64(lane + 2)]
            d += factor * profiles[row, U64(lane + 3)]
        scores[U64(lane)] = a
        scores[U64(lane + 1)] = b
        scores[U64(lane + 2)] = c
        scores[U64(lane + 3)] = d
