"""Deals the pool's rows into folds, and weighs them for a fit."""

import numpy as np

from streamnb.arrays.hashing import GOLDEN, U64
from streamnb.arrays.jit import Floats, Hashes, Int32s, Ints
from streamnb.model.learning.pool import Draw, places_in_class
from streamnb.model.rows import NOWHERE, Rows
from streamnb.samples.channels import CHANNEL_COUNT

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
    """Each row loses from a tenth to four fifths of its fields, as its hash and theirs decide."""

    def hide(starts: Ints, places: Int32s, per_field: int) -> Int32s:
        places = places[: starts[-1]]
        seeds = draw.contents.repeat(np.diff(starts))
        dice = (seeds ^ field_hashes[places // per_field]) * GOLDEN
        dice = (dice ^ dice >> U64(32)) * GOLDEN
        return np.where(dice / 2.0**64 < 0.1 + 0.7 * (seeds / 2.0**64), np.int32(NOWHERE), places)

    tokens = draw.rows.tokens
    numbers = draw.rows.numbers
    return draw.rows._replace(
        tokens=tokens._replace(columns=hide(tokens.starts, tokens.columns, CHANNEL_COUNT)),
        numbers=numbers._replace(fields=hide(numbers.starts, numbers.fields, 1)),
    )
