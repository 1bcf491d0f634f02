"""What the linear view has fitted, and how that is merged, saved and loaded."""

from typing import NamedTuple, Self

import numpy as np

from streamnb.arrays.hashing import HashIndex
from streamnb.arrays.jit import Int32s, Ints, Singles
from streamnb.model.numbering import Kept, Renumbering, Shape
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
    """The margins of some words, or of some parts of words. The commoner ones tend to come first."""

    keys: HashIndex
    margins: Singles  # [keys, classes at the fit]

    @classmethod
    def empty(cls) -> Self:
        return cls(HashIndex(np.empty(0, np.uint64)), np.empty((0, 0), np.float32))

    @property
    def nbytes(self) -> int:
        return _INDEX_BYTES * self.keys.size + self.margins.nbytes

    def only(self, classes: Ints) -> Self:
        return self._replace(margins=self.margins.take(classes[classes < self.margins.shape[1]], axis=1))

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
    when it stands in for a margin. `room` is the bytes that the fit was allowed, or 0 if that is not known.
    """

    def __init__(self, words: MarginTable, parts: MarginTable, spreads: Singles, per_vote: float, room: int) -> None:
        self.words = words
        self.parts = parts
        self.spreads = spreads
        self.per_vote = per_vote
        self.room = room

    @classmethod
    def empty(cls) -> Self:
        return cls(MarginTable.empty(), MarginTable.empty(), np.empty((0, 0), np.float32), 0.0, 0)

    @property
    def nbytes(self) -> int:
        return self.words.nbytes + self.parts.nbytes + self.spreads.nbytes

    def reindexed(self, kept: Kept) -> Self:
        classes = kept.classes[kept.classes < self.spreads.shape[1]]
        if classes.size == self.spreads.shape[1]:
            return self
        spreads = self.spreads.take(classes, axis=1)
        return type(self)(self.words.only(classes), self.parts.only(classes), spreads, self.per_vote, self.room)

    def merged(self, other: Self, renumbering: Renumbering, shape: Shape, share: float) -> Self:
        words = _Union(self.words.keys, other.words.keys, renumbering.classes, shape.classes, share)
        parts = _Union(self.parts.keys, other.parts.keys, renumbering.classes, shape.classes, share)
        room = max(self.room, other.room)
        needed = words.keys.size * word_bytes(shape.classes) + parts.keys.size * part_bytes(shape.classes)
        if 0 < room < needed:
            words.keep_first(room / needed)
            parts.keep_first(room / needed)
        return type(self)(
            MarginTable(words.keys, words.average(self.words.margins, other.words.margins)),
            MarginTable(parts.keys, parts.average(self.parts.margins, other.parts.margins)),
            _normalised(words.average(self.spreads, other.spreads)),
            self.per_vote + share * (other.per_vote - self.per_vote),
            room,
        )

    def state(self) -> State:
        rest = {"parts": self.parts.state(), "spreads": self.spreads, "per_vote": self.per_vote, "room": self.room}
        return self.words.state() | rest

    def loaded(self, saved: Saved, shape: Shape) -> Self:
        """Earlier releases saved no parts and no room."""
        words = MarginTable.load(saved, shape)
        parts = MarginTable.load(saved.part("parts"), shape) if saved.has("parts") else MarginTable.empty()
        spreads = saved.floats("spreads", *words.margins.shape, low=0, high=2, kind=np.float32)
        room = saved.count("room") if saved.has("room") else 0
        return type(self)(words, parts, spreads, saved.number("per_vote", 0, MAX_MARGIN), room)


class _Union:
    """The keys of two models, taken from each in turn. The other has `share` of the samples."""

    def __init__(self, mine: HashIndex, theirs: HashIndex, their_classes: Int32s, classes: int, share: float) -> None:
        places = np.append(np.linspace(0, 1, mine.size), np.linspace(0, 1, theirs.size))
        self.keys = HashIndex()
        self.keys.number(np.append(mine.hashes, theirs.hashes)[places.argsort(kind="stable")])
        self._mine = mine
        self._theirs = theirs
        self._their_classes = their_classes
        self._classes = classes
        self._share = share

    def keep_first(self, share: float) -> None:
        self.keys = HashIndex(self.keys.hashes[: int(share * self.keys.size)].copy())

    def average(self, mine: Singles, theirs: Singles) -> Singles:
        """Of two tables [keys, classes], each in its own model's numbering."""
        # A spare last row takes the keys that were not kept.
        table = np.zeros((self.keys.size + 1, self._classes), np.float32)
        table[self.keys.find(self._mine.hashes), : mine.shape[1]] = (1 - self._share) * mine
        their_cells = np.ix_(self.keys.find(self._theirs.hashes), self._their_classes[: theirs.shape[1]])
        table[their_cells] += self._share * theirs
        return table[:-1]


def _normalised(table: Singles) -> Singles:
    totals = table.sum(axis=1, keepdims=True)
    return (table / np.where(totals > 0, totals, 1)).astype(np.float32)
