"""How often each token occurred in each class."""

import math
from collections.abc import Callable
from copy import deepcopy
from typing import Self

import numpy as np

from streamnb.arrays.growing import LARGE, grown, padded, release
from streamnb.arrays.hashing import EMPTY, HashIndex, empty_slots, slots_for
from streamnb.arrays.jit import Flags, Ints
from streamnb.model.numbering import NOWHERE, Kept, Renumbering, Shape, translate
from streamnb.model.rows import Rows
from streamnb.model.saved import Saved, State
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
from streamnb.samples.channels import CHANNEL_NAMES, by_field, column_count, columns_of

_AHEAD = 2048
"""Room is made for so many of a batch's tokens at once, so that a new table does not grow row by row."""

_MOST_ROOM = 2.25
"""Room for more than this many times the entries is not about to be filled again, even after an eviction."""


class TokenCounts:
    """The statistic that sums the weight of each token in each class. It owns the arrays of `token_table`."""

    def __init__(self, max_say: float = math.inf) -> None:
        self.max_say = max_say
        """The most that one sample's tokens in one column count for together."""
        hashes = np.empty(0, np.uint64)
        numbers = np.empty(0, np.int32)
        self.vocabulary = Vocabulary(
            slots_for(hashes), hashes, numbers, numbers, np.empty(0, np.int64), np.empty(0, np.uint8)
        )
        self.pairs = Pairs(slots_for(hashes), hashes, np.empty(0), numbers, numbers, numbers)
        self.totals = Totals(np.zeros((0, 0)), np.zeros((0, 0)), np.zeros(0, np.int64))
        self.used = np.zeros(3, np.int64)
        """How many TOKENS, PAIRS and bytes of TEXT the arrays hold."""
        self.has_removed = False
        """If so, a token in the vocabulary may have no count left."""

    @property
    def nbytes(self) -> int:
        return int(TOKEN_BYTES * self.used[TOKENS] + PAIR_BYTES * self.used[PAIRS] + self.used[TEXT])

    @property
    def shape(self) -> Shape:
        fields, classes = self.totals.samples.shape
        return Shape(classes, fields)

    @property
    def token_count(self) -> int:
        """How many distinct tokens have a count."""
        return int(self.totals.distinct.sum())

    def entries(self) -> Entries:
        """The counts as lists, in the table's own arrays. They hold until the counts next change."""
        tokens = self.used[TOKENS]
        pairs = self.used[PAIRS]
        return Entries(
            hashes=self.vocabulary.hashes[:tokens],
            columns=self.vocabulary.columns[:tokens],
            spelling_ends=self.vocabulary.spelling_ends[:tokens],
            text=self.vocabulary.text[: self.used[TEXT]],
            tokens=self.pairs.tokens[:pairs],
            labels=self.pairs.labels[:pairs],
            counts=self.pairs.counts[:pairs],
        )

    def resize(self, shape: Shape) -> None:
        columns = column_count(shape.fields)
        self.totals = Totals(
            padded(self.totals.tokens, (columns, shape.classes)),
            padded(self.totals.samples, (shape.fields, shape.classes)),
            padded(self.totals.distinct, (columns,)),
        )

    def reindex(self, kept: Kept) -> None:
        entries = self.entries()
        renumbering = kept.renumbering(self.shape)
        entries.columns[:] = translate(entries.columns, columns_of(renumbering.fields))
        entries.labels[:] = translate(entries.labels, renumbering.classes)
        entries.counts[entries.labels == NOWHERE] = 0
        count = column_count(kept.fields.size)
        samples = self.totals.samples[np.ix_(kept.fields, kept.classes)]
        self.totals = Totals(np.zeros((count, kept.classes.size)), samples, np.zeros(count, np.int64))
        self.keep_tokens(entries.columns != NOWHERE)

    def add(self, rows: Rows) -> None:
        row = 0
        cells_and_labels = (rows.tokens, rows.spellings, rows.labels, rows.weights)
        while (row := add_rows(*self._table, *cells_and_labels, self.max_say, row)) < rows.size:
            cells = int(rows.tokens.starts[row + 1] - rows.tokens.starts[row])
            cells = max(cells, min(int(rows.tokens.starts[-1] - rows.tokens.starts[row]), _AHEAD))
            self._reserve(tokens=cells, pairs=cells, text=cells * MAX_SPELLING)

    def remove(self, rows: Rows) -> None:
        """Takes no more than there is: a token may have been evicted since it was added."""
        self.has_removed = True
        remove_rows(self.vocabulary, self.pairs, self.totals, rows.tokens, rows.labels, rows.weights, self.max_say)

    def scale(self, factor: float) -> None:
        self.totals.samples[:] *= factor
        self.entries().counts[:] *= factor
        self.keep_tokens()

    def merge(self, other: Self, renumbering: Renumbering) -> None:
        classes, fields, factor = renumbering
        self.max_say = max(self.max_say, other.max_say)  # So that withdrawing a sample of either leaves none of it.
        theirs = other.entries()
        entries = theirs._replace(
            columns=translate(theirs.columns, columns_of(fields)),
            labels=translate(theirs.labels, classes),
            counts=factor * theirs.counts,
        )
        tokens = int(np.count_nonzero(entries.columns != NOWHERE))
        self._reserve(tokens, pairs=entries.counts.size, text=entries.text.size)
        add_entries(*self._table, entries)
        is_kept = fields != NOWHERE
        self.totals.samples[np.ix_(fields[is_kept], classes)] += factor * other.totals.samples[is_kept]

    def keep_tokens(self, is_kept: Flags | None = None) -> None:
        """Drops the other tokens, and those that have no count. It works in place, since the table may be large."""
        self.vocabulary.slots[:-1] = EMPTY
        self.pairs.slots[:-1] = EMPTY
        self.totals.tokens.fill(0)
        self.totals.distinct.fill(0)
        compact(*self._table, np.ones(self.used[TOKENS], np.bool_) if is_kept is None else is_kept)
        self.has_removed = False
        self._release_spare()

    def drop_withdrawn(self) -> None:
        """Drops the tokens whose samples were all withdrawn, and so their spellings. No total changes."""
        if not self.entries().counts.all():
            totals = self.totals.tokens.copy()
            self.keep_tokens()
            self.totals.tokens[:] = totals

    def restricted_to(self, rows: Rows) -> Self:
        starts, _, hashes = rows.tokens
        index = HashIndex()
        index.number(hashes[starts[0] : starts[-1]])
        copy = type(self)(self.max_say)
        copy.resize(self.shape)
        done = 0
        while (done := copy_tokens(*copy._table, self.vocabulary, self.pairs, index.hashes, done)) < index.size:
            left = index.size - done
            copy._reserve(tokens=left, pairs=left + self.shape.classes, text=8 * left + MAX_SPELLING)
        copy.totals = deepcopy(self.totals)
        return copy

    def restore_point(self) -> Callable[[], None]:
        changing = [self.entries().counts, *self.totals]
        before = [array.copy() for array in changing]

        def restore() -> None:
            for array, values in zip(changing, before, strict=True):
                array[:] = values

        return restore

    def state(self) -> State:
        entries = self.entries()
        totals = by_field(self.totals.tokens)
        return {
            "tokens": {
                "hashes": entries.hashes,
                "columns": entries.columns,
                "spelling_ends": entries.spelling_ends,
                "text": entries.text,
            },
            "pairs": {"tokens": entries.tokens, "labels": entries.labels, "counts": entries.counts},
            "token_totals": {name: totals[:, channel] for channel, name in enumerate(CHANNEL_NAMES)},
            "max_say": self.max_say,
            "sample_totals": self.totals.samples,
        }

    def load(self, saved: Saved, shape: Shape) -> None:
        self.max_say = saved.number("max_say", 1, math.inf)
        self.resize(shape)
        self._take_over(_checked_entries(saved.part("tokens"), saved.part("pairs"), shape))
        for name in saved.channels:
            totals = saved.part("token_totals").amounts(name, shape.fields, shape.classes)
            by_field(self.totals.tokens)[:, CHANNEL_NAMES.index(name)] = totals
        self.totals.samples[:] = saved.amounts("sample_totals", shape.fields, shape.classes)

    def _take_over(self, entries: Entries) -> None:
        """Builds the table around the entries' own arrays."""
        tokens = entries.hashes.size
        pairs = entries.counts.size
        self.used[[TOKENS, PAIRS, TEXT]] = [tokens, pairs, entries.text.size]
        self.vocabulary = Vocabulary(
            slots=empty_slots(tokens),
            hashes=entries.hashes,
            columns=entries.columns,
            first_pairs=np.empty(tokens, np.int32),
            spelling_ends=entries.spelling_ends,
            text=entries.text,
        )
        self.pairs = Pairs(
            slots=empty_slots(pairs),
            hashes=np.empty(pairs, np.uint64),
            counts=entries.counts,
            labels=entries.labels,
            tokens=entries.tokens,
            next_pairs=np.empty(pairs, np.int32),
        )
        self.keep_tokens()

    @property
    def _table(self) -> tuple[Vocabulary, Pairs, Totals, Ints]:
        """The first arguments of the kernels that change the table."""
        return self.vocabulary, self.pairs, self.totals, self.used

    def _reserve(self, tokens: int, pairs: int, text: int) -> None:
        """Makes room for so many more."""
        if self.used[TOKENS] + tokens > self.vocabulary.hashes.size:
            self._grow("vocabulary", int(self.used[TOKENS]), tokens)
        if self.used[PAIRS] + pairs > self.pairs.hashes.size:
            self._grow("pairs", int(self.used[PAIRS]), pairs)
        self.vocabulary = self.vocabulary._replace(text=grown(self.vocabulary.text, self.used[TEXT] + text))

    def _release_spare(self) -> None:
        """Gives back unused room. Tokens, pairs and text share one budget, so none may stay at its own largest."""
        for name, used in (("vocabulary", int(self.used[TOKENS])), ("pairs", int(self.used[PAIRS]))):
            if getattr(self, name).hashes.size > _MOST_ROOM * used + LARGE:
                self._grow(name, used, 0)
            for array in _lists_of(getattr(self, name)):
                release(getattr(getattr(self, name), array)[used:])
        release(self.vocabulary.text[self.used[TEXT] :])

    def _grow(self, name: str, used: int, more: int) -> None:
        """Moves the vocabulary or the pairs to arrays with room for `more`, one array at a time."""
        room = max(used + more, used * 3 // 2)
        for array in _lists_of(getattr(self, name)):
            table = getattr(self, name)
            setattr(self, name, table._replace(**{array: grown(getattr(table, array)[:used], room)[:room]}))
        table = getattr(self, name)
        release(table.slots)
        setattr(self, name, table._replace(slots=slots_for(table.hashes[:used], room)))


def _lists_of(table: Vocabulary | Pairs) -> list[str]:
    """The names of the arrays that have one item for each token or pair."""
    return [name for name in table._fields if name not in ("slots", "text")]


def _checked_entries(tokens: Saved, pairs: Saved, shape: Shape) -> Entries:
    hashes = tokens.array("hashes", np.uint64, None)
    text = tokens.array("text", np.uint8, None)
    counts = pairs.amounts("counts", None)
    return Entries(
        hashes=hashes,
        columns=tokens.columns("columns", hashes.size, fields=shape.fields),
        spelling_ends=tokens.offsets("spelling_ends", hashes.size, up_to=text.size),
        text=text,
        tokens=pairs.indexes("tokens", np.int32, counts.size, below=hashes.size),
        labels=pairs.indexes("labels", np.int32, counts.size, below=shape.classes),
        counts=counts,
    )
