"""The arrays that hold the counts, and the kernels that keep them.

Most tokens occur in few classes, so only the (token, class) pairs that occur are kept. Learning finds
a pair with one probe of a hash table. Scoring finds a token, and follows the chain of its pairs.
"""

from typing import NamedTuple

from streamnb.arrays.hashing import EMPTY, GOLDEN, U64, find_slot
from streamnb.arrays.jit import Bytes, Flags, Floats, Hashes, Int32s, Ints, also_in_kernels, inlined, kernel, wide
from streamnb.model.numbering import NOWHERE
from streamnb.model.statistics.statistic import less
from streamnb.samples.channels import field_of
from streamnb.samples.evidence import NO_SPELLING, Spellings, Tokens, shown

MAX_SPELLING = 64
TOKEN_BYTES = 44
PAIR_BYTES = 40
"""With their share of the hash tables."""

TOKENS, PAIRS, TEXT = range(3)
"""The places in `used`, which says how full the arrays are."""


class Vocabulary(NamedTuple):
    """The distinct tokens."""

    slots: Int32s  # the hash table
    hashes: Hashes  # [tokens]
    columns: Int32s  # [tokens]
    first_pairs: Int32s  # [tokens] the head of each one's chain of pairs
    spelling_ends: Ints  # [tokens] in `text`
    text: Bytes


class Pairs(NamedTuple):
    """The count of each token in each class where it occurred."""

    slots: Int32s  # the hash table
    hashes: Hashes  # [pairs]
    counts: Floats  # [pairs]
    labels: Int32s  # [pairs]
    tokens: Int32s  # [pairs]
    next_pairs: Int32s  # [pairs] of the same token, or EMPTY


class Totals(NamedTuple):
    """Sums over the pairs."""

    tokens: Floats  # [columns, classes]
    samples: Floats  # [fields, classes] of those that have the field
    distinct: Ints  # [columns] tokens with a count


class Entries(NamedTuple):
    """The counts as plain lists, to be saved, merged or thinned."""

    hashes: Hashes  # [tokens]
    columns: Int32s
    spelling_ends: Ints
    text: Bytes
    tokens: Int32s  # [pairs]
    labels: Int32s
    counts: Floats

    def spelling(self, token: int) -> str:
        return shown(self.text[spelling_start(self.spelling_ends, token) : self.spelling_ends[token]].tobytes())


@also_in_kernels
def spelling_start(spelling_ends: Ints, token: int) -> int:
    start: int = spelling_ends[token - 1] if token else 0
    return start


@inlined
def _pair_hash(token: U64, label: int) -> U64:
    return token + U64(label) * GOLDEN


@inlined
def has_count(words: Vocabulary, pairs: Pairs, token: int) -> bool:
    pair = words.first_pairs[token]
    while pair != EMPTY and pairs.counts[pair] == 0:
        pair = pairs.next_pairs[pair]
    return bool(pair != EMPTY)


@inlined
def total_count(words: Vocabulary, pairs: Pairs, token: int) -> float:
    total = 0.0
    pair = words.first_pairs[token]
    while pair != EMPTY:
        total += pairs.counts[pair]
        pair = pairs.next_pairs[pair]
    return total


@kernel
def _open_pair(
    words: Vocabulary,
    pairs: Pairs,
    totals: Totals,
    used: Ints,
    token_hash: U64,
    column: int,
    label: int,
    spelling: Bytes,
) -> int:
    """Finds or makes a pair that is about to get a count. `spelling` ends at a zero byte or its end."""
    token = _open_token(words, used, token_hash, column, spelling)
    if not has_count(words, pairs, token):
        totals.distinct[column] += 1
    wanted = _pair_hash(token_hash, label)
    slot = find_slot(pairs.slots, pairs.hashes, wanted)
    if pairs.slots[slot] == EMPTY:
        pair = used[PAIRS]
        used[PAIRS] += 1
        pairs.slots[slot] = pair
        pairs.hashes[pair] = wanted
        pairs.counts[pair] = 0
        pairs.labels[pair] = label
        pairs.tokens[pair] = token
        pairs.next_pairs[pair] = words.first_pairs[token]
        words.first_pairs[token] = pair
    return wide(pairs.slots[slot])


