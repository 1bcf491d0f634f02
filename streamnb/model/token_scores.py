"""What tokens say of each class.

A token's likelihoods fold into one *profile*, a score for each class. Every label moves them all a
little, so a profile is derived only when a request uses it, and kept until the next label.
"""

import math
from typing import NamedTuple

import numpy as np

from streamnb.jit import Floats, Int32s, Ints, inlined, kernel
from streamnb.model.counts import Counts, Pairs, Totals, Vocabulary
from streamnb.model.logarithm import fast_log
from streamnb.model.margins import Margins
from streamnb.model.rows import NOWHERE
from streamnb.samples.arrays import padded
from streamnb.samples.cells import CHANNELS, WORD, Tokens
from streamnb.samples.hashing import EMPTY, U64, find_slot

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
            tokens, classes = counts.vocabulary.hashes.size, counts.totals.tokens.shape[1]
            shape = (max(1, min(tokens, self._max_bytes // (8 * lanes(classes)))), lanes(classes))
            span[FIRST] = span[NEXT]
            rows = rows if rows.shape == shape else np.empty(shape)
            serials = padded(serials, (max(tokens, serials.size),))
            self._formula, self._profiles = formula, Profiles(rows, serials, span, np.empty(classes))
        return self._profiles


def lanes(classes: int) -> int:
    return -(-classes // LANES) * LANES


@inlined
def _blend_word(
    profile: Floats, counts: Floats, total: float, token: U64, totals: Floats, weights: Floats, formula: Formula
) -> None:
    """The five views of a word. Terms that are the same for every class are left out."""
    fitted = formula.margins
    word = np.int64(fitted.slots[find_slot(fitted.slots, fitted.hashes, token)])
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
    alpha, everything = formula.alpha, formula.scale * _sum(totals.tokens[column])
    for label in range(counts.size):
        count, tokens = counts[label], formula.scale * totals.tokens[column, label]
        if kind == BERNOULLI:
            samples = formula.scale * totals.samples[column // CHANNELS, label]
            profile[label] = math.log((count + alpha) / (max(samples - count, 0.0) + alpha))
        else:
            if kind == COMPLEMENT:
                count, tokens = max(total - count, 0.0), max(everything - tokens, 0.0)
            likelihood = math.log((count + alpha) / (tokens + alpha * formula.values[column]))
            profile[label] = -likelihood if kind == COMPLEMENT else likelihood


@inlined
def _sum(values: Floats) -> float:
    total = 0.0
    for value in values:
        total += value
    return total


@kernel
def _derive(words: Vocabulary, pairs: Pairs, totals: Totals, formula: Formula, cache: Profiles, token: int) -> int:
    """Writes a token's profile in the next free row and returns that, or EMPTY if it has no count."""
    counts, total, pair = cache.counts, 0.0, words.first_pairs[token]
    for label in range(counts.size):
        counts[label] = 0
    while pair != EMPTY:
        counts[pairs.labels[pair]] = formula.scale * pairs.counts[pair]
        total, pair = total + formula.scale * pairs.counts[pair], pairs.next_pairs[pair]
    if total == 0:
        return EMPTY
    row, column = cache.span[NEXT] - cache.span[FIRST], np.int64(words.columns[token])
    profile, is_word = cache.rows[row], column % CHANNELS == WORD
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


_FULL = -2


@inlined
def _profile_row(
    words: Vocabulary, pairs: Pairs, totals: Totals, formula: Formula, cache: Profiles, token_hash: U64
) -> int:
    """The cache's row for a token, EMPTY for an unknown token, or _FULL if the cache must be emptied."""
    token = np.int64(words.slots[find_slot(words.slots, words.hashes, token_hash)])
    if token == EMPTY:
        return EMPTY
    row = cache.serials[U64(token)] - cache.span[FIRST]
    if row >= 0:
        return int(row)
    if cache.span[NEXT] - cache.span[FIRST] == cache.rows.shape[0]:
        return _FULL
    return _derive(words, pairs, totals, formula, cache, token)


@inlined
def _run_factor(formula: Formula, column: int, known: int) -> float:
    """A text's words repeat each other's evidence, so together they count as the root of their number."""
    return 1 / math.sqrt(known) if known > 1 and formula.kind == BLENDED and column % CHANNELS == WORD else 1.0


@inlined
def _add_profiles(scores: Floats, profiles: Floats, found: Int32s, count: int, factor: float) -> None:
    for lane in range(0, scores.size, LANES):
        at = U64(lane)
        a = b = c = d = 0.0
        for index in range(count):
            row = U64(found[index])
            a, b = a + profiles[row, at], b + profiles[row, at + U64(1)]
            c, d = c + profiles[row, at + U64(2)], d + profiles[row, at + U64(3)]
        scores[at] += factor * a
        scores[at + U64(1)] += factor * b
        scores[at + U64(2)] += factor * c
        scores[at + U64(3)] += factor * d


class Tally(NamedTuple):
    """What scoring a batch of rows yields."""

    scores: Floats  # [rows, views, padded classes]
    known: Int32s  # [rows] how many tokens and numbers told anything
    words: Ints  # how many words there were, and how many of them were known


@kernel
def score_tokens(
    words: Vocabulary,
    pairs: Pairs,
    totals: Totals,
    formula: Formula,
    cache: Profiles,
    tokens: Tokens,
    views: Int32s,
    out: Tally,
    found: Int32s,
    partial: Floats,
) -> None:
    """Adds each column's score to its view in `views` [columns], unless that is NOWHERE.

    `found` [tokens in the longest row] and `partial` [padded classes] are scratch.
    """
    for row in range(out.known.size):
        cell, stop = tokens.starts[row], tokens.starts[row + 1]
        while cell < stop:
            column, start = np.int64(tokens.columns[U64(cell)]), cell
            if column == NOWHERE or views[U64(column)] == NOWHERE:
                cell += 1
                continue
            count = spilled = 0
            while cell < stop and tokens.columns[U64(cell)] == column:
                profile = _profile_row(words, pairs, totals, formula, cache, tokens.hashes[U64(cell)])
                if profile == _FULL:
                    _add_profiles(partial, cache.rows, found, count, 1.0)
                    cache.span[FIRST], count, spilled = cache.span[NEXT], 0, spilled + count
                    continue
                found[U64(count)] = profile
                count, cell = count + (profile != EMPTY), cell + 1
            scores, known = out.scores[row, U64(views[U64(column)])], count + spilled
            factor = _run_factor(formula, column, known)
            _add_profiles(scores, cache.rows, found, count, factor)
            for label in range(partial.size if spilled else 0):
                scores[label], partial[label] = scores[label] + factor * partial[label], 0
            out.known[row] += known
            if column % CHANNELS == WORD:
                out.words[0], out.words[1] = out.words[0] + cell - start, out.words[1] + known
                for label in range(scores.size if formula.kind == BERNOULLI else 0):
                    scores[label] += formula.absent[column // CHANNELS, label]
                out.known[row] += formula.kind == BERNOULLI and formula.values[column] > 0


@kernel
def token_effects(
    words: Vocabulary,
    pairs: Pairs,
    totals: Totals,
    formula: Formula,
    cache: Profiles,
    tokens: Tokens,
    views: Int32s,
    rivals: Int32s,
    effects: Floats,
) -> None:
    """How much each token adds to the first of its row's `rivals` [rows, 2] over the second."""
    for row in range(rivals.shape[0]):
        cell, stop = tokens.starts[row], tokens.starts[row + 1]
        while cell < stop:
            column, start, known = np.int64(tokens.columns[cell]), cell, 0
            while cell < stop and tokens.columns[cell] == column:
                profile = EMPTY
                if column != NOWHERE and views[column] != NOWHERE:
                    profile = _profile_row(words, pairs, totals, formula, cache, tokens.hashes[cell])
                if profile == _FULL:
                    cache.span[FIRST] = cache.span[NEXT]
                    continue
                if profile != EMPTY:
                    effects[cell] = cache.rows[profile, rivals[row, 0]] - cache.rows[profile, rivals[row, 1]]
                    known += 1
                cell += 1
            for earlier in range(start, cell):
                effects[earlier] *= _run_factor(formula, column, known)


def bernoulli_absence(counts: Counts, alpha: float, scale: float) -> Floats:
    """For each field and class, the sum over the field's vocabulary of ln P(the word is absent)."""
    entries, samples = counts.entries(), scale * counts.totals.samples
    columns = entries.columns[entries.tokens]
    words = columns % CHANNELS == WORD
    place = columns[words] // CHANNELS, entries.labels[words]
    unseen = np.log((samples + alpha) / (samples + 2 * alpha))
    absent = counts.totals.distinct[WORD::CHANNELS, None] * unseen
    without = np.maximum(samples[place] - scale * entries.counts[words], 0)
    np.add.at(absent, place, np.log((without + alpha) / (samples[place] + alpha)))
    return padded(absent, (len(absent), lanes(absent.shape[1])))
