"""Scores rows against statistics as they stand. A change to the statistics needs a new Scorer."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamnb.arrays.jit import Floats, Int32s, Ints
from streamnb.model.rows import NOWHERE, Rows
from streamnb.model.statistics.blocks import blocks_of
from streamnb.model.statistics.statistics import Statistics
from streamnb.model.views.densities import Densities, Units, densities_of, units_of
from streamnb.model.views.linear import Margins
from streamnb.model.views.numbers import NumberWeights, score_numbers
from streamnb.model.views.profiles import (
    BERNOULLI,
    BLENDED,
    COMPLEMENT,
    MULTINOMIAL,
    Formula,
    ProfileCache,
    bernoulli_absence,
    lanes,
)
from streamnb.model.views.tokens import Known, Scores, add_absences, add_profiles, find_known
from streamnb.samples.channels import CHANNEL_COUNT, COARSE

HISTOGRAMS_FROM = 20
"""With fewer samples, a histogram is only noise."""

MAX_SCORES = 2**18
"""How many scores to hold at once, whatever the number of classes."""

_KINDS = {"multinomial": MULTINOMIAL, "binary": MULTINOMIAL, "bernoulli": BERNOULLI, "complement": COMPLEMENT}
_NO_ABSENCE = np.empty((0, 0))


class ViewWeights(NamedTuple):
    """One way to read the statistics: each likelihood's weight, and the view that it adds to."""

    formula: Formula
    column_views: Int32s
    numbers: NumberWeights


class Scorer:
    def __init__(
        self, statistics: Statistics, cache: ProfileCache, units: Units | None = None, values: Ints | None = None
    ) -> None:
        """`values` is how many categories each column was declared to have, or 0."""
        self.statistics = statistics
        self._cache = cache
        self._units = units
        self._values = values
        self._blended = statistics.settings.scoring == "auto"

    @cached_property
    def units(self) -> Units:
        return self._units or units_of(self.statistics.moments)

    @cached_property
    def densities(self) -> Densities:
        return densities_of(self.statistics.moments, self.units, self.statistics.scale, self._blended)

    def lens(
        self, token_weights: Floats, margins: Margins, numbers: NumberWeights, column_views: Int32s
    ) -> ViewWeights:
        statistics = self.statistics
        settings = self.statistics.settings
        kind = BLENDED if self._blended else _KINDS[settings.text]
        distinct = statistics.counts.totals.distinct
        formula = Formula(
            kind,
            settings.alpha,
            statistics.scale,
            max(int(np.count_nonzero(statistics.classes)), 2),
            token_weights,
            margins,
            distinct if self._values is None else np.maximum(distinct, self._values),
            bernoulli_absence(statistics.counts, settings.alpha, statistics.scale)
            if kind == BERNOULLI
            else _NO_ABSENCE,
        )
        if statistics.scale * statistics.classes.sum() < HISTOGRAMS_FROM:
            column_views = np.where(
                np.arange(column_views.size) % CHANNEL_COUNT < COARSE, column_views, np.int32(NOWHERE)
            )
        return ViewWeights(formula, column_views, numbers)

    def chunks(self, rows: Rows, views: int = 1) -> Iterator[tuple[slice, Rows]]:
        step = max(MAX_SCORES // (views * lanes(self.statistics.classes.size)), 1)
        if rows.size <= step:
            yield slice(None), rows
            return
        for first in range(0, rows.size, step):
            yield slice(first, first + step), rows.between(first, first + step)

    def empty_tally(self, rows: int, views: int = 1) -> Scores:
        scores = np.zeros((rows, views, lanes(self.statistics.classes.size)))
        return Scores(scores, np.zeros(rows, np.int32), np.zeros(2, np.int64))

    def score(self, rows: Rows, lens: ViewWeights) -> Scores:
        tally = self.empty_tally(rows.size)
        self.add_tokens(rows, lens, tally)
        self.add_numbers(rows, lens.numbers, tally)
        return tally

    def add_tokens(self, rows: Rows, lens: ViewWeights, tally: Scores) -> None:
        known = find_known(self.statistics.counts, rows.tokens, lens.column_views, lens.formula, tally)
        self._add_profiles(known, lens, tally.scores)
        if lens.formula.kind == BERNOULLI:
            add_absences(rows.tokens, lens.formula, tally)

    def add_numbers(self, rows: Rows, weights: NumberWeights, tally: Scores) -> None:
        if rows.numbers.starts[-1] > rows.numbers.starts[0] and (size := self.densities.fields.size):
            blocks = blocks_of(rows.numbers, self.densities.dims, size, np.zeros(rows.size, np.int32))
            scratch = np.zeros((size + 1, blocks.values.shape[1])), np.empty(self.densities.factors.shape[1:])
            score_numbers(self.densities, weights, blocks, rows.numbers, tally, *scratch)

    def token_effects(self, rows: Rows, lens: ViewWeights, rivals: Int32s) -> Floats:
        """How much each token adds to the first of its row's `rivals` [rows, 2] over the second."""
        known = find_known(
            self.statistics.counts, rows.tokens, lens.column_views, lens.formula, self.empty_tally(rows.size)
        )
        effects = np.zeros(rows.tokens.starts[-1])
        pairs = rivals.repeat(np.diff(known.starts), axis=0)
        step = max(MAX_SCORES // lanes(self.statistics.classes.size), 1)
        for first in range(0, len(pairs), step):  # Each token is scored as a row of its own.
            tokens = np.arange(first, min(first + step, len(pairs)))
            scores = self.empty_tally(tokens.size).scores
            self._add_profiles(known._replace(starts=np.append(tokens, tokens[-1] + 1)), lens, scores)
            for rival, sign in enumerate((1, -1)):
                effects[known.cells[tokens]] += sign * scores[tokens - first, 0, pairs[tokens, rival]]
        return effects

    def _add_profiles(self, known: Known, lens: ViewWeights, scores: Floats) -> None:
        counts = self.statistics.counts
        scratch = np.empty(known.tokens.size, np.int32)
        profiles = self._cache.profiles(counts, lens.formula)
        add_profiles(
            counts.vocabulary,
            counts.pairs,
            counts.totals,
            lens.formula,
            profiles,
            known,
            lens.column_views,
            scores,
            scratch,
        )
