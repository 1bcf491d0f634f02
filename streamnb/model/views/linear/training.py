"""Fits the margins, for each fold and then for the whole pool."""

import math

import numpy as np

from streamnb.arrays.hashing import U64
from streamnb.arrays.jit import Floats, Hashes, Ints, Singles, kernel, vector_kernel
from streamnb.model.statistics import Statistics
from streamnb.model.statistics.spreads import spreads_of
from streamnb.model.statistics.units import TINY
from streamnb.model.views.linear.features import Lists, TextFeatures, text_features
from streamnb.model.views.linear.margins import Margins, MarginTable
from streamnb.model.views.linear.svm import Targets, solve
from streamnb.model.views.view import TrainingSet
from streamnb.model.views.words import DOUBT
from streamnb.samples.channels import WORD, by_field

COST = 0.3
"""The machine's C: what a row's loss weighs against the size of the weights."""

GAIN = 6.0
"""Makes margins about the size of log odds, since the blend's weights are pulled towards small ones."""

SHARE_BESIDE_OTHERS = 0.8
"""How much of the parameters' memory it takes in a model that has more than texts."""


class MarginTrainer:
    """A `Trainer`. It reads the texts at the first call, which brings the spellings."""

    def __init__(self, pool: TrainingSet) -> None:
        self._pool = pool
        self._features: TextFeatures | None = None

    def __call__(self, importance: Floats, statistics: Statistics) -> Margins:
        room = self._room(statistics)
        if self._features is None:
            self._features = text_features(self._pool, statistics.counts.vocabulary, room)
        features = self._features
        margins = solve(features.matrix, self._targets(features.rows, importance), self._pool.classes)
        _scale_and_centre(GAIN * features.scales, margins)
        of_words = margins[: features.words.size]
        of_parts = margins[features.words.size : -1]  # The intercept is left to the blend's prior and bias.
        _add_parts(features.word_parts, of_parts, of_words)
        spreads, per_vote = _spreads_and_worth_of_votes(statistics, features.words.hashes, of_words)
        words = MarginTable(features.words, of_words)
        return Margins(words, MarginTable(features.parts, of_parts), spreads, per_vote, room)

    def _targets(self, rows: Ints, importance: Floats) -> Targets:
        """A class's own rows are few against all the others', so they are given more weight."""
        labels = self._pool.rows.labels[rows]
        other_classes = max(np.unique(labels).size - 1, 1)
        return Targets(labels, COST * importance[rows], math.sqrt(other_classes))

    def _room(self, statistics: Statistics) -> int:
        has_others = (statistics.field_weights() > 0)[~self._pool.is_long_text].any()
        return int(self._pool.max_bytes * (SHARE_BESIDE_OTHERS if has_others else 1))


def _spreads_and_worth_of_votes(statistics: Statistics, hashes: Hashes, margins: Singles) -> tuple[Singles, float]:
    """Each word's shares in the classes, and the multiple of their votes that is nearest to their margins."""
    counts = statistics.counts
    spreads, totals = spreads_of(counts, hashes)
    class_words = by_field(counts.totals.tokens)[:, WORD].sum(axis=0)
    shares = class_words / max(class_words.sum(), TINY)
    return spreads, max(_regress_on_votes(margins, spreads, statistics.decay * totals, shares), 0.0)


@vector_kernel
def _scale_and_centre(scales: Singles, margins: Singles) -> None:
    """Gives each feature's margins the mean 0, which is what a class that comes after the fit has."""
    for feature in range(scales.size):
        mean = np.float32(0)
        for label in range(margins.shape[1]):
            mean += margins[feature, label]
        mean /= np.float32(margins.shape[1])
        for label in range(margins.shape[1]):
            margins[feature, label] = scales[feature] * (margins[feature, label] - mean)


@kernel
def _add_parts(word_parts: Lists, of_parts: Singles, of_words: Singles) -> None:
    """Adds to each word's margins those of its parts, so that answering reads one row."""
    for word in range(len(of_words)):
        for at in range(U64(word_parts.starts[word]), U64(word_parts.starts[word + 1])):
            part = np.uint32(word_parts.items[at])
            for label in range(of_words.shape[1]):
                of_words[word, label] += of_parts[part, label]


@vector_kernel
def _regress_on_votes(margins: Singles, spreads: Singles, totals: Floats, shares: Floats) -> float:
    """The least-squares slope of the margins on the votes. It is shrunk, or a few faint votes would make it wild."""
    products = 0.0
    squares = 1.0
    for word in range(totals.size):
        trust = totals[word] / (totals[word] + DOUBT)
        for label in range(shares.size):
            vote = trust * (spreads[word, label] - shares[label])
            products += vote * margins[word, label]
            squares += vote * vote
    return products / squares
