"""How like the labeled samples a request is.

Its *strangeness* adds up its rarest text or category, how far its numbers and its furthest vector lie from the classes,
and for a text the doubt in its answer. An ordinary sign adds next to nothing, so it cannot hide another.
"""

import math
from typing import NamedTuple

import numpy as np

from streamnb.arrays.hashing import U64
from streamnb.arrays.jit import Floats, Int32s, inlined, kernel, vector_kernel
from streamnb.arrays.logarithm import fast_log
from streamnb.model.numbering import NOWHERE
from streamnb.model.rows import Rows
from streamnb.model.scoring.norms import (
    CENTER,
    DOUBT,
    FAR_NUMBERS,
    FAR_VECTOR,
    FIELD_SIGNS,
    RARE_VALUE,
    RARE_WORDS,
    ROW_SIGNS,
    UNIT,
    Norms,
)
from streamnb.model.views.densities import SHRUNK, Densities
from streamnb.model.views.estimates import Estimates, KnownTokens, Scores
from streamnb.model.views.known_tokens import UNKNOWN_COUNT
from streamnb.model.views.number_blocks import densities
from streamnb.model.views.view import LONG_TEXT
from streamnb.samples.channels import VALUE, WORD, by_field, channel_of, field_of
from streamnb.samples.evidence import Numbers, Tokens

_BELOW_CENTER = 0.01
"""What a sign counts for there, or when another is larger. It only orders the ordinary requests."""

_PROSE_WORDS = 300
"""A field with fewer distinct words holds set phrases."""

_FURTHEST = 1e30


class Signs(NamedTuple):
    """The signs that some rows show. Those of their fields are a list."""

    rows: Int32s  # [signs]
    places: Int32s  # [signs] in `Norms.of_fields`, once its first two axes are one
    values: Floats  # [signs]
    of_rows: Floats  # [rows, ROW_SIGNS] or NaN


def signs_of(rows: Rows, scores: Scores, probabilities: Floats, estimates: Estimates) -> Signs:
    """`scores` and `probabilities` [rows, classes] are of those rows."""
    assert scores.known is not None
    room = rows.tokens.starts[-1] - rows.tokens.starts[0]
    signs = Signs(
        np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room), np.empty((rows.size, len(ROW_SIGNS)))
    )
    likeliest = np.empty(rows.size, np.int32)
    _note_doubt(probabilities, likeliest, signs.of_rows)
    count = 0
    if estimates.derive(_knows_strings):
        count = _note_tokens(rows.tokens, scores.known, estimates.derive(_unknown_rarity), signs)
    if rows.has_numbers:
        model = estimates.derive(densities, SHRUNK)
        _note_numbers(rows.numbers, likeliest, model, np.empty(model.fields.size), signs.of_rows)
    lists = [(signs.rows[:count], signs.places[:count], signs.values[:count])]
    for space, (own, distances) in scores.vector_distances.items():
        lists.append(
            (own.astype(np.int32), np.full(own.size, len(FIELD_SIGNS) * space.field + FAR_VECTOR, np.int32), distances)
        )
    owners, places, values = map(np.concatenate, zip(*lists, strict=True)) if len(lists) > 1 else lists[0]
    return Signs(owners, places, values, signs.of_rows)


def _knows_strings(estimates: Estimates) -> bool:
    return bool(by_field(estimates.statistics.counts.totals.distinct)[:, [WORD, VALUE]].any())


def _unknown_rarity(estimates: Estimates) -> Floats:
    """[columns] the log of how much commoner the average token is than an unknown one. For ids that stays the same."""
    statistics = estimates.statistics
    amounts = statistics.decay * statistics.counts.totals.tokens.sum(axis=1)
    rarity: Floats = np.log1p(amounts / np.maximum(statistics.counts.totals.distinct, 1) / UNKNOWN_COUNT)
    return rarity


def completed(estimates: Estimates, norms: Norms) -> Norms:
    """The norms, with a guess for each that is lacking. Most words of a long text are far commoner than average."""
    totals = estimates.statistics.counts.totals
    words = by_field(totals.tokens.sum(axis=1))[:, WORD]
    distinct = np.maximum(by_field(totals.distinct)[:, WORD], 1)
    repeated = 1 - np.minimum(distinct / np.maximum(estimates.statistics.decay * words, 1), 1)
    is_long = (words >= LONG_TEXT * totals.samples.sum(axis=1)) & (distinct >= _PROSE_WORDS)
    guesses = np.empty(norms.of_fields.shape)
    guesses[:] = ((1.8, 2), (0.5, 2.5), (0, 0.3))
    guesses[is_long, RARE_WORDS, CENTER] = (1.8 - (1.6 + 0.36 * np.log(distinct)) * repeated)[is_long]
    guesses[is_long, RARE_WORDS, UNIT] = 1.7
    of_rows = np.where(norms.of_rows[:, UNIT:] > 0, norms.of_rows, ((0.6, 0.6), (0, math.inf)))
    return norms._replace(
        of_fields=np.where(norms.of_fields[:, :, UNIT:] > 0, norms.of_fields, guesses), of_rows=of_rows
    )


