"""A token's *spread* is each class's share of its count. Fitted views note it, to see later whether it has moved."""

import numpy as np

from streamnb.arrays.hashing import EMPTY, find_slot
from streamnb.arrays.jit import Floats, Hashes, Singles, kernel, wide
from streamnb.model.statistics.token_counts import TokenCounts
from streamnb.model.statistics.token_table import Pairs, Vocabulary, total_count


def spreads_of(counts: TokenCounts, hashes: Hashes) -> tuple[Singles, Floats]:
    """The spreads [tokens, classes] and the stored totals [tokens]. Those of an unknown token are 0."""
    spreads = np.zeros((hashes.size, counts.shape.classes), np.float32)
    totals = np.zeros(hashes.size)
    _gather(counts.vocabulary, counts.pairs, hashes, spreads, totals)
    return spreads, totals


@kernel
def _gather(words: Vocabulary, pairs: Pairs, hashes: Hashes, spreads: Singles, totals: Floats) -> None:
    for at in range(hashes.size):
        token = wide(words.slots[find_slot(words.slots, words.hashes, hashes[at])])
        if token == EMPTY:
            continue
        totals[at] = total_count(words, pairs, token)
        pair = words.first_pairs[token]
        while pair != EMPTY and totals[at] > 0:
            spreads[at, pairs.labels[pair]] = pairs.counts[pair] / totals[at]
            pair = pairs.next_pairs[pair]
