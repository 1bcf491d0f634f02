"""How often each token occurred in each class."""

from copy import deepcopy
from typing import Self

import numpy as np

from streamnb.arrays.growing import grown, padded
from streamnb.arrays.hashing import EMPTY, HashIndex, empty_slots, slots_for
from streamnb.arrays.jit import Flags, Int32s, Ints
from streamnb.model.rows import NOWHERE, Rows, State, columns_of, numbers_after, translate
from streamnb.model.saved import Saved
from streamnb.model.statistics.token_table import (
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
    compact,
    copy_tokens,
    remove_rows,
)
from streamnb.samples.channels import CHANNEL_COUNT
from streamnb.samples.evidence import Spellings

NO_SPELLINGS = Spellings(np.empty(0, np.int32), np.empty(0, np.uint8))


class Counts:
    def __init__(self) -> None:
        self.totals = Totals(np.zeros((0, 0)), np.zeros((0, 0)), np.zeros(0, np.int64))
        hashes = np.empty(0, np.uint64)
        numbers = np.empty(0, np.int32)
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

    @property
    def token_count(self) -> int:
        """How many distinct tokens have a count."""
        return int(self.totals.distinct.sum())

    def resize(self, classes: int, fields: int) -> None:
        self.totals = Totals(
            padded(self.totals.tokens, (fields * CHANNEL_COUNT, classes)),
            padded(self.totals.samples, (fields, classes)),
            padded(self.totals.distinct, (fields * CHANNEL_COUNT,)),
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
        self.entries().counts[:] *= factor
        self.keep_tokens()

    def entries(self) -> Entries:
        """Views, which hold until the counts next change."""
        tokens, pairs, text = self.used
        words = self.vocabulary
        found = self.pairs
        known = words.hashes[:tokens], words.columns[:tokens], words.spelling_ends[:tokens], words.text[:text]
        return Entries(*known, found.tokens[:pairs], found.labels[:pairs], found.counts[:pairs])

    def absorb(self, entries: Entries) -> None:
        """Adds the entries whose column is not NOWHERE and whose count is not 0."""
        tokens = int(np.count_nonzero(entries.columns != NOWHERE))
        self._reserve(tokens, entries.counts.size, entries.text.size)
        add_entries(*self._table, entries)

    def merge(self, other: "Counts", fields: Int32s, classes: Int32s, factor: float) -> None:
        entries = other.entries()
        kept = fields != NOWHERE
        columns = translate(entries.columns, columns_of(fields))
        labels = translate(entries.labels, classes)
        self.absorb(entries._replace(columns=columns, labels=labels, counts=factor * entries.counts))
        self.totals.samples[np.ix_(fields[kept], classes)] += factor * other.totals.samples[kept]

    def keep_tokens(self, kept: Flags | None = None) -> None:
        """Drops the other tokens, and those that have no count. It works in place, since the table may be large."""
        self.vocabulary.slots[:-1] = self.pairs.slots[:-1] = EMPTY
        self.totals.tokens.fill(0)
        self.totals.distinct.fill(0)
        compact(*self._table, np.ones(self.used[TOKENS], np.bool_) if kept is None else kept)
        self.has_removed = False

    def keep_fields(self, kept: Ints) -> None:
        columns = self.entries().columns
        samples = self.totals.samples
        columns[:] = translate(columns, columns_of(numbers_after(kept, len(samples))))
        shape = kept.size * CHANNEL_COUNT, samples.shape[1]
        self.totals = Totals(np.zeros(shape), samples[kept], np.zeros(shape[0], np.int64))
        self.keep_tokens(columns != NOWHERE)

    def restricted_to(self, rows: Rows) -> Self:
        """A copy that scores `rows` as this does, at a cost in proportion to them."""
        starts, _, hashes = rows.tokens
        wanted = hashes[starts[0] : starts[-1]]
        wanted = wanted[HashIndex().number(wanted)[1]]
        copy = type(self)()
        copy.resize(*self.totals.samples.shape[::-1])
        done = 0
        while (done := copy_tokens(*copy._table, self.vocabulary, self.pairs, wanted, done)) < wanted.size:
            copy._reserve(wanted.size - done, wanted.size - done + self.totals.tokens.shape[1], 0)
        copy.totals = deepcopy(self.totals)
        return copy

    def drop_withdrawn(self) -> None:
        """Drops the tokens whose samples were all withdrawn, and so their spellings. No total changes."""
        if not self.entries().counts.all():
            totals = self.totals.tokens.copy()
            self.keep_tokens()
            self.totals.tokens[:] = totals

    def state(self) -> State:
        return {"entries": self.entries()._asdict(), "tokens": self.totals.tokens, "samples": self.totals.samples}

    def load(self, saved: Saved, shape: tuple[int, int]) -> None:
        classes, fields = shape
        self.resize(classes, fields)
        self._take_over(_checked_entries(saved.part("entries"), classes, fields))
        self.totals.tokens[:] = saved.amounts("tokens", fields * CHANNEL_COUNT, classes)
        self.totals.samples[:] = saved.amounts("samples", fields, classes)

    def _take_over(self, entries: Entries) -> None:
        tokens = entries.hashes.size
        pairs = entries.counts.size
        self.used[:] = tokens, pairs, entries.text.size
        self.vocabulary = Vocabulary(
            empty_slots(tokens),
            entries.hashes,
            entries.columns,
            np.empty(tokens, np.int32),
            entries.spelling_ends,
            entries.text,
        )
        self.pairs = Pairs(
            empty_slots(pairs),
            np.empty(pairs, np.uint64),
            entries.counts,
            entries.labels,
            entries.tokens,
            np.empty(pairs, np.int32),
        )
        self.keep_tokens()

    @property
    def _table(self) -> tuple[Vocabulary, Pairs, Totals, Ints]:
        return self.vocabulary, self.pairs, self.totals, self.used

    def _reserve(self, tokens: int, pairs: int, text: int) -> None:
        if self.used[TOKENS] + tokens > self.vocabulary.hashes.size:
            self._grow("vocabulary", int(self.used[TOKENS]), tokens)
        if self.used[PAIRS] + pairs > self.pairs.hashes.size:
            self._grow("pairs", int(self.used[PAIRS]), pairs)
        self.vocabulary = self.vocabulary._replace(text=grown(self.vocabulary.text, self.used[TEXT] + text))

    def _grow(self, name: str, used: int, more: int) -> None:
        """Moves one array at a time, so that there is never a second copy of the table."""
        room = max(used + more, used * 3 // 2)
        for column in getattr(self, name)._fields:
            if column not in ("slots", "text"):
                table = getattr(self, name)
                setattr(self, name, table._replace(**{column: grown(getattr(table, column)[:used], room)[:room]}))
        table = getattr(self, name)
        setattr(self, name, table._replace(slots=slots_for(table.hashes[:used], room)))


def _checked_entries(saved: Saved, classes: int, fields: int) -> Entries:
    hashes = saved.array("hashes", np.uint64, None)
    text = saved.array("text", np.uint8, None)
    counts = saved.amounts("counts", None)
    return Entries(
        hashes,
        saved.indexes("columns", np.int32, hashes.size, below=fields * CHANNEL_COUNT),
        saved.offsets("spelling_ends", hashes.size, up_to=text.size),
        text,
        saved.indexes("tokens", np.int32, counts.size, below=hashes.size),
        saved.indexes("labels", np.int32, counts.size, below=classes),
        counts,
    )