def strangeness_of(signs: Signs, norms: Norms) -> Floats:
    """[rows] by norms that are `completed`."""
    strangeness = np.empty(len(signs.of_rows))
    _add_up(signs, norms.of_fields.reshape(-1, 2), norms.of_rows, np.empty((strangeness.size, 2)), strangeness)
    return strangeness


def familiarity_of(signs: Signs, norms: Norms) -> Floats:
    """[rows] the share of the labeled samples that were at least as strange."""
    return np.interp(strangeness_of(signs, norms), norms.strangeness, norms.shares)


@kernel
def _note_doubt(probabilities: Floats, likeliest: Int32s, of_rows: Floats) -> None:
    """Fills `likeliest` [rows], and starts each row's signs with its DOUBT."""
    for row in range(likeliest.size):
        best = 0
        for label in range(probabilities.shape[1]):
            best = label if probabilities[row, label] > probabilities[row, best] else best
        likeliest[row] = best
        of_rows[row, DOUBT] = -fast_log(max(probabilities[row, best], 1e-6))
        of_rows[row, FAR_NUMBERS] = np.nan


@kernel
def _note_tokens(tokens: Tokens, known: KnownTokens, unknown_rarity: Floats, signs: Signs) -> int:
    """Lists the mean rarity of each text and category, and returns their number. `unknown_rarity` is [columns]."""
    count = U64(0)
    for row in range(tokens.starts.size - 1):
        at = U64(known.starts[row])
        last = U64(known.starts[row + 1])
        cell = U64(tokens.starts[row])
        stop = U64(tokens.starts[row + 1])
        while cell < stop:
            column = tokens.columns[cell]
            first = cell
            while cell < stop and tokens.columns[cell] == column:
                cell += U64(1)
            commonness = np.float32(0)
            while at < last and U64(known.cells[at]) < cell:
                commonness += known.commonness[at]
                at += U64(1)
            if column != NOWHERE and channel_of(column) in (WORD, VALUE):
                signs.rows[count] = row
                signs.places[count] = len(FIELD_SIGNS) * field_of(column) + (
                    RARE_WORDS if channel_of(column) == WORD else RARE_VALUE
                )
                signs.values[count] = unknown_rarity[np.uint32(column)] - commonness / np.float32(cell - first)
                count += U64(1)
    return int(count)


@vector_kernel
def _note_numbers(numbers: Numbers, likeliest: Int32s, model: Densities, gaps: Floats, of_rows: Floats) -> None:
    """Notes the log of the mean square distance of each row's numbers from its likeliest class, by Mahalanobis.

    `gaps` [dims] is scratch. A missing number is taken to be just what the numbers before it suggest.
    """
    for row in range(likeliest.size):
        label = likeliest[row]
        gaps[:] = np.nan
        count = 0
        for cell in range(U64(numbers.starts[row]), U64(numbers.starts[row + 1])):
            dim = NOWHERE if numbers.fields[cell] == NOWHERE else model.dims[np.uint32(numbers.fields[cell])]
            if dim != NOWHERE:
                gap = (numbers.values[cell] - model.centers[dim]) / model.spreads[dim] - model.means[label, dim]
                gaps[dim] = min(max(gap, -_FURTHEST), _FURTHEST)
                count += 1
        if count:
            of_rows[row, FAR_NUMBERS] = fast_log(1 + _squared_distance(model, label, gaps) / count)


@inlined
def _squared_distance(model: Densities, label: int, gaps: Floats) -> float:
    """Turns `gaps` [dims] into independent ones of the variance 1, and returns the sum of their squares."""
    total = 0.0
    for dim in range(U64(gaps.size)):
        gap = gaps[dim]
        deviation = model.deviations[label, dim]
        if model.factors.size:
            factors = model.factors[min(label, model.factors.shape[0] - 1), dim]
            deviation = factors[dim]
            for earlier in range(dim):
                gap -= factors[earlier] * gaps[earlier]
        gaps[dim] = 0.0 if np.isnan(gap) else gap * (1 / deviation)
        total += gaps[dim] ** 2
    return total


@kernel
def _add_up(signs: Signs, of_fields: Floats, of_rows: Floats, worst: Floats, strangeness: Floats) -> None:
    """Fills `strangeness` [rows]. `worst` [rows, 2] is scratch, for the worst of the tokens and of the vectors."""
    worst[:] = 0
    strangeness[:] = 0
    for sign in range(signs.rows.size):
        own = np.uint32(signs.rows[sign])
        place = np.uint32(signs.places[sign])
        excess = (signs.values[sign] - of_fields[place, CENTER]) / of_fields[place, UNIT]
        kind = int(place % len(FIELD_SIGNS) == FAR_VECTOR)
        worst[own, kind] = max(worst[own, kind], excess)
        strangeness[own] += _BELOW_CENTER * excess
    for row in range(strangeness.size):
        strangeness[row] += worst[row, 0] + worst[row, 1]
        for sign in range(len(ROW_SIGNS)):
            excess = (signs.of_rows[row, sign] - of_rows[sign, CENTER]) / of_rows[sign, UNIT]
            if not np.isnan(excess):
                strangeness[row] += max(excess, 0) + _BELOW_CENTER * excess
