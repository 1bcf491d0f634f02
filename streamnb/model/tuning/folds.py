"""Deals the pool's rows into folds, weighs them for a fit, and holds each fold out of the statistics in turn."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamnb.arrays.hashing import GOLDEN, U64
from streamnb.arrays.jit import Flags, Floats, Hashes, Int32s, Ints
from streamnb.arrays.ragged import for_each_cell
from streamnb.model.learning.pool import Draw, places_in_class
from streamnb.model.numbering import NOWHERE
from streamnb.model.rows import Rows, with_hidden
from streamnb.model.statistics import Statistics
from streamnb.model.statistics.units import TINY, units_of
from streamnb.model.views.estimates import Estimates
from streamnb.model.views.profiles import ProfileCache

FOLDS = 5
HEAVIEST = 10
SCRATCH_CACHE_BYTES = 2**23


class Fold(NamedTuple):
    """Some of the pool's rows, and statistics that have not learned them."""

    number: int
    is_held: Flags  # [rows of the pool]
    estimates: Estimates


class Folds:
    """The pool, dealt."""

    def __init__(self, statistics: Statistics, draw: Draw) -> None:
        self._statistics = statistics
        self._draw = draw
        self._units = units_of(statistics.moments)
        self._cache = ProfileCache(SCRATCH_CACHE_BYTES)
        self._class_weights = statistics.classes.weights.copy()
        turns, self._ranks = _turns_and_ranks(draw)
        self._numbers = _deal(draw, turns, self._class_weights)

    def shuffled(self) -> Ints:
        """An order that looks random, and depends on nothing but what the rows hold."""
        return self._ranks.argsort(kind="stable")

    def first(self, rows: int) -> Flags:
        """Which rows are in as few folds as hold so many."""
        is_dealt = self._numbers != NOWHERE
        last = np.searchsorted(np.bincount(self._numbers[is_dealt]).cumsum(), rows)
        is_chosen: Flags = is_dealt & (self._numbers <= last)
        return is_chosen

    def each(self, is_wanted: Flags) -> Iterator[Fold]:
        """The folds that have any of these rows. The statistics lack each one until the next is asked for."""
        for number in np.unique(self._numbers[is_wanted]).tolist():
            is_held = self._numbers == number
            with self._statistics.without(self._draw.rows.take(is_held.nonzero()[0])):
                yield Fold(number, is_held, Estimates(self._statistics, self._cache, self._units))

    def importance(self, limit: int, among: Flags | None = None) -> Floats:
        """Each row's weight in a loss over at most `limit` rows, taken evenly from the classes.

        The weights restore the classes' true shares, and their mean over the rows in use is 1.
        """
        labels = self._draw.rows.labels
        is_used = self._numbers != NOWHERE if among is None else among
        weights = np.where(is_used, _tempered(self._draw.stand_for, self._draw.rows.weights), 0)
        if np.unique(labels[weights > 0]).size < 2:
            return np.zeros(labels.size)
        places = places_in_class(np.where(is_used, labels, NOWHERE), self._ranks)
        weights[np.lexsort((self._ranks, places, ~is_used))[limit:]] = 0
        weights = weights / np.maximum(np.bincount(labels, weights)[labels], TINY) * self._class_weights[labels]
        scaled: Floats = weights / max(weights.sum(), TINY) * np.count_nonzero(weights)
        return scaled


def _tempered(stand_for: Floats, weights: Floats) -> Floats:
    """A few rows that are copied over and over count as no more than the next heaviest, or they would steer the fit."""
    if weights.size < 20 * HEAVIEST:
        return stand_for
    tempered: Floats = stand_for * np.minimum(np.partition(weights, -HEAVIEST)[-HEAVIEST] / weights, 1)
    return tempered


def _turns_and_ranks(draw: Draw) -> tuple[Ints, Floats]:
    """How many equal rows of its class come before each row; and a place from 0 to 1 that looks random.

    Equal rows are spread evenly over those places, so the rows below any place have them in their true share.
    """
    contents = np.unique(draw.contents, return_inverse=True)[1]
    _, equals, counts = np.unique((contents << 32) + draw.rows.labels, return_inverse=True, return_counts=True)
    turns = places_in_class(equals, draw.rows.weights)
    return turns, (turns + draw.contents * GOLDEN / 2.0**64) / counts[equals]


def _deal(draw: Draw, turns: Ints, class_weights: Floats) -> Ints:
    """Each row's fold, or NOWHERE for a row whose class would be left empty without that fold.

    A fold follows from the row's content, so copies with different labels go together and do not argue
    against each other. Rows of one class that are equal by chance are dealt in turn.
    """
    labels = draw.rows.labels
    folds = ((draw.contents >> U64(32)).astype(np.int64) + turns) % FOLDS
    held = np.zeros((FOLDS, class_weights.size))
    np.add.at(held, (folds, labels), draw.rows.weights)
    return np.where(held[folds, labels] < (1 - 1e-6) * class_weights[labels], folds, NOWHERE)


def with_fields_hidden(draw: Draw, field_hashes: Hashes) -> Rows:
    """The pool's rows, each without a tenth to four fifths of its fields, as its hash and theirs decide."""

    def is_hidden(starts: Ints, fields: Int32s) -> Flags:
        seeds = for_each_cell(draw.contents, starts)
        dice = (seeds ^ field_hashes[fields]) * GOLDEN
        dice = (dice ^ dice >> U64(32)) * GOLDEN
        hidden: Flags = dice / 2.0**64 < 0.1 + 0.7 * (seeds / 2.0**64)
        return hidden

    return with_hidden(draw.rows, is_hidden)
