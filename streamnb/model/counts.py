"""How often each token occurred in each class."""

from copy import deepcopy
from typing import Any, Self

import numpy as np

from streamnb.jit import Flags, Int32s, Ints
from streamnb.model.rows import NOWHERE, Rows, State, columns_of, translate
from streamnb.model.table import (
    MAX_SPELLING,
    PAIR_BYTES,
    PAIRS,
    TEXT,
    TOKEN_BYTES,
    TOKENS,
    Entries,
    Pairs,
    Totals,
    Vocabulary,
    add_entries,
    add_rows,
    copy_tokens,
    remove_rows,
)
from streamnb.samples.arrays import grown, padded
from streamnb.samples.cells import CHANNELS, Spellings
from streamnb.samples.hashing import HashIndex, slots_for

NO_SPELLINGS = Spellings(np.empty(0, np.int32), np.empty(0, np.uint8))


class Counts:
    def __init__(self) -> None:
        self.totals = Totals(np.zeros((0, 0)), np.zeros((0, 0)), np.zeros(0, np.int64))
        self._clear()

    def _clear(self) -> None:
        hashes, numbers = np.empty(0, np.uint64), np.empty(0, np.int32)
        self.used = np.zeros(3, np.int64)
        self.has_removed = False
        """If so, a token in the vocabulary may have no count left."""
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
        while (row := add_rows(*self._table, rows.tokens, spellings, rows.labels, rows.weights, row)) < rows.size:
            cells = int(rows.tokens.starts[row + 1] - rows.tokens.starts[row])
            self._reserve(cells, cells, cells * MAX_SPELLING)

    def remove(self, rows: Rows) -> None:
        """Takes no more than there is: a token may have been evicted since it was added."""
        self.has_removed = True
        remove_rows(self.vocabulary, self.pairs, self.totals, rows.tokens, rows.labels, rows.weights)

    def multiply(self, factor: float) -> None:
        self.totals.samples[:] *= factor
        self.replace(self.entries()._replace(counts=factor * self.entries().counts))

    def entries(self) -> Entries:
        """Views, of which only the counts change later."""
        (tokens, pairs, text), words, found = self.used, self.vocabulary, self.pairs
        known = words.hashes[:tokens], words.columns[:tokens], words.spelling_ends[:tokens], words.text[:text]
        return Entries(*known, found.tokens[:pairs], found.labels[:pairs], found.counts[:pairs])

    def absorb(self, entries: Entries) -> None:
        """Adds the entries whose column is not NOWHERE and whose count is not 0."""
        tokens = int(np.count_nonzero(entries.columns != NOWHERE))
        self._reserve(tokens, entries.counts.size, entries.text.size)
        add_entries(*self._table, entries)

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
        while (done := copy_tokens(*copy._table, self.vocabulary, self.pairs, wanted.hashes, done)) < wanted.size:
            copy._reserve(wanted.size - done, wanted.size - done + self.totals.tokens.shape[1], 0)
        copy.totals = deepcopy(self.totals)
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
            words = Vocabulary._make([*_regrown(words[1:-1], self.used[TOKENS], tokens), words.text])
        if self.used[PAIRS] + pairs > found.hashes.size:
            self.pairs = Pairs(*_regrown(found[1:], self.used[PAIRS], pairs))
        self.vocabulary = words._replace(text=grown(words.text, self.used[TEXT] + text))


def _regrown(arrays: tuple[Any, ...], used: int, more: int) -> list[Any]:
    """A hash table of the first array, then each of the arrays, all with room for `more`."""
    room = 1 << int(used + more - 1).bit_length()
    return [slots_for(arrays[0][:used], room), *(grown(array[:used], room)[:room] for array in arrays)]
