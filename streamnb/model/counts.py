"""How often each token occurred in each class.

Most tokens occur in few classes, so only the (token, class) pairs that occur are kept. Learning finds
a pair with one probe of a hash table. Scoring finds a token, and follows the chain of its pairs.
"""

from typing import NamedTuple, Self

import numpy as np

from streamnb.jit import Bytes, Flags, Floats, Hashes, Int32s, Ints, inlined, kernel
from streamnb.model.rows import NOWHERE, Rows, State, columns_of, translate
from streamnb.samples.arrays import grown, padded
from streamnb.samples.cells import CHANNELS, NO_SPELLING, Spellings, Tokens, shown
from streamnb.samples.hashing import EMPTY, GOLDEN, U64, HashIndex, find_slot, slots_for

MAX_SPELLING = 64
TOKEN_BYTES, PAIR_BYTES = 44, 40
"""With their share of the hash tables."""

RESIDUE = 1e-9
"""What is left of a count after a subtraction is rounding, if it is under this share of it."""

TOKENS, PAIRS, TEXT = range(3)


class Vocabulary(NamedTuple):
    slots: Int32s
    hashes: Hashes  # [tokens]
    columns: Int32s
    first_pairs: Int32s
    spelling_ends: Ints
    text: Bytes


class Pairs(NamedTuple):
    slots: Int32s
    hashes: Hashes  # [pairs]
    counts: Floats
    labels: Int32s
    tokens: Int32s
    next_pairs: Int32s


class Totals(NamedTuple):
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
        start = self.spelling_ends[token - 1] if token else 0
        return shown(self.text[start : self.spelling_ends[token]].tobytes())


NO_SPELLINGS = Spellings(np.empty(0, np.int32), np.empty(0, np.uint8))


