"""Which tokens go when the counts outgrow their share of memory."""

import math

import numpy as np
from numpy.typing import NDArray

from streamnb.arrays.hashing import EMPTY
from streamnb.arrays.jit import Flags, Floats, Int32s, Ints, kernel, wide
from streamnb.model.statistics.token_counts import TokenCounts
from streamnb.model.statistics.token_table import (
    PAIR_BYTES,
    PAIRS,
    TOKEN_BYTES,
    TOKENS,
    Pairs,
    Vocabulary,
    spelling_start,
    total_count,
)

KEPT_SHARE = 0.7
"""Evicting this far down makes evictions rare, and gives a new token time to show its worth."""


def evidence_of_pairs(counts: TokenCounts) -> Floats:
    """For each (token, class) pair, count * ln(count / the count if the token told nothing).

    A token's sum is half its G statistic: large if it is both frequent and unevenly spread.
    """
    evidence = np.empty(counts.used[PAIRS])
    worth = np.empty(counts.used[TOKENS], np.float32)
    _weigh(counts.vocabulary, counts.pairs, _class_shares(counts), 1.0, evidence, worth)
    return evidence


def evict(counts: TokenCounts, max_bytes: int, decay: float) -> int:
    """Drops the least telling tokens, the oldest first among equals, and returns how many."""
    before = counts.token_count
    ranking = _ranking(counts, decay)
    is_kept = np.zeros(ranking.size, np.bool_)
    _keep_best(counts.vocabulary, counts.pairs, ranking, KEPT_SHARE * max_bytes, is_kept)
    counts.keep_tokens(is_kept)
    return before - counts.token_count


def _ranking(counts: TokenCounts, decay: float) -> Ints:
    """The tokens from the least worth to the most. They are sorted in the hash table, which must then be rebuilt."""
    worth = np.empty(counts.used[TOKENS], np.float32)
    _weigh(counts.vocabulary, counts.pairs, _class_shares(counts), decay, np.empty(0), worth)
    ranking = counts.vocabulary.slots[: 2 * worth.size].view(np.int64)
    _write_ranks(worth.view(np.int32), ranking)
    ranking.sort()
    ranking &= 2**32 - 1
    return ranking


@kernel
def _write_ranks(worth: Int32s, ranks: Ints) -> None:
    """Fills `ranks` [tokens] so that they sort by `worth`, the bits of floats. Each has its token in its low half."""
    for token in range(worth.size):
        size = wide(worth[token]) & (2**31 - 1)
        ranks[token] = (size if worth[token] >= 0 else -size) * 2**32 + token


def _class_shares(counts: TokenCounts) -> Floats:
    totals = counts.totals.tokens
    shares: Floats = totals / np.maximum(totals.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    return shares


@kernel
def _weigh(
    words: Vocabulary, pairs: Pairs, shares: Floats, decay: float, evidence: Floats, worth: NDArray[np.float32]
) -> None:
    """Fills `worth` [tokens], and `evidence` [pairs] unless that is empty. `shares` is [columns, classes]."""
    for token in range(worth.size):
        frequency = total_count(words, pairs, token)
        total = 0.0
        pair = words.first_pairs[token]
        while pair != EMPTY:
            count = pairs.counts[pair]
            expected = frequency * shares[words.columns[token], pairs.labels[pair]]
            part = count * math.log(count / expected) if count > 0 and expected > 0 else 0.0
            if evidence.size:
                evidence[pair] = part
            total += part
            pair = pairs.next_pairs[pair]
        # Frequency counts a little: a common word that was evicted would come back looking telling.
        worth[token] = decay * total + math.log1p(decay * frequency)


@kernel
def _keep_best(words: Vocabulary, pairs: Pairs, ranking: Ints, room: float, is_kept: Flags) -> None:
    """Marks tokens from the end of `ranking` while they fit in `room` bytes."""
    for place in range(ranking.size - 1, -1, -1):
        token = ranking[place]
        room -= TOKEN_BYTES + words.spelling_ends[token] - spelling_start(words.spelling_ends, token)
        pair = words.first_pairs[token]
        while pair != EMPTY:
            room -= PAIR_BYTES
            pair = pairs.next_pairs[pair]
        if room <= 0:
            return
        is_kept[token] = True
