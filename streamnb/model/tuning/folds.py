"""Deals the pool's rows into folds, and weighs them for a fit."""

import numpy as np

from streamnb.arrays.hashing import GOLDEN, U64
from streamnb.arrays.jit import Flags, Floats, Hashes, Int32s, Ints
from streamnb.arrays.ragged import for_each_cell
from streamnb.model.learning.pool import Draw, places_in_class
from streamnb.model.numbering import NOWHERE
from streamnb.model.rows import Rows
from streamnb.samples.channels import field_of

FOLDS = 5
_TINY = np.finfo(float).tiny


def deal(draw: Draw, class_weights: Floats) -> Ints:
    """Each row's fold, or NOWHERE for a row whose class would be left empty without that fold.

    A fold follows from the row's content, so copies with different labels go together and do not argue
    against each other. Rows of one class that are equal by chance are dealt in turn.
    """
    labels = draw.rows.labels
    equals = np.unique(draw.contents, return_inverse=True)[1]
    turns = places_in_class(equals * class_weights.size + labels, draw.rows.weights)
    folds = ((draw.contents >> U64(32)).astype(np.int64) + turns) % FOLDS
    held = np.zeros((FOLDS, class_weights.size))
    np.add.at(held, (folds, labels), draw.rows.weights)
    return np.where(held[folds, labels] < (1 - 1e-6) * class_weights[labels], folds, NOWHERE)


def shuffled(draw: Draw) -> Ints:
    """An order that looks random, and depends on nothing but what the rows hold."""
    return np.lexsort((draw.stand_for, draw.rows.labels, draw.contents * GOLDEN))


def importance(draw: Draw, folds: Ints, class_weights: Floats, limit: int) -> Floats:
    """Each row's weight in a loss over at most `limit` rows, taken evenly from the classes.

    The weights restore the classes' true shares, and their mean over the rows in use is 1.
    """
    labels = draw.rows.labels
    weights = np.where(folds == NOWHERE, 0, draw.stand_for)
    if np.unique(labels[weights > 0]).size < 2:
        return np.zeros(labels.size)
    order = draw.contents * GOLDEN
    weights[np.lexsort((order, places_in_class(labels, order)))[limit:]] = 0
    weights = weights / np.maximum(np.bincount(labels, weights)[labels], _TINY) * class_weights[labels]
    scaled: Floats = weights / max(weights.sum(), _TINY) * np.count_nonzero(weights)
    return scaled


def with_fields_hidden(draw: Draw, field_hashes: Hashes) -> Rows:
    """The pool's rows, each without a tenth to four fifths of its fields, as its hash and theirs decide."""

    def is_hidden(starts: Ints, fields: Int32s) -> Flags:
        seeds = for_each_cell(draw.contents, starts)
        dice = (seeds ^ field_hashes[fields]) * GOLDEN
        dice = (dice ^ dice >> U64(32)) * GOLDEN
        hidden: Flags = dice / 2.0**64 < 0.1 + 0.7 * (seeds / 2.0**64)
        return hidden

    tokens = draw.rows.tokens
    numbers = draw.rows.numbers
    columns = tokens.columns[: tokens.starts[-1]].copy()
    columns[is_hidden(tokens.starts, field_of(columns))] = NOWHERE
    fields = numbers.fields[: numbers.starts[-1]].copy()
    fields[is_hidden(numbers.starts, fields)] = NOWHERE
    return draw.rows._replace(tokens=tokens._replace(columns=columns), numbers=numbers._replace(fields=fields))
