"""Words with their spellings, which a request or the vocabulary may hold."""

from typing import NamedTuple

import numpy as np

from streamnb.arrays.hashing import EMPTY, find_slot
from streamnb.arrays.jit import Bytes, Hashes, Int32s, Ints, kernel, wide
from streamnb.model.rows import Rows
from streamnb.model.statistics.token_table import MAX_SPELLING, Vocabulary, spelling_start


class SpelledWords(NamedTuple):
    """Each word's spelling ends at its stop or at a zero byte. It is empty if nothing holds it."""

    hashes: Hashes  # [words]
    starts: Ints  # [words] in `text`
    stops: Ints  # [words] at most MAX_SPELLING further on
    text: Bytes


def spell_by_vocabulary(vocabulary: Vocabulary, hashes: Hashes) -> SpelledWords:
    words = SpelledWords(hashes, np.zeros(hashes.size, np.int64), np.zeros(hashes.size, np.int64), vocabulary.text)
    _find_spellings(vocabulary, words)
    return words


def spell_cells(vocabulary: Vocabulary, rows: Rows, cells: Int32s) -> SpelledWords:
    """Rows that the model remembers have no spellings, but the vocabulary keeps theirs while they are held out."""
    hashes = rows.tokens.hashes[cells]
    starts, text = rows.spellings
    if starts.size == 0:
        return spell_by_vocabulary(vocabulary, hashes)
    firsts = starts[cells].astype(np.int64)
    return SpelledWords(hashes, firsts, np.minimum(firsts + MAX_SPELLING, text.size), text)


@kernel
def _find_spellings(vocabulary: Vocabulary, words: SpelledWords) -> None:
    """Fills in the starts and stops of the words that the vocabulary has."""
    for word in range(words.hashes.size):
        token = wide(vocabulary.slots[find_slot(vocabulary.slots, vocabulary.hashes, words.hashes[word])])
        if token != EMPTY:
            words.starts[word] = spelling_start(vocabulary.spelling_ends, token)
            words.stops[word] = min(vocabulary.spelling_ends[token], words.starts[word] + MAX_SPELLING)
