"""Answers requests from a model as it stands."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamnb.arrays.jit import Flags, Floats, Int32s, Ints
from streamnb.model.answers.decisions import INVALID, UNTRAINED, Answers, Policy, decide
from streamnb.model.answers.explanations import explain
from streamnb.model.answers.extremes import within_ranges
from streamnb.model.learning.state import LearnedState
from streamnb.model.numbering import NOWHERE
from streamnb.model.rows import Rows
from streamnb.model.scoring.familiarity import completed, familiarity_of, signs_of
from streamnb.model.scoring.norms import Norms
from streamnb.model.scoring.priors import log_prior
from streamnb.model.scoring.scorer import Likelihoods, Scorer
from streamnb.model.tuning.drift.experts import EXPERTS, LIFETIME, WINDOWS, Expert, Opinions
from streamnb.model.tuning.drift.mixture import DriftMixture
from streamnb.model.tuning.schedule import Tuner
from streamnb.model.views.estimates import Estimates, Scores
from streamnb.model.views.profiles import ProfileCache
from streamnb.samples.batch import Samples
from streamnb.settings import Settings


class _Voice(NamedTuple):
    """An expert that has a share in each answer."""

    expert: Expert
    prior: Floats
    weight: float


class Predictor:
    """Derives what answers need, as they need it. It changes nothing, and any change to the model needs a new one."""

    def __init__(self, settings: Settings, learned: LearnedState, tuner: Tuner, cache: ProfileCache) -> None:
        self._settings = settings
        self._learned = learned
        self._mixture = tuner.mixture
        self._estimates = Estimates(learned.statistics, cache, declared=self._declared_categories())
        self._scorers = tuner.recent_scorers() | {LIFETIME: Scorer(self._estimates, tuner.fit)}
        self._fit = tuner.fit
        self._policy = Policy.of(settings.predictions, learned.classes.names, learned.statistics.classes.weights)

    def predict(self, samples: Samples, top: int | None) -> Answers:
        classes = self._policy.candidates.size
        ranks = classes if top is None else min(top, classes)
        answers = Answers.empty(samples.size, ranks, self._learned.classes.names, self._learned.learned)
        if classes < 2:
            answers.withhold(slice(None), UNTRAINED)
        elif samples.size:
            self._answer(samples, answers)
        if samples.problems:
            answers.withhold(list(samples.problems), INVALID)
        return answers

    def _answer(self, samples: Samples, answers: Answers) -> None:
        sent = self._learned.fields.rows_of(samples, samples.labels)
        rows = self._within_ranges(sent)
        limits = self._explanation_limits(samples)
        rivals = np.empty((rows.size, 2), np.int32)
        for span, query in self._estimates.queries(rows):
            probabilities, scores = self._probabilities(query.rows)
            # A number that was brought into range is as strange as it was sent.
            as_sent = query.rows._replace(numbers=query.rows.numbers._replace(values=sent.numbers.values))
            signs = signs_of(as_sent, scores, probabilities, self._estimates)
            answers.familiarity[span] = familiarity_of(signs, self._norms)
            decide(probabilities, scores.has_evidence, self._policy, answers, span)
            answers.tokens += scores.words
            answers.unknown_tokens += scores.words - scores.known_words
            if limits is not None:
                rivals[span] = _rivals(probabilities, answers.labels[span])
        if limits is not None:
            answers.explanations = explain(
                self._scorers[LIFETIME], rows, sent.numbers, rivals, limits, self._learned.fields.names
            )

    def _within_ranges(self, rows: Rows) -> Rows:
        learned = self._learned
        if not learned.is_auto or not rows.has_numbers:
            return rows
        return within_ranges(rows, learned.ranges, learned.statistics.counts, lambda: self._is_counter)

    def _probabilities(self, rows: Rows) -> tuple[Floats, Scores]:
        """The mixed probabilities [rows, classes], and the scores of the lifetime model."""
        lifetime = self._scorers[LIFETIME].score(rows)
        probabilities = np.zeros((rows.size, self._estimates.classes))
        lifetime.add_posterior(self._lifetime_prior, 1.0, probabilities)
        if self._mixture:
            self._mix_in(self._mixture, rows, lifetime, probabilities)
        return probabilities, lifetime.scores

    def _mix_in(self, mixture: DriftMixture, rows: Rows, lifetime: Likelihoods, probabilities: Floats) -> None:
        """From the longest window to the shortest, lets its experts join in the rows that it still covers."""
        opinions = Opinions(rows, self._scorers, mixture.is_stale)
        opinions[LIFETIME] = lifetime
        is_covered = np.ones(rows.size, np.bool_)
        mixed = np.zeros_like(probabilities)
        total = 0.0
        for span in WINDOWS:
            for expert, prior, weight in self._voices:
                if expert.window == span:
                    opinions.add_posterior(expert, prior, weight, mixed)
                    total += weight
            is_covered &= ~mixture.coverages[span].misses(rows, self._estimates, span)
            np.divide(mixed, total, out=probabilities, where=is_covered[:, None] & (total > 0))

    def _explanation_limits(self, samples: Samples) -> Ints | None:
        """How many causes each row is to get, or None if no row gets any."""
        default = self._settings.predictions.explain
        if samples.label_names or (samples.explain is None and not default):
            return None
        limits = np.where(samples.skipped, 0, default if samples.explain is None else samples.explain)
        limits[list(samples.problems)] = 0
        return limits

    @cached_property
    def _lifetime_prior(self) -> Floats:
        return self._prior(self._learned.statistics.class_weights())

    @cached_property
    def _norms(self) -> Norms:
        return completed(self._estimates, self._fit.norms)

    @cached_property
    def _voices(self) -> list[_Voice]:
        if self._mixture is None:
            return []
        experts = zip(EXPERTS, self._mixture.weights, self._mixture.class_weights, strict=True)
        return [
            _Voice(expert, self._lifetime_prior if expert.prior == LIFETIME else self._prior(weights), weight)
            for expert, weight, weights in experts
            if weight
        ]

    def _prior(self, class_weights: Floats) -> Floats:
        learned = self._learned
        return log_prior(class_weights, learned.statistics.classes.weights, learned.classes.names, learned.settings)

    @cached_property
    def _is_counter(self) -> Flags:
        return self._learned.counters()

    def _declared_categories(self) -> Ints | None:
        declared = {name: kind for name, kind in self._settings.samples.fields.items() if isinstance(kind, list)}
        if not declared:
            return None
        return np.array([len(declared.get(name, ())) for name in self._learned.fields.names], np.int64)


def _rivals(probabilities: Floats, labels: Int32s) -> Ints:
    """[rows, 2] each row's answer, or else its likeliest class; and the likeliest of the others."""
    first = np.where(labels == NOWHERE, probabilities.argmax(axis=1), labels)
    others = probabilities.copy()
    others[np.arange(len(others)), first] = -1
    return np.column_stack([first, others.argmax(axis=1)])
