"""The kernels that take a batch's tokens to scores: find them, gather their counts, and sum their profiles."""

import math

import numpy as np

from streamnb.arrays.hashing import EMPTY, U64, find_slot
from streamnb.arrays.jit import Flags, Floats, Int32s, Singles, inlined, kernel, wide
from streamnb.arrays.logarithm import fast_log
from streamnb.model.numbering import NOWHERE
from streamnb.model.statistics.token_counts import TokenCounts
from streamnb.model.statistics.token_table import Pairs, Vocabulary, has_count
from streamnb.model.views.estimates import KnownTokens, Scores
from streamnb.model.views.profiles import LANES
from streamnb.samples.channels import WORD, channel_of
from streamnb.samples.evidence import Tokens

UNKNOWN_COUNT = 0.2
"""What an unknown token is taken to have occurred."""

_PER_LETTER = 0.5
_USUAL_WORD = 4
_LONG_WORD = 10


def find_known(counts: TokenCounts, tokens: Tokens, slots: Int32s, damps_words: bool, scores: Scores) -> KnownTokens:
    """Looks up the tokens whose column has one of `slots`, and notes in `scores` what it found."""
    room = tokens.starts[-1] - tokens.starts[0] + 1
    known = KnownTokens(
        np.empty_like(tokens.starts),
        np.empty(room, np.int32),
        np.empty(room, np.int32),
        np.empty(room),
        np.empty(room, np.float32),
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


def commonness_of(words: Vocabulary, tokens: Int32s, totals: Floats) -> Floats:
    """[tokens] the log of how much commoner each is than an unknown one.

    Short words are common in any text, so a long one that is known shows more of where a text is from.
    """
    commonness = np.empty(tokens.size)
    _commonness(words, tokens, totals, commonness)
    return commonness


@kernel
def _commonness(words: Vocabulary, tokens: Int32s, totals: Floats, commonness: Floats) -> None:
    for at, token in enumerate(tokens):
        commonness[at] = fast_log(1 + totals[at] / UNKNOWN_COUNT)
        if channel_of(words.columns[token]) == WORD:
            size = words.spelling_ends[token] - (words.spelling_ends[token - 1] if token else 0)
            commonness[at] += _PER_LETTER * (min(size, _LONG_WORD) - _USUAL_WORD)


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
    commonness: Singles,
    profile_rows: Int32s,
    columns: Int32s,
    slots: Int32s,
    scores: Floats,
) -> None:
    """Adds the known tokens from `start` up to `stop` to `scores` [rows, slots, padded classes].

    Each has its profile and commonness at `profile_rows` [known], and goes to its column's slot in `slots`.
    """
    for at in range(U64(start), U64(stop)):
        known.commonness[at] = commonness[np.uint32(profile_rows[at])]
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
