"""Naive Bayes as scikit-learn has it: a few views, each with the weight 1, and nothing to fit."""

from collections.abc import Iterator

import numpy as np

from streamnb.arrays.jit import Floats, Int32s, Ints
from streamnb.arrays.ragged import rows_of_cells
from streamnb.model.numbering import NOWHERE
from streamnb.model.views.densities import TEXTBOOK
from streamnb.model.views.estimates import Estimates, Query, Scores
from streamnb.model.views.number_blocks import densities
from streamnb.model.views.numbers import NumberAlone, NumbersTogether
from streamnb.model.views.tokens import CountedTokens, TokenView, token_totals
from streamnb.model.views.vectors import NearestMean
from streamnb.model.views.view import Effects, Makeup, View, ViewWeights
from streamnb.samples.channels import VALUE, WORD, by_field, channel_of, field_of
from streamnb.settings import ModelSettings


def textbook_views(settings: ModelSettings) -> tuple[View, ...]:
    words: dict[str, tuple[View, ...]] = {
        "multinomial": (Multinomial(WORD),),
        "binary": (Multinomial(WORD),),
        "complement": (Complement(WORD),),
        "bernoulli": (PresentWords(WORD), AbsentWords()),
    }
    return *words[settings.text], Multinomial(VALUE), NormalAlone(), NormalTogether(), NormalVectors()


class _Unweighted(View):
    """A likelihood that counts in full."""

    def starting_weight(self, makeup: Makeup) -> float:
        return 1.0


class _Counted(_Unweighted, TokenView):
    """A likelihood of tokens, in which each word counts in full."""

    damps_words = False

    def __init__(self, channel: int) -> None:
        self.channel = channel


class Multinomial(_Counted):
    """ln (count + alpha) / (the class's tokens + alpha * the vocabulary). It serves for categories too."""

    name = "multinomial"

    def add_profiles(self, tokens: CountedTokens, estimates: Estimates, weights: ViewWeights, profiles: Floats) -> None:
        totals = estimates.derive(token_totals, self.channel)[tokens.fields]
        profiles += self._log_likelihoods(tokens.counts, totals, tokens.fields, estimates)

    def _log_likelihoods(self, counts: Floats, totals: Floats, fields: Int32s, estimates: Estimates) -> Floats:
        alpha = estimates.statistics.settings.alpha
        sizes = _vocabulary_sizes(estimates, self.channel)[fields, None]
        likelihoods: Floats = np.log((counts + alpha) / (totals + alpha * sizes))
        return likelihoods


class Complement(Multinomial):
    """Minus the multinomial likelihood in all the other classes together (Rennie et al., 2003)."""

    name = "complement"

    def add_profiles(self, tokens: CountedTokens, estimates: Estimates, weights: ViewWeights, profiles: Floats) -> None:
        totals = estimates.derive(token_totals, self.channel)[tokens.fields]
        other_counts = np.maximum(tokens.totals[:, None] - tokens.counts, 0)
        other_totals = np.maximum(totals.sum(axis=1, keepdims=True) - totals, 0)
        profiles -= self._log_likelihoods(other_counts, other_totals, tokens.fields, estimates)


class PresentWords(_Counted):
    """Bernoulli's log odds of a word's being there. `AbsentWords` has counted it as absent."""

    name = "present words"

    def add_profiles(self, tokens: CountedTokens, estimates: Estimates, weights: ViewWeights, profiles: Floats) -> None:
        statistics = estimates.statistics
        alpha = statistics.settings.alpha
        samples = statistics.decay * statistics.counts.totals.samples[tokens.fields]
        profiles += np.log((tokens.counts + alpha) / (np.maximum(samples - tokens.counts, 0) + alpha))


class AbsentWords(_Unweighted):
    """Bernoulli's likelihood of a text that has none of its field's words."""

    name = "absent words"

    def score(self, query: Query, weights: ViewWeights, scores: Scores) -> None:
        tokens = query.rows.tokens
        columns = tokens.columns[tokens.starts[0] : tokens.starts[-1]]
        rows = rows_of_cells(tokens.starts)
        is_first = (np.diff(columns, prepend=NOWHERE) != 0) | (np.diff(rows, prepend=NOWHERE) != 0)
        has_vocabulary = np.append(_vocabulary_sizes(query.estimates, WORD), 0)[field_of(columns)] > 0
        opens_text = is_first & (channel_of(columns) == WORD) & has_vocabulary
        absences = query.estimates.derive(_absences)[field_of(columns[opens_text])]
        np.add.at(scores.values[:, 0], rows[opens_text], absences)
        scores.has_evidence[rows[opens_text]] = True

    def explain(self, query: Query, weights: ViewWeights, rivals: Int32s) -> Iterator[Effects]:
        """An explanation names only what a request has."""
        return iter(())


class NormalAlone(_Unweighted, NumberAlone):
    """Each number's normal likelihood, unless there are covariances."""

    estimator = TEXTBOOK
    is_heavy_tailed = False

    def score(self, query: Query, weights: ViewWeights, scores: Scores) -> None:
        if query.rows.has_numbers and not query.estimates.derive(densities, self.estimator).factors.size:
            super().score(query, weights, scores)


class NormalTogether(_Unweighted, NumbersTogether):
    """The multivariate normal likelihood, if there are covariances."""

    estimator = TEXTBOOK
    is_heavy_tailed = False


class NormalVectors(_Unweighted, NearestMean):
    """A vector's normal likelihood, with one variance for all its numbers and classes."""


def _vocabulary_sizes(estimates: Estimates, channel: int) -> Ints:
    """[fields] how many different tokens there can be."""
    seen: Ints = by_field(estimates.statistics.counts.totals.distinct)[:, channel]
    return np.maximum(seen, estimates.declared) if channel == VALUE and estimates.declared is not None else seen


def _absences(estimates: Estimates) -> Floats:
    """[fields, classes] the sum over the field's vocabulary of ln P(the word is absent)."""
    statistics = estimates.statistics
    alpha = statistics.settings.alpha
    entries = statistics.counts.entries()
    samples = statistics.decay * statistics.counts.totals.samples
    if_unseen = np.log((samples + alpha) / (samples + 2 * alpha))
    absences: Floats = if_unseen * _vocabulary_sizes(estimates, WORD)[:, None]
    columns = entries.columns[entries.tokens]
    is_word = channel_of(columns) == WORD
    places = (field_of(columns[is_word]), entries.labels[is_word])
    without = np.maximum(samples[places] - statistics.decay * entries.counts[is_word], 0)
    np.add.at(absences, places, np.log((without + alpha) / (samples[places] + alpha)))
    return absences
