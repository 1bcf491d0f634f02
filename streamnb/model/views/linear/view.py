"""Scores words by their margins.

A word whose spread over the classes has moved since the fit gives way to its vote, and so does one that only its
parts speak for, as its counts grow. So a new word or a correction need not wait for the next fit.
"""

import numpy as np

from streamnb.arrays.hashing import EMPTY
from streamnb.arrays.jit import Flags, Floats, Int32s, Ints, Singles, inlined, kernel
from streamnb.model.views.estimates import Estimates, Scores
from streamnb.model.views.linear.margins import Margins, MarginTable
from streamnb.model.views.linear.parts import parts_of
from streamnb.model.views.linear.training import MarginTrainer
from streamnb.model.views.spelled import SpelledWords, spell_by_vocabulary
from streamnb.model.views.tokens import CountedTokens, TokenView
from streamnb.model.views.unknown_words import UnknownWords
from streamnb.model.views.view import Trainer, TrainingSet, ViewWeights
from streamnb.model.views.words import DOUBT, add_votes
from streamnb.samples.channels import WORD

LEAST_FAMILIAR_PARTS = 4
"""In a text with no known word, a word is read only if this many of its parts have margins, and two in three."""


class LinearWords(TokenView):
    """Scores a word by its margin, or else by those of its parts."""

    name = "linear words"
    channel = WORD

    @property
    def unfitted(self) -> Margins:
        return Margins.empty()

    def fit(self, pool: TrainingSet) -> Trainer | None:
        return MarginTrainer(pool) if pool.is_long_text.any() else None

    def add_profiles(self, tokens: CountedTokens, estimates: Estimates, weights: ViewWeights, profiles: Floats) -> None:
        fitted = _margins_in(weights)
        if fitted.nbytes == 0:
            return
        words = fitted.words.keys.find(tokens.hashes)
        unmet = weights.values[tokens.fields]
        if fitted.parts.keys.size:
            _add_rare_words(tokens, (words == EMPTY).nonzero()[0], estimates, fitted.parts, unmet, profiles)
        _add_margins(tokens, words, fitted.words.margins, fitted.spreads, unmet, profiles)
        add_votes(tokens, fitted.per_vote * unmet, profiles)

    def reads_spellings(self, weights: ViewWeights) -> bool:
        return _margins_in(weights).parts.keys.size > 0

    def add_unknown(self, words: UnknownWords, spelled: SpelledWords, weights: ViewWeights, scores: Scores) -> None:
        keys, margins = _margins_in(weights).parts
        starts, hashes, has_digit = parts_of(spelled)
        found = keys.find(hashes)
        _add_unknown(
            words, has_digit, starts, found, margins, weights.values, weights.slots, scores.padded, scores.has_evidence
        )


def _margins_in(weights: ViewWeights) -> Margins:
    assert isinstance(weights.parameters, Margins)
    return weights.parameters


def _add_rare_words(
    tokens: CountedTokens, rare: Ints, estimates: Estimates, table: MarginTable, weights: Floats, profiles: Floats
) -> None:
    """Adds the parts of the `rare` tokens, as far as their votes are in doubt. `weights` is [tokens]."""
    if rare.size:
        parts = parts_of(spell_by_vocabulary(estimates.statistics.counts.vocabulary, tokens.hashes[rare]))
        found = table.keys.find(parts.hashes)
        _add_doubted(rare, tokens.totals, weights, parts.starts, found, table.margins, profiles)


@kernel
def _add_margins(
    tokens: CountedTokens, words: Int32s, margins: Singles, spreads: Singles, weights: Floats, profiles: Floats
) -> None:
    """Adds each token's margin as far as its spread is as it was, and leaves the rest of its weight in `weights`.

    `words` and `weights` are [tokens]. `words` has each one's row in the tables, or EMPTY.
    """
    for token in range(words.size):
        word = words[token]
        if word == EMPTY:
            continue
        unmoved = 0.0
        for label in range(spreads.shape[1]):
            unmoved += min(tokens.counts[token, label] / tokens.totals[token], spreads[word, label])
        for label in range(margins.shape[1]):
            profiles[token, label] += weights[token] * unmoved * margins[word, label]
        weights[token] *= 1 - unmoved


@kernel
def _add_doubted(
    tokens: Ints, totals: Floats, weights: Floats, starts: Ints, parts: Int32s, margins: Singles, profiles: Floats
) -> None:
    """`starts` says where in `parts` those of each of `tokens` lie. `totals` and `weights` are [all tokens]."""
    for word, token in enumerate(tokens):
        factor = weights[token] * DOUBT / (totals[token] + DOUBT)
        _add_parts(parts[starts[word] : starts[word + 1]], margins, factor, profiles[token])


@kernel
def _add_unknown(
    words: UnknownWords,
    has_digit: Flags,
    starts: Ints,
    parts: Int32s,
    margins: Singles,
    weights: Floats,
    slots: Int32s,
    scores: Floats,
    has_evidence: Flags,
) -> None:
    """Adds each word's parts to `scores` [rows, slots, padded classes]. `weights` and `slots` are [fields]."""
    for word in range(words.rows.size):
        own = parts[starts[word] : starts[word + 1]]
        # Gibberish has a few known parts by chance, and any number has those of its shape.
        if words.has_company[word] or (_is_familiar(own) and not has_digit[word]):
            row = words.rows[word]
            field = words.fields[word]
            _add_parts(own, margins, weights[field] * words.factors[word], scores[row, slots[field]])
            has_evidence[row] = True


@inlined
def _is_familiar(parts: Int32s) -> bool:
    found = 0
    for part in parts:
        found += part != EMPTY
    return found >= LEAST_FAMILIAR_PARTS and 3 * found >= 2 * parts.size


@inlined
def _add_parts(parts: Int32s, margins: Singles, factor: float, scores: Floats) -> None:
    """`parts` has each one's row in `margins`, or EMPTY."""
    for part in parts:
        if part != EMPTY:
            for label in range(margins.shape[1]):
                scores[label] += factor * margins[np.uint32(part), label]