@inlined
def _open_token(words: Vocabulary, used: Ints, token_hash: U64, column: int, spelling: Bytes) -> int:
    """Finds a token, or adds it with no pairs."""
    slot = find_slot(words.slots, words.hashes, token_hash)
    if words.slots[slot] == EMPTY:
        token = used[TOKENS]
        used[TOKENS] += 1
        words.slots[slot] = token
        words.hashes[token] = token_hash
        words.columns[token] = column
        words.first_pairs[token] = EMPTY
        for byte in spelling[:MAX_SPELLING]:
            if byte == 0:
                break
            words.text[used[TEXT]] = byte
            used[TEXT] += 1
        words.spelling_ends[token] = used[TEXT]
    return wide(words.slots[slot])


@inlined
def _share_of_each(tokens: Tokens, row: int, first: int, max_say: float) -> float:
    """What each of a column's tokens from cell `first` on counts for, so that they add up to `max_say` at most."""
    stop = first + 1
    while stop < tokens.starts[row + 1] and tokens.columns[stop] == tokens.columns[first]:
        stop += 1
    return min(max_say / (stop - first), 1.0)


@kernel
def add_rows(
    words: Vocabulary,
    pairs: Pairs,
    totals: Totals,
    used: Ints,
    tokens: Tokens,
    spellings: Spellings,
    labels: Int32s,
    weights: Floats,
    max_say: float,
    first: int,
) -> int:
    """Counts the rows from `first` on, and returns the first that it has no room for."""
    for row in range(first, labels.size):
        label = wide(labels[row])
        weight = weights[row]
        field = NOWHERE
        previous = NOWHERE
        share = weight
        if label == NOWHERE or weight == 0:
            continue
        cells = tokens.starts[row + 1] - tokens.starts[row]
        if (
            used[TOKENS] + cells > words.hashes.size
            or used[PAIRS] + cells > pairs.hashes.size
            or used[TEXT] + cells * MAX_SPELLING > words.text.size
        ):
            return row
        for cell in range(U64(tokens.starts[row]), U64(tokens.starts[row + 1])):
            column = wide(tokens.columns[cell])
            token = tokens.hashes[cell]
            if column == NOWHERE:
                continue
            pair = wide(pairs.slots[find_slot(pairs.slots, pairs.hashes, _pair_hash(token, label))])
            if pair == EMPTY or pairs.counts[U64(pair)] == 0:
                start = spellings.starts[cell] if spellings.starts.size else NO_SPELLING
                spelling = spellings.text[:0] if start == NO_SPELLING else spellings.text[start:]
                pair = _open_pair(words, pairs, totals, used, token, column, label, spelling)
            if cells > max_say and column != previous:
                previous = column
                share = weight * _share_of_each(tokens, row, wide(cell), max_say)
            pairs.counts[U64(pair)] += share
            totals.tokens[U64(column), U64(label)] += share
            if field_of(column) != field:
                field = field_of(column)
                totals.samples[U64(field), U64(label)] += weight
    return labels.size


@kernel
def remove_rows(
    words: Vocabulary, pairs: Pairs, totals: Totals, tokens: Tokens, labels: Int32s, weights: Floats, max_say: float
) -> None:
    """Subtracts the rows' counts. A pair that reaches 0 stays in the table until `compact`."""
    for row in range(labels.size):
        label = wide(labels[row])
        if label == NOWHERE:
            continue
        field = NOWHERE
        previous = NOWHERE
        share = weights[row]
        for cell in range(tokens.starts[row], tokens.starts[row + 1]):
            column = tokens.columns[cell]
            if column == NOWHERE:
                continue
            if tokens.starts[row + 1] - tokens.starts[row] > max_say and column != previous:
                previous = column
                share = weights[row] * _share_of_each(tokens, row, cell, max_say)
            if field_of(column) != field:
                field = field_of(column)
                totals.samples[field, label] = less(totals.samples[field, label], weights[row])
            pair = pairs.slots[find_slot(pairs.slots, pairs.hashes, _pair_hash(tokens.hashes[cell], label))]
            if pair == EMPTY or pairs.counts[pair] == 0:
                continue
            taken = min(pairs.counts[pair], share)
            pairs.counts[pair] = less(pairs.counts[pair], taken)
            totals.tokens[column, label] = less(totals.tokens[column, label], taken)
            if pairs.counts[pair] == 0 and not has_count(words, pairs, wide(pairs.tokens[pair])):
                totals.distinct[column] -= 1


@kernel
def add_entries(words: Vocabulary, pairs: Pairs, totals: Totals, used: Ints, entries: Entries) -> None:
    """Adds the entries whose column is not NOWHERE and whose count is not 0. The table must have room."""
    for entry in range(entries.counts.size):
        token = entries.tokens[entry]
        label = wide(entries.labels[entry])
        count = entries.counts[entry]
        column = wide(entries.columns[token])
        if column != NOWHERE and count > 0:
            spelling = entries.text[spelling_start(entries.spelling_ends, token) : entries.spelling_ends[token]]
            pair = _open_pair(words, pairs, totals, used, entries.hashes[token], column, label, spelling)
            pairs.counts[pair] += count
            totals.tokens[column, label] += count


