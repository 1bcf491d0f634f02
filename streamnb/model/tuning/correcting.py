"""The second step of a fit: trains the corrector on the blend's held-out scores, and keeps it if it gains."""

from functools import cached_property, partial

import numpy as np

from streamnb.arrays.jit import Floats, Ints, Singles
from streamnb.model.rows import Rows
from streamnb.model.scoring.scorer import BlendedViews, counted_prior
from streamnb.model.scoring.weights import Blend, Fit
from streamnb.model.statistics import Statistics
from streamnb.model.tuning.examples import Examples
from streamnb.model.tuning.folds import Fold
from streamnb.model.tuning.newton import Solution, allow_for_noise, minimise
from streamnb.model.tuning.training import Training
from streamnb.model.views.estimates import Estimates, Scores
from streamnb.model.views.view import Corrector, Parameters, ViewWeights

LEAST_ROWS = 50

HEAD_START = 0.5
"""A corrector is trained on top of this share of the blend's scores, which does better than all or none."""

TESTED_ROWS = 1500
"""It is tested on as few folds as hold so many rows, since it is trained again for each."""

PARTIAL_ROWS = 400
"""Beside the partial blend it is weighed on fewer rows, since gaps are slow to score."""

LEAST_GAIN = 2.0
"""It is kept only if it makes the tested labels e^this times likelier."""

_START = np.array([1.0, 0.0])
"""The weights of the blend and of the corrector, which a trial is pulled towards."""

_PULL = 3.0


def corrected(fit: Fit, statistics: Statistics, training: Training, partial_rows: Rows) -> Fit:
    """`partial_rows` are the pool's, as the partial blend was fitted on them."""
    place, corrector = next((place, view) for place, view in enumerate(fit.views) if isinstance(view, Corrector))
    if np.count_nonzero(training.importance) < LEAST_ROWS:
        return fit
    spare_bytes = training.pool.max_bytes - sum(own.nbytes for own in fit.parameters if not own.takes_from_tokens)
    train = corrector.fit(training.pool._replace(max_bytes=spare_bytes, baseline=partial(_baseline, fit, training)))
    if train is None:
        return fit
    prior = statistics.classes.weights / statistics.classes.weights.sum()
    is_tested = training.folds.first(TESTED_ROWS)
    whole = _Trial(fit.whole, training.pool.rows, training.folds.importance(2 * TESTED_ROWS, is_tested), prior)
    gappy = _Trial(fit.partial, partial_rows, training.folds.importance(PARTIAL_ROWS, is_tested), prior)
    if not whole.weights.any():
        return fit
    for fold in training.folds.each(whole.weights > 0):
        parameters = train(training.importance * ~fold.is_held, statistics)
        for trial in (whole, gappy):
            trial.score(fold, fit._replace(parameters=training.without(fold)), corrector, parameters)
    if whole.gain < LEAST_GAIN:
        return fit
    return fit._replace(
        parameters=(*fit.parameters[:place], train(training.importance, statistics), *fit.parameters[place + 1 :]),
        whole=whole.blend(place),
        partial=gappy.blend(place),
    )


def _baseline(fit: Fit, training: Training, classes: Ints) -> Singles:
    pool = training.pool
    baseline = np.zeros((classes.size, pool.rows.size), np.float32)
    for fold in training.folds.each(training.importance > 0):
        held = fold.is_held.nonzero()[0]
        views = BlendedViews(fold.estimates, fit._replace(parameters=training.without(fold)), fit.whole)
        for span, query in fold.estimates.queries(pool.rows.take(held)):
            baseline[:, held[span]] = HEAD_START * _with_prior(views.score(query).scores, fold.estimates).T[classes]
    # Rounding in sums depends on the order of samples, and the least difference could grow other trees.
    return np.round(baseline * 32) / np.float32(32)


def _with_prior(scores: Scores, estimates: Estimates) -> Floats:
    """[rows, classes]"""
    return scores.values[:, 0] + counted_prior(estimates)


class _Trial:
    """Gathers the held-out scores of one blend and of the corrector, and then weighs the two."""

    def __init__(self, blend: Blend, rows: Rows, weights: Floats, prior: Floats) -> None:
        self._prior = prior
        self._blend = blend
        self._rows = rows
        self.weights = weights
        self._parts: list[Examples] = []

    def score(self, fold: Fold, fit: Fit, corrector: Corrector, parameters: Parameters) -> None:
        held = np.flatnonzero(fold.is_held & (self.weights > 0))
        views = BlendedViews(fold.estimates, fit, self._blend)
        for span, query in fold.estimates.queries(self._rows.take(held), _START.size):
            blended = _with_prior(views.score(query).scores, fold.estimates)
            own = Scores.of(query)
            corrector.score(query, ViewWeights(np.ones(1), np.zeros(1, np.int32), parameters), own)
            is_met = corrector.has_met(fold.estimates, parameters)
            yielding = np.where(is_met, blended, blended[:, is_met].max(axis=1, keepdims=True))
            yielding *= corrector.judges(query, parameters)[:, None]
            features = np.stack([yielding, own.values[:, 0]], axis=2)
            weights = self.weights[held[span]]
            self._parts.append(Examples.of(features, blended - yielding, _START, query.rows.labels, weights))

    @property
    def gain(self) -> float:
        """What the corrector adds to the log likelihood of the labels."""
        without = self._examples._replace(features=self._examples.features * _START.astype(np.float32))
        return self._best.log_likelihood - self._solution(without).log_likelihood

    def blend(self, place: int) -> Blend:
        """With the corrector, which has this `place` among the views."""
        kept, weight, _ = self._best.point.tolist()
        general = self._blend.general.copy()
        general[place] = weight
        return self._blend._replace(general=general, noise=self._best.noise, yielded=1 - kept)

    @cached_property
    def _examples(self) -> Examples:
        return Examples.joined(self._parts)

    @cached_property
    def _best(self) -> Solution:
        return self._solution(self._examples)

    def _solution(self, examples: Examples) -> Solution:
        """The biases stay as the blend has them: here all classes share one, which changes nothing."""
        guesses = self._prior[examples.classes[:, 0]]
        examples = examples._replace(classes=np.zeros_like(examples.classes))
        point = minimise(examples, np.append(_START, 0), _PULL, np.array([0, 0, -np.inf]))
        return allow_for_noise(examples, point, guesses)
