"""What one token says of each class.

A token's likelihoods fold into one *profile*, a score for each class. Every label moves them all a
little, so a profile is derived only when a request uses it, and kept until the next label.
"""

import math
from typing import NamedTuple

import numpy as np

from streamnb.arrays.growing import padded
from streamnb.arrays.hashing import EMPTY, U64, find_slot
from streamnb.arrays.jit import Floats, Ints, inlined, kernel, wide
from streamnb.arrays.logarithm import fast_log
from streamnb.model.statistics.token_counts import Counts
from streamnb.model.statistics.token_table import TOKENS, Pairs, Totals, Vocabulary
from streamnb.model.views.linear import Margins
from streamnb.samples.channels import CHANNEL_COUNT, WORD, channel_of, field_of

BLENDED, MULTINOMIAL, BERNOULLI, COMPLEMENT = range(4)

SHARP, SOFT, OTHERS, VOTE, MARGIN = range(5)
WORD_VIEWS = 5

LANES = 4
"""Scores are padded to a multiple of this many classes, which are summed at once."""

FIRST, NEXT = range(2)


class Formula(NamedTuple):
    kind: int
    alpha: float
    scale: float
    classes: int  # that have samples
    weights: Floats  # [columns, WORD_VIEWS]; a category uses only the first
    margins: Margins
    values: Ints  # [columns] how many tokens or values there can be
    absent: Floats  # [fields, padded classes] under Bernoulli, the score of a text with no known word


class Profiles(NamedTuple):
    rows: Floats  # [room, padded classes]
    serials: Ints  # [tokens] a token's row is its serial less span[FIRST], if that is not negative
    span: Ints  # the serials of the first row and of the next free one
    counts: Floats  # [classes] scratch


