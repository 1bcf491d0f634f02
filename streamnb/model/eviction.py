"""Which tokens go when the counts outgrow their share of memory."""

import numpy as np

from streamnb.jit import Floats
from streamnb.model.counts import Counts
from streamnb.model.table import PAIR_BYTES, TOKEN_BYTES

KEPT_SHARE = 0.7
"""Evicting this far down makes evictions rare, and gives a new token time to show its worth."""


def evidence_of_pairs(counts: Counts) -> Floats:
    """For each (token, class) pair, count * ln(count / the count if the token told nothing).

    A token's sum is half its G statistic: large if it is both frequent and unevenly spread.
    """
    entries, totals = counts.entries(), counts.totals.tokens
    shares = totals / np.maximum(totals.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    frequencies = np.bincount(entries.tokens, entries.counts)[entries.tokens]
    expected = frequencies * shares[entries.columns[entries.tokens], entries.labels]
    ratios = np.divide(
        entries.counts, expected, out=np.ones_like(expected), where=(expected > 0) & (entries.counts > 0)
    )
    evidence: Floats = entries.counts * np.log(ratios)
    return evidence


def evict(counts: Counts, max_bytes: int, scale: float) -> int:
    """Drops the least telling tokens, the oldest first among equals, and returns how many."""
    entries, before = counts.entries(), int(counts.totals.distinct.sum())
    frequency = scale * np.bincount(entries.tokens, entries.counts)
    # Frequency counts a little: a common word that was evicted would come back looking telling.
    worth = scale * np.bincount(entries.tokens, evidence_of_pairs(counts)) + np.log1p(frequency)
    sizes = PAIR_BYTES * np.bincount(entries.tokens) + np.diff(entries.spelling_ends, prepend=0) + TOKEN_BYTES
    ranking = np.argsort(worth.astype(np.float32), kind="stable")[::-1]
    kept = np.zeros(worth.size, np.bool_)
    kept[ranking[: np.searchsorted(np.cumsum(sizes[ranking]), KEPT_SHARE * max_bytes)]] = True
    counts.keep_tokens(kept)
    return before - int(counts.totals.distinct.sum())