class Counts:
    def __init__(self) -> None:
        self.totals = Totals(np.zeros((0, 0)), np.zeros((0, 0)), np.zeros(0, np.int64))
        self._clear()

    def _clear(self) -> None:
        hashes, numbers = np.empty(0, np.uint64), np.empty(0, np.int32)
        self.used = np.zeros(3, np.int64)
        self.vocabulary = Vocabulary(
            slots_for(hashes), hashes, numbers, numbers, np.empty(0, np.int64), np.empty(0, np.uint8)
        )
        self.pairs = Pairs(slots_for(hashes), hashes, np.empty(0), numbers, numbers, numbers)

    @property
    def nbytes(self) -> int:
        tokens, pairs, text = self.used.tolist()
        return int(TOKEN_BYTES * tokens + PAIR_BYTES * pairs + text)

    def resize(self, classes: int, fields: int) -> None:
        self.totals = Totals(
            padded(self.totals.tokens, (fields * CHANNELS, classes)),
            padded(self.totals.samples, (fields, classes)),
            padded(self.totals.distinct, (fields * CHANNELS,)),
        )

    def add(self, rows: Rows, spellings: Spellings = NO_SPELLINGS) -> None:
        row = 0
        while (row := _add_rows(*self._table, rows.tokens, spellings, rows.labels, rows.weights, row)) < rows.size:
            cells = int(rows.tokens.starts[row + 1] - rows.tokens.starts[row])
            self._reserve(cells, cells, cells * MAX_SPELLING)

    def remove(self, rows: Rows) -> None:
        """Takes no more than there is: a token may have been evicted since it was added."""
        _remove_rows(self.vocabulary, self.pairs, self.totals, rows.tokens, rows.labels, rows.weights)

    def multiply(self, factor: float) -> None:
        self.totals.samples[:] *= factor
        self.replace(self.entries()._replace(counts=factor * self.entries().counts))

    def entries(self) -> Entries:
        """Views, of which only the counts change later."""
        (tokens, pairs, text), words, found = self.used, self.vocabulary, self.pairs
        return Entries(
            *(array[:tokens] for array in (words.hashes, words.columns, words.spelling_ends)),  # type: ignore[arg-type]
            words.text[:text],
            *(array[:pairs] for array in (found.tokens, found.labels, found.counts)),
        )

    def absorb(self, entries: Entries) -> None:
        """Adds the entries whose column is not NOWHERE and whose count is not 0."""
        tokens = int(np.count_nonzero(entries.columns != NOWHERE))
        self._reserve(tokens, entries.counts.size, entries.text.size)
        _add_entries(*self._table, entries)

    def replace(self, entries: Entries) -> None:
        self._clear()
        self.totals.tokens.fill(0)
        self.totals.distinct.fill(0)
        self.absorb(entries)

    def merge(self, other: "Counts", fields: Int32s, classes: Int32s, factor: float) -> None:
        entries, kept = other.entries(), fields != NOWHERE
        columns, labels = translate(entries.columns, columns_of(fields)), translate(entries.labels, classes)
        self.absorb(entries._replace(columns=columns, labels=labels, counts=factor * entries.counts))
        self.totals.samples[np.ix_(fields[kept], classes)] += factor * other.totals.samples[kept]

    def keep_tokens(self, kept: Flags) -> None:
        entries = self.entries()
        self.replace(entries._replace(columns=np.where(kept, entries.columns, np.int32(NOWHERE))))

    def drop_fields(self, dropped: Flags) -> None:
        self.totals.samples[dropped] = 0
        self.keep_tokens(~dropped[self.entries().columns // CHANNELS])

    def restricted_to(self, rows: Rows) -> Self:
        """A copy that scores `rows` as this does, at a cost in proportion to them."""
        starts, _, hashes = rows.tokens
        wanted = HashIndex()
        wanted.number(hashes[starts[0] : starts[-1]])
        copy = type(self)()
        copy.resize(*self.totals.samples.shape[::-1])
        done = 0
        while (done := _copy_tokens(*copy._table, self.vocabulary, self.pairs, wanted.hashes, done)) < wanted.size:
            copy._reserve(wanted.size - done, wanted.size - done + self.totals.tokens.shape[1], 0)
        copy.totals = Totals(*map(np.copy, self.totals))
        return copy

    def compacted(self) -> Self:
        """Without the tokens whose samples were all withdrawn, and so without their spellings."""
        if self.entries().counts.all():
            return self
        copy = type(self)()
        copy.load(self.state())
        return copy

    def state(self) -> State:
        entries = self.entries()
        return {
            "entries": entries._replace(counts=entries.counts.copy())._asdict(),
            "tokens": self.totals.tokens.copy(),
            "samples": self.totals.samples.copy(),
        }

    def load(self, state: State) -> None:
        self.resize(*state["samples"].shape[::-1])
        self.absorb(Entries(**state["entries"]))
        self.totals.tokens[:], self.totals.samples[:] = state["tokens"], state["samples"]

    @property
    def _table(self) -> tuple[Vocabulary, Pairs, Totals, Ints]:
        return self.vocabulary, self.pairs, self.totals, self.used

    def _reserve(self, tokens: int, pairs: int, text: int) -> None:
        words, found = self.vocabulary, self.pairs
        if self.used[TOKENS] + tokens > words.hashes.size:
            words = Vocabulary(*_regrown(words[1:-1], self.used[TOKENS], tokens), words.text)
        if self.used[PAIRS] + pairs > found.hashes.size:
            self.pairs = Pairs(*_regrown(found[1:], self.used[PAIRS], pairs))
        self.vocabulary = words._replace(text=grown(words.text, self.used[TEXT] + text))


def _regrown(arrays: tuple[np.ndarray, ...], used: int, more: int) -> list[np.ndarray]:
    """A hash table of the first array, then each of the arrays, all with room for `more`."""
    room = 1 << int(used + more - 1).bit_length()
    return [slots_for(arrays[0][:used], room), *(grown(array[:used], room)[:room] for array in arrays)]


@inlined
def _pair_hash(token: U64, label: int) -> U64:
    return token + U64(label) * GOLDEN


@inlined
def has_count(words: Vocabulary, pairs: Pairs, token: int) -> bool:
    pair = words.first_pairs[token]
    while pair != EMPTY and pairs.counts[pair] == 0:
        pair = pairs.next_pairs[pair]
    return bool(pair != EMPTY)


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
    slot = find_slot(words.slots, words.hashes, token_hash)
    if words.slots[slot] == EMPTY:
        token = words.slots[slot] = used[TOKENS]
        words.hashes[token], words.columns[token], words.first_pairs[token] = token_hash, column, EMPTY
        for byte in spelling[:MAX_SPELLING]:
            if byte == 0:
                break
            words.text[used[TEXT]] = byte
            used[TEXT] += 1
        words.spelling_ends[token] = used[TEXT]
        used[TOKENS] += 1
    token, wanted = words.slots[slot], _pair_hash(token_hash, label)
    if not has_count(words, pairs, token):
        totals.distinct[column] += 1
    slot = find_slot(pairs.slots, pairs.hashes, wanted)
    if pairs.slots[slot] == EMPTY:
        pair = pairs.slots[slot] = used[PAIRS]
        pairs.hashes[pair], pairs.counts[pair], pairs.labels[pair], pairs.tokens[pair] = (wanted, 0, label, token)
        pairs.next_pairs[pair], words.first_pairs[token] = words.first_pairs[token], pair
        used[PAIRS] += 1
    return int(np.int64(pairs.slots[slot]))


@kernel
def _add_rows(
    words: Vocabulary,
    pairs: Pairs,
    totals: Totals,
    used: Ints,
    tokens: Tokens,
    spellings: Spellings,
    labels: Int32s,
    weights: Floats,
    first: int,
) -> int:
    """Counts the rows from `first` on, and returns the first that it has no room for."""
    for row in range(first, labels.size):
        label, weight, field = np.int64(labels[row]), weights[row], NOWHERE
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
            column, token = np.int64(tokens.columns[cell]), tokens.hashes[cell]
            if column == NOWHERE:
                continue
            pair = np.int64(pairs.slots[find_slot(pairs.slots, pairs.hashes, _pair_hash(token, label))])
            if pair == EMPTY or pairs.counts[U64(pair)] == 0:
                start = spellings.starts[cell] if spellings.starts.size else NO_SPELLING
                spelling = spellings.text[:0] if start == NO_SPELLING else spellings.text[start:]
                pair = _open_pair(words, pairs, totals, used, token, column, label, spelling)
            pairs.counts[U64(pair)] += weight
            totals.tokens[U64(column), U64(label)] += weight
            if column // CHANNELS != field:
                field = column // CHANNELS
                totals.samples[U64(field), U64(label)] += weight
    return labels.size


@inlined
def less(count: float, taken: float) -> float:
    return count - taken if count - taken > RESIDUE * min(count, 1e3 * taken) else 0.0


@kernel
def _remove_rows(
    words: Vocabulary, pairs: Pairs, totals: Totals, tokens: Tokens, labels: Int32s, weights: Floats
) -> None:
    for row in range(labels.size):
        label, field = np.int64(labels[row]), NOWHERE
        for cell in range(tokens.starts[row], tokens.starts[row + 1] if label != NOWHERE else 0):
            column = tokens.columns[cell]
            if column == NOWHERE:
                continue
            if column // CHANNELS != field:
                field = column // CHANNELS
                totals.samples[field, label] = less(totals.samples[field, label], weights[row])
            pair = pairs.slots[find_slot(pairs.slots, pairs.hashes, _pair_hash(tokens.hashes[cell], label))]
            if pair == EMPTY or pairs.counts[pair] == 0:
                continue
            taken = min(pairs.counts[pair], weights[row])
            pairs.counts[pair] = less(pairs.counts[pair], taken)
            totals.tokens[column, label] = less(totals.tokens[column, label], taken)
            if pairs.counts[pair] == 0 and not has_count(words, pairs, np.int64(pairs.tokens[pair])):
                totals.distinct[column] -= 1


@kernel
def _add_entries(words: Vocabulary, pairs: Pairs, totals: Totals, used: Ints, entries: Entries) -> None:
    for entry in range(entries.counts.size):
        token, label, count = entries.tokens[entry], np.int64(entries.labels[entry]), entries.counts[entry]
        column = np.int64(entries.columns[token])
        if column != NOWHERE and count > 0:
            spelling = entries.text[entries.spelling_ends[token - 1] if token else 0 : entries.spelling_ends[token]]
            pair = _open_pair(words, pairs, totals, used, entries.hashes[token], column, label, spelling)
            pairs.counts[pair] += count
            totals.tokens[column, label] += count


@kernel
def _copy_tokens(
    words: Vocabulary,
    pairs: Pairs,
    totals: Totals,
    used: Ints,
    source_words: Vocabulary,
    source_pairs: Pairs,
    wanted: Hashes,
    first: int,
) -> int:
    """Copies the counts of the wanted tokens from `first` on. Returns the first that has no room."""
    for at in range(first, wanted.size):
        if used[TOKENS] == words.hashes.size or used[PAIRS] + totals.tokens.shape[1] > pairs.hashes.size:
            return at
        token = source_words.slots[find_slot(source_words.slots, source_words.hashes, wanted[at])]
        source = EMPTY if token == EMPTY else source_words.first_pairs[token]
        while source != EMPTY:
            if source_pairs.counts[source] > 0:
                column, label = np.int64(source_words.columns[token]), np.int64(source_pairs.labels[source])
                pair = _open_pair(words, pairs, totals, used, wanted[at], column, label, words.text[:0])
                pairs.counts[pair] = source_pairs.counts[source]
            source = source_pairs.next_pairs[source]
    return wanted.size