class ProfileCache:
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._formula: Formula | None = None
        self._profiles = Profiles(np.empty((0, 0)), np.zeros(0, np.int64), np.ones(2, np.int64), np.empty(0))

    @property
    def nbytes(self) -> int:
        return self._profiles.rows.nbytes

    def profiles(self, counts: Counts, formula: Formula) -> Profiles:
        """The cache is emptied for each new formula. Whoever changes the counts makes a new one."""
        if formula is not self._formula:
            rows, serials, span, _ = self._profiles
            tokens = int(counts.used[TOKENS])
            classes = counts.totals.tokens.shape[1]
            shape = (
                max(1, min(counts.vocabulary.hashes.size, self._max_bytes // (8 * lanes(classes)))),
                lanes(classes),
            )
            span[FIRST] = span[NEXT]
            rows = rows if rows.shape == shape else np.empty(shape)
            serials = serials if tokens <= serials.size else np.zeros(tokens + tokens // 8, np.int64)
            self._formula = formula
            self._profiles = Profiles(rows, serials, span, np.empty(classes))
        return self._profiles


def lanes(classes: int) -> int:
    return -(-classes // LANES) * LANES


@inlined
def _blend_word(
    profile: Floats, counts: Floats, total: float, token: U64, totals: Floats, weights: Floats, formula: Formula
) -> None:
    """The five views of a word. Terms that are the same for every class are left out."""
    fitted = formula.margins
    word = wide(fitted.slots[find_slot(fitted.slots, fitted.hashes, token)])
    unmoved = 0.0
    for label in range(0 if word == EMPTY else fitted.shares.shape[1]):
        unmoved += min(counts[label] / total, fitted.shares[word, label])
    per_token = 1 / (formula.scale * _sum(totals) + formula.classes)
    vote = (weights[VOTE] + weights[MARGIN] * (1 - unmoved) * fitted.per_vote) / (total + 2)
    for label in range(counts.size):
        share = (formula.scale * totals[label] + 1) * per_token
        elsewhere = max(total - counts[label], 0.0) / max(1 - share, 1e-12)
        profile[label] = vote * (counts[label] - total * share) - weights[OTHERS] * fast_log(elsewhere + 2)
    for label in range(counts.size):
        if counts[label] > 0:
            ratio = counts[label] / ((formula.scale * totals[label] + 1) * per_token)
            profile[label] += weights[SHARP] * fast_log(1 + 10 * ratio)
            profile[label] += weights[SOFT] * fast_log(1 + ratio / formula.classes)
    for label in range(0 if word == EMPTY else fitted.margins.shape[1]):
        profile[label] += weights[MARGIN] * unmoved * fitted.margins[word, label]


@inlined
def _blend_category(profile: Floats, counts: Floats, totals: Floats, weight: float, formula: Formula) -> None:
    everything = formula.scale * _sum(totals) + formula.classes
    for label in range(counts.size):
        profile[label] = weight * fast_log(1 + counts[label] * everything / (2 * (formula.scale * totals[label] + 1)))


@inlined
def _textbook(
    profile: Floats, counts: Floats, total: float, totals: Totals, column: int, kind: int, formula: Formula
) -> None:
    alpha = formula.alpha
    everything = formula.scale * _sum(totals.tokens[column])
    for label in range(counts.size):
        count = counts[label]
        tokens = formula.scale * totals.tokens[column, label]
        if kind == BERNOULLI:
            samples = formula.scale * totals.samples[field_of(column), label]
            profile[label] = math.log((count + alpha) / (max(samples - count, 0.0) + alpha))
        else:
            if kind == COMPLEMENT:
                count = max(total - count, 0.0)
                tokens = max(everything - tokens, 0.0)
            likelihood = math.log((count + alpha) / (tokens + alpha * formula.values[column]))
            profile[label] = -likelihood if kind == COMPLEMENT else likelihood


@inlined
def _sum(values: Floats) -> float:
    total = 0.0
    for value in values:
        total += value
    return total


@kernel
def derive(words: Vocabulary, pairs: Pairs, totals: Totals, formula: Formula, cache: Profiles, token: int) -> int:
    """Writes a token's profile in the next free row and returns that."""
    counts = cache.counts
    total = 0.0
    pair = words.first_pairs[token]
    for label in range(counts.size):
        counts[label] = 0
    while pair != EMPTY:
        counts[pairs.labels[pair]] = formula.scale * pairs.counts[pair]
        total = total + formula.scale * pairs.counts[pair]
        pair = pairs.next_pairs[pair]
    row = cache.span[NEXT] - cache.span[FIRST]
    column = wide(words.columns[token])
    profile = cache.rows[row]
    is_word = channel_of(column) == WORD
    for label in range(counts.size, profile.size):
        profile[label] = 0
    if formula.kind != BLENDED:
        _textbook(profile, counts, total, totals, column, formula.kind if is_word else MULTINOMIAL, formula)
    elif is_word:
        _blend_word(
            profile, counts, total, words.hashes[token], totals.tokens[column], formula.weights[column], formula
        )
    else:
        _blend_category(profile, counts, totals.tokens[column], formula.weights[column, 0], formula)
    cache.serials[token] = cache.span[NEXT]
    cache.span[NEXT] += 1
    return int(row)


def bernoulli_absence(counts: Counts, alpha: float, scale: float) -> Floats:
    """For each field and class, the sum over the field's vocabulary of ln P(the word is absent)."""
    entries = counts.entries()
    samples = scale * counts.totals.samples
    columns = entries.columns[entries.tokens]
    words = channel_of(columns) == WORD
    place = field_of(columns[words]), entries.labels[words]
    unseen = np.log((samples + alpha) / (samples + 2 * alpha))
    absent: Floats = unseen * counts.totals.distinct[WORD::CHANNEL_COUNT, None]
    without = np.maximum(samples[place] - scale * entries.counts[words], 0)
    np.add.at(absent, place, np.log((without + alpha) / (samples[place] + alpha)))
    return padded(absent, (len(absent), lanes(absent.shape[1])))
