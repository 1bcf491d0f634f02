"""The last step of a fit: finds what is ordinary, from pool rows that are each scored as if unseen."""

import numpy as np

from streamnb.arrays.jit import Floats
from streamnb.model.scoring.familiarity import Signs, completed, signs_of, strangeness_of
from streamnb.model.scoring.norms import DOUBT, FAR_NUMBERS, FIELD_SIGNS, UNIT, Norms
from streamnb.model.scoring.scorer import BlendedViews, counted_prior
from streamnb.model.scoring.weights import Fit
from streamnb.model.statistics import Statistics
from streamnb.model.tuning.training import Training
from streamnb.model.views.estimates import Estimates
from streamnb.model.views.profiles import ProfileCache

MAX_ROWS = 2000
ENOUGH_ROWS = 1000
"""Each fold costs time, so no more are scored than hold so many."""

LEAST_ROWS = 20
"""With fewer of a sign, its norm is a guess."""

ORDINARY = 0.95
"""A sign's unit reaches from its median to this quantile."""

_LEAST_FIELD_UNITS = (0.7, 1.5, 0.05)
_LEAST_ROW_UNITS = (0.1, 0.3)
"""So that a sign which hardly varies does not swamp the others with a small change."""

DOUBT_SAY = 0.8
_LAST_STEP = 0.25
"""How far past the strangest sample familiarity reaches 0. Many may tie there, and the counts move between fits."""


def calibrated(fit: Fit, statistics: Statistics, training: Training) -> Fit:
    importance = training.folds.importance(MAX_ROWS, training.folds.first(ENOUGH_ROWS))
    if np.count_nonzero(importance) < LEAST_ROWS:
        return fit
    signs, weights = _held_out_signs(fit, training, importance)
    norms = _norms_of(signs, weights, statistics.shape.fields, has_text=bool(training.pool.is_long_text.any()))
    strangeness = strangeness_of(signs, completed(Estimates(statistics, ProfileCache(0)), norms))
    points, places = np.unique(strangeness.round(6), return_inverse=True)
    shares = np.bincount(places, weights)[::-1].cumsum()[::-1]
    return fit._replace(
        norms=norms._replace(
            strangeness=np.append(points, points[-1] + _LAST_STEP), shares=np.append(shares / shares[0], 0)
        )
    )


def _held_out_signs(fit: Fit, training: Training, importance: Floats) -> tuple[Signs, Floats]:
    """The signs of the rows that have any importance, and that of each."""
    parts = []
    weights = []
    count = 0
    for fold in training.folds.each(importance > 0):
        held = np.flatnonzero(fold.is_held & (importance > 0))
        views = BlendedViews(fold.estimates, fit._replace(parameters=training.without(fold)), fit.whole)
        prior = counted_prior(fold.estimates)
        for span, query in fold.estimates.queries(training.pool.rows.take(held)):
            likelihoods = views.score(query)
            probabilities = np.zeros((query.rows.size, prior.size))
            likelihoods.add_posterior(prior - np.logaddexp.reduce(prior), 1.0, probabilities)
            signs = signs_of(query.rows, likelihoods.scores, probabilities, fold.estimates)
            parts.append(signs._replace(rows=signs.rows + count))
            weights.append(importance[held[span]])
            count += query.rows.size
    return Signs(*map(np.concatenate, zip(*parts, strict=True))), np.concatenate(weights)


def _norms_of(signs: Signs, weights: Floats, fields: int, *, has_text: bool) -> Norms:
    """Only a text is strange for being hard to classify. In a table the classes often just overlap."""
    of_fields = np.zeros((fields, len(FIELD_SIGNS), 2))
    order = signs.places.argsort(kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(signs.places[order])) + 1):
        if own.size >= LEAST_ROWS:
            field, sign = divmod(signs.places[own[0]], len(FIELD_SIGNS))
            of_fields[field, sign] = _norm(signs.values[own], weights[signs.rows[own]], _LEAST_FIELD_UNITS[sign])
    of_rows = np.zeros((len(_LEAST_ROW_UNITS), 2))
    for sign in (FAR_NUMBERS, DOUBT) if has_text else (FAR_NUMBERS,):
        is_shown = ~np.isnan(signs.of_rows[:, sign])
        if np.count_nonzero(is_shown) >= LEAST_ROWS:
            of_rows[sign] = _norm(signs.of_rows[is_shown, sign], weights[is_shown], _LEAST_ROW_UNITS[sign])
    of_rows[DOUBT, UNIT] /= DOUBT_SAY
    return Norms.unfitted()._replace(of_fields=of_fields, of_rows=of_rows)


def _norm(values: Floats, weights: Floats, least_unit: float) -> tuple[float, float]:
    order = values.argsort()
    totals = weights[order].cumsum()
    median, ordinary = values[order[totals.searchsorted(totals[-1] * np.array([0.5, ORDINARY]))]]
    return median, max(ordinary - median, least_unit)
