"""What the linear view has fitted, and how that is merged, saved and loaded."""

from typing import NamedTuple, Self

import numpy as np

from streamnb.arrays.hashing import HashIndex
from streamnb.arrays.jit import Int32s
from streamnb.arrays.vectors import Table
from streamnb.model.numbering import Renumbering, Shape
from streamnb.model.saved import Saved, State
from streamnb.model.views.view import Parameters

MAX_MARGIN = 1e12

_INDEX_BYTES = 16


def part_bytes(classes: int) -> int:
    return _INDEX_BYTES + 4 * classes


def word_bytes(classes: int) -> int:
    """A word has its spread too."""
    return _INDEX_BYTES + 8 * classes


class MarginTable(NamedTuple):
    """The margins of some words, or of some parts of words."""

    keys: HashIndex
    margins: Table  # [keys, classes at the fit]

    @classmethod
    def empty(cls) -> Self:
        return cls(HashIndex(np.empty(0, np.uint64)), np.empty((0, 0), np.float32))

    @property
    def nbytes(self) -> int:
        return _INDEX_BYTES * self.keys.size + self.margins.nbytes

    def state(self) -> State:
        return {"hashes": self.keys.hashes, "margins": self.margins}

    @classmethod
    def load(cls, saved: Saved, shape: Shape) -> Self:
        hashes = saved.array("hashes", np.uint64, None)
        margins = saved.floats("margins", hashes.size, None, low=-MAX_MARGIN, high=MAX_MARGIN, kind=np.float32)
        saved.require("margins", margins.shape[1] <= shape.classes, "it has too many classes")
        return cls(HashIndex(hashes), margins)


class Margins(Parameters):
    """The margins of the commonest words, with those of their parts summed in; and those of the parts.

    `spreads` [words, classes] has each word's shares in the classes at the fit. `per_vote` is what a vote is worth
    when it stands in for a margin.
    """

    def __init__(self, words: MarginTable, parts: MarginTable, spreads: Table, per_vote: float) -> None:
        self.words = words
        self.parts = parts
        self.spreads = spreads
        self.per_vote = per_vote

    @classmethod
    def empty(cls) -> Self:
        return cls(MarginTable.empty(), MarginTable.empty(), np.empty((0, 0), np.float32), 0.0)

    @property
    def nbytes(self) -> int:
        return self.words.nbytes + self.parts.nbytes + self.spreads.nbytes

    def merged(self, other: Self, renumbering: Renumbering, shape: Shape, share: float) -> Self:
        words = _Union(self.words.keys, other.words.keys, renumbering.classes, shape.classes, share)
        parts = _Union(self.parts.keys, other.parts.keys, renumbering.classes, shape.classes, share)
        return type(self)(
            MarginTable(words.keys, words.average(self.words.margins, other.words.margins)),
            MarginTable(parts.keys, parts.average(self.parts.margins, other.parts.margins)),
            _normalised(words.average(self.spreads, other.spreads)),
            self.per_vote + share * (other.per_vote - self.per_vote),
        )

    def state(self) -> State:
        return self.words.state() | {"parts": self.parts.state(), "spreads": self.spreads, "per_vote": self.per_vote}

    def loaded(self, saved: Saved, shape: Shape) -> Self:
        """Earlier releases saved no parts."""
        words = MarginTable.load(saved, shape)
        parts = MarginTable.load(saved.part("parts"), shape) if saved.has("parts") else MarginTable.empty()
        spreads = saved.floats("spreads", *words.margins.shape, low=0, high=2, kind=np.float32)
        return type(self)(words, parts, spreads, saved.number("per_vote", 0, MAX_MARGIN))


class _Union:
    """The keys of two models, of which the other has `share` of the samples."""

    def __init__(self, mine: HashIndex, theirs: HashIndex, their_classes: Int32s, classes: int, share: float) -> None:
        self.keys = HashIndex(mine.hashes.copy())
        self._their_rows, _ = self.keys.number(theirs.hashes)
        self._their_classes = their_classes
        self._classes = classes
        self._share = share

    def average(self, mine: Table, theirs: Table) -> Table:
        """Of two tables [keys, classes], each in its own model's numbering."""
        table = np.zeros((self.keys.size, self._classes), np.float32)
        table[: len(mine), : mine.shape[1]] = (1 - self._share) * mine
        table[np.ix_(self._their_rows, self._their_classes[: theirs.shape[1]])] += self._share * theirs
        return table


def _normalised(table: Table) -> Table:
    totals = table.sum(axis=1, keepdims=True)
    return (table / np.where(totals > 0, totals, 1)).astype(np.float32)
