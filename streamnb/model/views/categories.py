"""What a field's whole value says of each class, and a number's bin in each of two histograms."""

import math

from streamnb.arrays.jit import Floats
from streamnb.model.views.estimates import Estimates
from streamnb.model.views.tokens import CountedTokens, TokenView, add_likelihoods
from streamnb.model.views.view import Makeup, ViewWeights
from streamnb.samples.channels import COARSE, FINE, VALUE

HISTOGRAMS_FROM = 20
"""With fewer samples, a histogram is only noise."""


class _Categories(TokenView):
    """The categorical likelihood, smoothed by two occurrences."""

    def starting_weight(self, makeup: Makeup) -> float:
        return 0.5 / math.sqrt(max(makeup.categories, 1))

    def add_profiles(self, tokens: CountedTokens, estimates: Estimates, weights: ViewWeights, profiles: Floats) -> None:
        add_likelihoods(tokens, 2.0, weights.values, profiles)


class Values(_Categories):
    """Reads a value as a category."""

    name = "values"
    channel = VALUE


class _Bins(_Categories):
    """Reads a number's bin as a category."""

    def is_usable(self, estimates: Estimates) -> bool:
        return estimates.statistics.total_weight() >= HISTOGRAMS_FROM


class CoarseBins(_Bins):
    """Finds the broad shape of a distribution that is no bell."""

    name = "coarse bins"
    channel = COARSE


class FineBins(_Bins):
    """Finds thresholds and favourite values."""

    name = "fine bins"
    channel = FINE
