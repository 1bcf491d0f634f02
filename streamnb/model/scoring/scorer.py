"""From rows to the probability of each class, for statistics and weights as they stand."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamnb.arrays.hashing import U64
from streamnb.arrays.jit import Flags, Floats, Int32s, Ints, kernel
from streamnb.model.numbering import NOWHERE
from streamnb.model.rows import Rows
from streamnb.model.scoring.weights import Blend, Fit
from streamnb.model.views.estimates import Estimates, Query, Scores
from streamnb.model.views.tokens import FusedTokenViews, TokenView
from streamnb.model.views.view import Effects, View
from streamnb.samples.channels import field_of
from streamnb.samples.evidence import Tokens

USUAL = 0.95
"""A request that lacks a field which this share of samples had is scored with the partial weights."""


class Likelihoods(NamedTuple):
    """The blended evidence for each class, with the bias and without the prior."""

    scores: Scores
    noise: Floats  # [rows]

    def add_posterior(self, prior: Floats, weight: float, probabilities: Floats) -> None:
        """Adds `weight` times the posterior to `probabilities` [rows, classes]. `prior` is from `log_prior`."""
        _add_posterior(
            self.scores.padded, self.noise, prior, np.exp(prior), weight, probabilities, np.empty(prior.size)
        )


class BlendedViews:
    """All the views under one blend's weights."""

    def __init__(self, estimates: Estimates, fit: Fit, blend: Blend) -> None:
        self._blend = blend
        usable = {view: weights for view, weights in fit.view_weights(blend).items() if view.is_usable(estimates)}
        self._tokens = FusedTokenViews(
            estimates, {view: weights for view, weights in usable.items() if isinstance(view, TokenView)}
        )
        self._others = {view: weights for view, weights in usable.items() if not isinstance(view, TokenView)}

    def score(self, query: Query) -> Likelihoods:
        scores = Scores.of(query)
        self._tokens.score(query, scores)
        for view, weights in self._others.items():
            view.score(query, weights, scores)
        noise = np.empty(query.rows.size)
        noise.fill(self._blend.noise)
        _add_bias(scores.padded, scores.has_evidence, self._blend.bias)
        return Likelihoods(scores, noise)

    def explain(self, query: Query, rivals: Int32s) -> Iterator[tuple[View | None, Effects]]:
        """All effects, each with its view if that has no channel, and so no field to name."""
        for effects in self._tokens.explain(query, rivals):
            yield None, effects
        for view, weights in self._others.items():
            for effects in view.explain(query, weights, rivals):
                yield view if view.channel is None else None, effects


class Scorer:
    """Scores each row with the blend that suits it: the whole one, or the partial one if it lacks a usual field."""

    def __init__(self, estimates: Estimates, fit: Fit) -> None:
        self.estimates = estimates
        self._fit = fit

    @cached_property
    def whole(self) -> BlendedViews:
        return BlendedViews(self.estimates, self._fit, self._fit.whole)

    @cached_property
    def partial(self) -> BlendedViews:
        return BlendedViews(self.estimates, self._fit, self._fit.partial)

    def score(self, rows: Rows) -> Likelihoods:
        partial = self.partial_rows(rows)
        if partial.size == rows.size:
            return self.partial.score(Query(self.estimates, rows))
        likelihoods = self.whole.score(Query(self.estimates, rows))
        if partial.size:
            again = self.partial.score(Query(self.estimates, rows.take(partial)))
            likelihoods.scores.padded[partial] = again.scores.padded
            likelihoods.noise[partial] = again.noise
        return likelihoods

    def partial_rows(self, rows: Rows) -> Ints:
        """The rows that lack a usual field."""
        found = np.empty(rows.size, np.int64)
        count = 0 if self._is_usual is None else _find_partial(rows.tokens, self._is_usual, found)
        return found[:count]

    @cached_property
    def _is_usual(self) -> Flags | None:
        """[fields], or None if the two blends are the same."""
        statistics = self.estimates.statistics
        weights = statistics.field_weights()
        if self._fit.rows == 0 or np.count_nonzero(weights) < 2:
            return None
        is_usual: Flags = weights >= USUAL * statistics.total_weight()
        return is_usual


@kernel
def _find_partial(tokens: Tokens, is_usual: Flags, found: Ints) -> int:
    """Lists in `found` the rows that have fewer than all usual fields, and returns how many there are."""
    expected = 0
    for flag in is_usual:
        expected += flag
    count = 0
    for row in range(found.size):
        present = 0
        previous = NOWHERE
        for cell in range(U64(tokens.starts[row]), U64(tokens.starts[row + 1])):
            field = field_of(tokens.columns[cell])
            is_next = (field != previous) & (field != NOWHERE)
            present += is_next & is_usual[np.uint32(max(field, 0))]
            previous = field
        found[count] = row
        count += present < expected
    return count


@kernel
def _add_bias(scores: Floats, has_evidence: Flags, bias: Floats) -> None:
    """Adds the bias to the rows that have evidence. It corrects that, so a row with none gets the prior alone."""
    for row in range(has_evidence.size):
        if has_evidence[row]:
            for label in range(bias.size):
                scores[row, 0, label] += bias[label]


@kernel
def _add_posterior(
    scores: Floats, noise: Floats, prior: Floats, guesses: Floats, weight: float, probabilities: Floats, odds: Floats
) -> None:
    """Mixes each row's softmax with the `guesses`, by its noise. `odds` [classes] is scratch."""
    for row in range(probabilities.shape[0]):
        best = -np.inf
        for label in range(prior.size):
            odds[label] = scores[row, 0, label] + prior[label]
            best = odds[label] if odds[label] > best else best
        total = 0.0
        for label in range(prior.size):
            odds[label] = math.exp(odds[label] - best)
            total += odds[label]
        trust = weight * (1 - noise[row]) / total
        for label in range(prior.size):
            probabilities[row, label] += trust * odds[label] + weight * noise[row] * guesses[label]
