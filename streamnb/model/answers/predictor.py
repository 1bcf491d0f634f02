"""Answers requests from a model as it stands. Any change to the model needs a new Predictor."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamnb.arrays.jit import Flags, Floats, Int32s, Ints
from streamnb.model.answers.decisions import INVALID, UNTRAINED, Answers, Policy, decide, empty_answers
from streamnb.model.answers.explanations import explain
from streamnb.model.learning.state import LearnedState
from streamnb.model.rows import NOWHERE, Rows
from streamnb.model.scoring.judge import Judge
from streamnb.model.scoring.priors import log_prior
from streamnb.model.scoring.scorer import Scorer
from streamnb.model.tuning.drift import EXPERTS, LIFETIME
from streamnb.model.tuning.schedule import Tuner
from streamnb.model.views.profiles import ProfileCache
from streamnb.model.views.tokens import Scores
from streamnb.samples.batch import Samples
from streamnb.samples.channels import CHANNEL_COUNT, VALUE


class _Expert(NamedTuple):
    model: int
    prior: Floats
    weight: float


class Predictor:
    def __init__(self, knowledge: LearnedState, tuner: Tuner, cache: ProfileCache) -> None:
        self._knowledge = knowledge
        self._mix = tuner.mix
        self._recent_judges = tuner.recent_judges
        self._judge = Judge(Scorer(knowledge.statistics, cache, values=self._declared_values()), tuner.fit)

    def predict(self, samples: Samples, top: int | None) -> Answers:
        knowledge = self._knowledge
        classes = self._policy.candidates.size
        answers = empty_answers(
            samples.size, classes if top is None else min(top, classes), knowledge.classes, knowledge.learned
        )
        if classes < 2:
            answers.withhold(slice(None), UNTRAINED)
        elif samples.size:
            self._answer(samples, answers)
        if samples.problems:
            answers.withhold(list(samples.problems), INVALID)
        return answers

    def _answer(self, samples: Samples, answers: Answers) -> None:
        rows = self._rows(samples)
        limits = self._explanation_limits(samples)
        rivals = None if limits is None else np.empty((rows.size, 2), np.int32)
        for span, chunk in self._judge.scorer.chunks(rows):
            probabilities, tally = self._probabilities(chunk)
            decide(probabilities, tally.known, self._policy, answers, span)
            words, known = tally.words.tolist()
            answers.tokens = answers.tokens + words
            answers.unknown_tokens = answers.unknown_tokens + words - known
            if rivals is not None:
                rivals[span] = _rivals(probabilities, answers.labels[span])
        if rivals is not None and limits is not None:
            names = self._knowledge.fields.names
            spellings = samples.evidence.spellings
            answers.explanations = explain(self._judge, rows, rivals, limits, names, spellings)

    def _rows(self, samples: Samples) -> Rows:
        guarded = self._knowledge.is_blended and samples.evidence.numbers.starts[-1] > 0
        rows = self._knowledge.rows_of(samples, samples.labels, share_columns=not (guarded and self._has_counters))
        if guarded:
            self._knowledge.ranges.hide_unusable(rows, self._counters)
        return rows

    def _probabilities(self, rows: Rows) -> tuple[Floats, Scores]:
        verdicts = {LIFETIME: self._judge.weigh(rows)}
        probabilities = np.zeros((rows.size, len(self._knowledge.classes)))
        for model, prior, weight in self._experts:
            if model not in verdicts:
                verdicts[model] = self._recent_judges[model].weigh(rows)
            verdicts[model].add_shares(prior, weight, probabilities)
        return probabilities, verdicts[LIFETIME].tally

    def _explanation_limits(self, samples: Samples) -> Ints | None:
        default = self._knowledge.settings.predictions.explain
        if samples.label_names or (samples.explain is None and not default):
            return None
        limits = np.where(samples.skipped, 0, default if samples.explain is None else samples.explain)
        limits[list(samples.problems)] = 0
        return limits

    @cached_property
    def _experts(self) -> list[_Expert]:
        knowledge = self._knowledge
        statistics = self._knowledge.statistics

        def prior(weights: Floats) -> Floats:
            return log_prior(weights, statistics.classes, knowledge.classes, knowledge.settings.model)

        lifetime = prior(statistics.scale * statistics.classes)
        if self._mix is None:
            return [_Expert(LIFETIME, lifetime, 1.0)]
        return [
            _Expert(model, prior(class_weights) if span else lifetime, weight)
            for (model, span), weight, class_weights in zip(EXPERTS, *self._mix[:2], strict=True)
            if weight
        ]

    @cached_property
    def _policy(self) -> Policy:
        names = self._knowledge.classes
        settings = self._knowledge.settings.predictions
        alive = sorted(self._knowledge.statistics.classes.nonzero()[0].tolist(), key=names.__getitem__)
        flagged = [label for label in alive if names[label] in settings.thresholds]
        thresholds = np.array([settings.thresholds[names[label]] for label in flagged], float)
        return Policy(
            np.array(alive, np.int32), np.array(flagged, np.int32), thresholds, float(settings.min_confidence)
        )

    @cached_property
    def _counters(self) -> Flags:
        dims = self._knowledge.statistics.moments.dims
        return self._knowledge.ranges.counters(np.append(self._judge.scorer.units.spreads, 0)[dims])

    @cached_property
    def _has_counters(self) -> bool:
        return bool(self._counters.any())

    def _declared_values(self) -> Ints | None:
        declared = {
            name: kind for name, kind in self._knowledge.settings.samples.fields.items() if isinstance(kind, list)
        }
        if not declared:
            return None
        values = np.zeros((len(self._knowledge.fields.names), CHANNEL_COUNT), np.int64)
        values[:, VALUE] = [len(declared.get(name, ())) for name in self._knowledge.fields.names]
        return values.ravel()


def _rivals(probabilities: Floats, labels: Int32s) -> Ints:
    """Each row's answer, or else its likeliest class; and the likeliest of the others."""
    first = np.where(labels == NOWHERE, probabilities.argmax(axis=1), labels)
    others = probabilities.copy()
    others[np.arange(len(others)), first] = -1
    return np.column_stack([first, others.argmax(axis=1)])
