"""From rows to the probability of each class, for statistics and weights as they stand."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamnb.arrays.jit import Flags, Floats, Ints, kernel
from streamnb.model.rows import NOWHERE, Rows
from streamnb.model.scoring.scorer import Scorer, ViewWeights
from streamnb.model.scoring.weights import Blend, Fit
from streamnb.model.views.tokens import Scores
from streamnb.samples.channels import field_of
from streamnb.samples.evidence import Tokens

USUAL = 0.95
"""A request that lacks a field which this share of samples had is scored with the partial weights."""


class Verdict(NamedTuple):
    """The evidence for each class, with the bias and without the prior."""

    tally: Scores
    noise: Floats  # [rows]

    def add_shares(self, prior: Floats, weight: float, shares: Floats) -> None:
        """Adds `weight` times the posterior to `shares` [rows, classes]. `prior` is from `log_prior`."""
        _add_posterior(self.tally.scores, self.noise, prior, weight, shares, np.empty((2, prior.size)))


class Judge:
    def __init__(self, scorer: Scorer, fit: Fit) -> None:
        self.scorer = scorer
        self._fit = fit

    @cached_property
    def whole(self) -> ViewWeights:
        return self._fit.whole.lens(self.scorer, self._fit.margins)

    @cached_property
    def partial(self) -> ViewWeights:
        return self._fit.partial.lens(self.scorer, self._fit.margins)

    @cached_property
    def _usual(self) -> Flags | None:
        statistics = self.scorer.statistics
        weights = statistics.field_weights()
        if self._fit.rows == 0 or np.count_nonzero(weights) < 2:
            return None
        usual: Flags = weights >= USUAL * statistics.scale * statistics.classes.sum()
        return usual

    def partial_rows(self, rows: Rows) -> Ints:
        found = np.empty(rows.size, np.int64)
        return found[: 0 if self._usual is None else _find_partial(rows.tokens, self._usual, found)]

    def weigh(self, rows: Rows) -> Verdict:
        partial = self.partial_rows(rows)
        if partial.size == rows.size:
            return self._weigh(rows, self.partial, self._fit.partial)
        verdict = self._weigh(rows, self.whole, self._fit.whole)
        if partial.size:
            other = self._weigh(rows.take(partial), self.partial, self._fit.partial)
            verdict.tally.scores[partial] = other.tally.scores
            verdict.noise[partial] = other.noise
        return verdict

    def _weigh(self, rows: Rows, lens: ViewWeights, blend: Blend) -> Verdict:
        verdict = Verdict(self.scorer.score(rows, lens), np.empty(rows.size))
        _add_bias(verdict.tally, blend.bias, blend.noise, verdict.noise)
        return verdict


@kernel
def _find_partial(tokens: Tokens, usual: Flags, found: Ints) -> int:
    expected = count = 0
    for flag in usual:
        expected += flag
    for row in range(found.size):
        present = 0
        previous = NOWHERE
        for cell in range(np.uint64(tokens.starts[row]), np.uint64(tokens.starts[row + 1])):
            field = field_of(tokens.columns[cell])
            is_next = (field != previous) & (field != NOWHERE)
            present = present + (is_next & usual[np.uint32(max(field, 0))])
            previous = field
        found[count] = row
        count += present < expected
    return count


@kernel
def _add_bias(tally: Scores, bias: Floats, noise: float, noises: Floats) -> None:
    """The bias corrects the evidence, so a row with none gets the prior alone."""
    for row in range(tally.known.size):
        noises[row] = noise
        for label in range(bias.size if tally.known[row] else 0):
            tally.scores[row, 0, label] += bias[label]


@kernel
def _add_posterior(
    scores: Floats, noise: Floats, prior: Floats, weight: float, shares: Floats, scratch: Floats
) -> None:
    odds = scratch[0]
    guesses = scratch[1]
    for label in range(prior.size):
        guesses[label] = math.exp(prior[label])
    for row in range(shares.shape[0]):
        best = -np.inf
        total = 0.0
        for label in range(prior.size):
            odds[label] = scores[row, 0, label] + prior[label]
            best = odds[label] if odds[label] > best else best
        for label in range(prior.size):
            odds[label] = math.exp(odds[label] - best)
            total += odds[label]
        trust = weight * (1 - noise[row]) / total
        for label in range(prior.size):
            shares[row, label] += trust * odds[label] + weight * noise[row] * guesses[label]