@kernel
def compact(words: Vocabulary, pairs: Pairs, totals: Totals, used: Ints, kept: Flags) -> None:
    """Closes up the arrays over the tokens that are not `kept` or have no count, and lists the rest anew.

    The hash tables must be empty, and `totals.tokens` and `totals.distinct` zero.
    """
    new_numbers = words.first_pairs  # Borrowed, until the chains are linked again.
    for token in range(used[TOKENS]):
        new_numbers[token] = EMPTY
    for pair in range(used[PAIRS]):
        if pairs.counts[pair] > 0 and kept[pairs.tokens[pair]]:
            new_numbers[pairs.tokens[pair]] = 0
    used[TOKENS], used[TEXT] = _close_up_tokens(words, used[TOKENS], new_numbers)
    used[PAIRS] = _close_up_pairs(pairs, used[PAIRS], new_numbers)
    _relink(words, pairs, totals, used)


@inlined
def _relink(words: Vocabulary, pairs: Pairs, totals: Totals, used: Ints) -> None:
    """Fills the hash tables, the chains and the totals from the tokens and pairs."""
    for token in range(used[TOKENS]):
        words.first_pairs[token] = EMPTY
        words.slots[find_slot(words.slots, words.hashes, words.hashes[token])] = token
        totals.distinct[words.columns[token]] += 1
    for pair in range(used[PAIRS]):
        token = pairs.tokens[pair]
        label = wide(pairs.labels[pair])
        pairs.hashes[pair] = _pair_hash(words.hashes[token], label)
        pairs.slots[find_slot(pairs.slots, pairs.hashes, pairs.hashes[pair])] = pair
        pairs.next_pairs[pair] = words.first_pairs[token]
        words.first_pairs[token] = pair
        totals.tokens[words.columns[token], label] += pairs.counts[pair]


@inlined
def _close_up_tokens(words: Vocabulary, count: int, new_numbers: Int32s) -> tuple[int, int]:
    """Numbers the tokens that are not EMPTY in `new_numbers`. Returns how many there are, and their text's size."""
    tokens = 0
    text = 0
    start = 0
    for token in range(count):
        end = words.spelling_ends[token]
        if new_numbers[token] != EMPTY:
            for at in range(start, end):
                words.text[text] = words.text[at]
                text += 1
            words.hashes[tokens] = words.hashes[token]
            words.columns[tokens] = words.columns[token]
            words.spelling_ends[tokens] = text
            new_numbers[token] = tokens
            tokens += 1
        start = end
    return tokens, text


@inlined
def _close_up_pairs(pairs: Pairs, count: int, new_numbers: Int32s) -> int:
    """Keeps the pairs that have a count and a token that stays. Returns how many there are."""
    kept = 0
    for pair in range(count):
        token = new_numbers[pairs.tokens[pair]]
        if token != EMPTY and pairs.counts[pair] > 0:
            pairs.tokens[kept] = token
            pairs.labels[kept] = pairs.labels[pair]
            pairs.counts[kept] = pairs.counts[pair]
            kept += 1
    return kept


@kernel
def copy_tokens(
    words: Vocabulary,
    pairs: Pairs,
    totals: Totals,
    used: Ints,
    source_words: Vocabulary,
    source_pairs: Pairs,
    wanted: Hashes,
    first: int,
) -> int:
    """Copies the counts and spellings of the wanted tokens from `first` on. Returns the first that has no room."""
    for at in range(first, wanted.size):
        if (
            used[TOKENS] == words.hashes.size
            or used[PAIRS] + totals.tokens.shape[1] > pairs.hashes.size
            or used[TEXT] + MAX_SPELLING > words.text.size
        ):
            return at
        token = wide(source_words.slots[find_slot(source_words.slots, source_words.hashes, wanted[at])])
        if token == EMPTY:
            continue
        ends = source_words.spelling_ends
        spelling = source_words.text[spelling_start(ends, token) : ends[token]]
        source = source_words.first_pairs[token]
        while source != EMPTY:
            if source_pairs.counts[source] > 0:
                column = wide(source_words.columns[token])
                label = wide(source_pairs.labels[source])
                pair = _open_pair(words, pairs, totals, used, wanted[at], column, label, spelling)
                pairs.counts[pair] = source_pairs.counts[source]
            source = source_pairs.next_pairs[source]
    return wanted.size
