"""Four ways to read a word's counts. Which one is best depends on the data, so the fit chooses."""

import math

from streamnb.arrays.jit import Floats, kernel
from streamnb.arrays.logarithm import fast_log
from streamnb.model.views.estimates import Estimates
from streamnb.model.views.tokens import CountedTokens, TokenView, add_likelihoods, scored_classes
from streamnb.model.views.view import Makeup, ViewWeights
from streamnb.samples.channels import WORD

DOUBT = 2
"""A word's vote is shrunk as if it had occurred this many more times, and told nothing."""


class SharpWords(TokenView):
    """The multinomial likelihood, hardly smoothed, so that one occurrence says much."""

    name = "sharp words"
    channel = WORD

    def add_profiles(self, tokens: CountedTokens, estimates: Estimates, weights: ViewWeights, profiles: Floats) -> None:
        add_likelihoods(tokens, 0.1, weights.values, profiles)


class SoftWords(TokenView):
    """The multinomial likelihood, smoothed by one occurrence for each class."""

    name = "soft words"
    channel = WORD

    def starting_weight(self, makeup: Makeup) -> float:
        return 1 / math.sqrt(max(makeup.texts, 1))

    def add_profiles(self, tokens: CountedTokens, estimates: Estimates, weights: ViewWeights, profiles: Floats) -> None:
        add_likelihoods(tokens, float(scored_classes(estimates)), weights.values, profiles)


class OtherClassesWords(TokenView):
    """How rare a word is in all the other classes, as in complement naive Bayes."""

    name = "words of other classes"
    channel = WORD

    def add_profiles(self, tokens: CountedTokens, estimates: Estimates, weights: ViewWeights, profiles: Floats) -> None:
        _add_rarity_elsewhere(tokens, weights.values, profiles)


class WordVotes(TokenView):
    """A word's share in a class, less the class's share of all words. It is bounded, so no word can decide alone."""

    name = "word votes"
    channel = WORD

    def add_profiles(self, tokens: CountedTokens, estimates: Estimates, weights: ViewWeights, profiles: Floats) -> None:
        add_votes(tokens, weights.values[tokens.fields], profiles)


@kernel
def _add_rarity_elsewhere(tokens: CountedTokens, weights: Floats, profiles: Floats) -> None:
    """Subtracts ln(2 + the count in other classes / their share). `weights` is [fields]."""
    for token in range(tokens.fields.size):
        weight = weights[tokens.fields[token]]
        shares = tokens.shares[tokens.fields[token]]
        total = tokens.totals[token]
        for label in range(profiles.shape[1]):
            elsewhere = max(total - tokens.counts[token, label], 0.0) / max(1 - shares[label], 1e-12)
            profiles[token, label] -= weight * fast_log(elsewhere + 2)


@kernel
def add_votes(tokens: CountedTokens, weights: Floats, profiles: Floats) -> None:
    """Adds (count - total * share) / (total + DOUBT). `weights` is [tokens]."""
    for token in range(tokens.fields.size):
        shares = tokens.shares[tokens.fields[token]]
        total = tokens.totals[token]
        weight = weights[token] / (total + DOUBT)
        for label in range(profiles.shape[1]):
            profiles[token, label] += weight * (tokens.counts[token, label] - total * shares[label])
