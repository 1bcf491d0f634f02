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
from streamnb.model.views.view import Corrector, Effects, View, ViewWeights
from streamnb.samples.channels import field_of
from streamnb.samples.evidence import Tokens

USUAL = 0.95
"""A request that lacks a field which this share of samples had is scored with the partial weights."""


class Likelihoods(NamedTuple):
    """The blended evidence for each class, with the bias and without the prior."""

    scores: Scores
    noise: Floats  # [rows]

    def add_posterior(self, prior: Floats, weight: float, probabilities: Floats, sharpness: float = 1.0) -> None:
        """Adds `weight` times the posterior to `probabilities` [rows, classes]. `prior` is from `log_prior`."""
        scores = self.scores.padded if sharpness == 1 else sharpness * self.scores.padded
        _add_posterior(scores, self.noise, prior, np.exp(prior), weight, probabilities, np.empty(prior.size))


def counted_prior(estimates: Estimates) -> Floats:
    """[classes] the log of the prior that fits assume, give or take a constant."""
    return np.log1p(estimates.statistics.class_weights())


class BlendedViews:
    """All the views under one blend's weights."""

    def __init__(self, estimates: Estimates, fit: Fit, blend: Blend) -> None:
        self._blend = blend
        tokens: dict[TokenView, ViewWeights] = {}
        self._others: dict[View, ViewWeights] = {}
        self._correctors: dict[Corrector, ViewWeights] = {}
        for view, weights in fit.view_weights(blend).items():
            if not view.is_usable(estimates):
                continue
            if isinstance(view, TokenView):
                tokens[view] = weights
            elif not isinstance(view, Corrector):
                self._others[view] = weights
            elif weights.parameters.nbytes:
                self._correctors[view] = weights
        self._tokens = FusedTokenViews(estimates, tokens)

    def score(self, query: Query) -> Likelihoods:
        scores = Scores.of(query)
        self._tokens.score(query, scores)
        for view, weights in self._others.items():
            view.score(query, weights, scores)
        noise = np.empty(query.rows.size)
        noise.fill(self._blend.noise)
        _add_bias(scores.padded, scores.has_evidence, self._blend.bias)
        for corrector, weights in self._correctors.items():
            prior = query.estimates.derive(counted_prior)
            is_met = corrector.has_met(query.estimates, weights.parameters)
            _give_way(scores.padded, corrector.judges(query, weights.parameters), is_met, self._blend.yielded, prior)
            corrector.score(query, weights, scores)
        return Likelihoods(scores, noise)

    def explain(self, query: Query, rivals: Int32s) -> Iterator[tuple[View | None, Effects]]:
        """All effects, each with its view if that has no field to name."""
        found: list[tuple[View | None, Effects]] = [(None, effects) for effects in self._tokens.explain(query, rivals)]
        for view, weights in self._others.items():
            named = view if view.channel is None else None
            found += [(named, effects) for effects in view.explain(query, weights, rivals)]
        for corrector, weights in self._correctors.items():
            kept = 1 - self._blend.yielded * corrector.judges(query, weights.parameters)
            found = [(view, effects._replace(amounts=kept[effects.rows] * effects.amounts)) for view, effects in found]
            found += [(None, effects) for effects in corrector.explain(query, weights, rivals)]
        return iter(found)


class Scorer:
    """Scores each row with the blend that suits it: the whole one, or the partial one if it lacks a usual field.

    A counter is usually hidden, so a row that has one is also partial.
    """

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
        found = np.empty(rows.size, np.int64)
        count = 0 if self._expected is None else _find_partial(rows.tokens, *self._expected, found)
        return found[:count]

    @cached_property
    def _expected(self) -> tuple[Flags, Flags] | None:
        """[fields] those that the whole blend needs, and those that it leaves out. None if the blends are the same."""
        statistics = self.estimates.statistics
        weights = statistics.field_weights()
        is_left_out = np.count_nonzero(self._fit.whole.by_field, axis=0) == 0
        if self._fit.rows == 0 or (np.count_nonzero(weights) < 2 and not is_left_out.any()):
            return None
        return (weights >= USUAL * statistics.total_weight()) & ~is_left_out, is_left_out


@kernel
def _find_partial(tokens: Tokens, is_usual: Flags, is_left_out: Flags, found: Ints) -> int:
    """Lists in `found` the rows that lack a usual field or have one that is left out, and returns their number."""
    expected = 0
    for flag in is_usual:
        expected += flag
    count = 0
    for row in range(found.size):
        present = 0
        is_odd = False
        previous = NOWHERE
        for cell in range(U64(tokens.starts[row]), U64(tokens.starts[row + 1])):
            field = field_of(tokens.columns[cell])
            is_next = (field != previous) & (field != NOWHERE)
            present += is_next & is_usual[np.uint32(max(field, 0))]
            is_odd |= is_next & is_left_out[np.uint32(max(field, 0))]
            previous = field
        found[count] = row
        count += is_odd | (present < expected)
    return count


@kernel
def _add_bias(scores: Floats, has_evidence: Flags, bias: Floats) -> None:
    """Adds the bias to the rows that have evidence. It corrects that, so a row with none gets the prior alone."""
    for row in range(has_evidence.size):
        if has_evidence[row]:
            for label in range(bias.size):
                scores[row, 0, label] += bias[label]


@kernel
def _give_way(scores: Floats, is_judged: Flags, is_met: Flags, share: float, prior: Floats) -> None:
    """Takes a share off the judged rows' scores and the prior to come. An unmet class loses what the best met does."""
    for row in range(is_judged.size):
        if is_judged[row]:
            best = -np.inf
            for label in range(prior.size):
                best = max(best, scores[row, 0, label] + prior[label]) if is_met[label] else best
            for label in range(prior.size):
                scores[row, 0, label] -= share * (scores[row, 0, label] + prior[label] if is_met[label] else best)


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
