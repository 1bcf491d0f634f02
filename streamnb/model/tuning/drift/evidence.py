"""Two tests of one kind: do the recent labels surprise the whole past more than they would its prior alone?

While inputs mean what they did, evidence makes a label likelier on average, in whatever order the classes come.
"""

import numpy as np

from streamnb.arrays.jit import Flags, Floats, Int32s
from streamnb.model.rows import Rows
from streamnb.model.scoring.scorer import Scorer
from streamnb.model.scoring.weights import Fit
from streamnb.model.statistics.units import TINY
from streamnb.model.tuning.layout import WeightLayout
from streamnb.model.views.estimates import Estimates, Scores

CLEARLY = 10.0
"""Labels must be e^this times likelier one way than the other."""

BIAS = 0.02
"""A fit's own error can cost each label of one class this much."""

ACQUITTAL = 0.1
"""Trees that gain this much on each label still know its class."""

MAX_SURPRISE = 3.0
"""One label counts for no more than this, so that a few wrong ones prove nothing."""


def have_changed(rows: Rows, estimates: Estimates, fit: Fit, prior: Floats) -> bool:
    """Whether rows that come in runs are drift into their class, and not a backfill that is sorted by label.

    Trees have seen the rows or nothing like them, so they can only acquit.
    """
    if _gain(rows, Scorer(estimates, fit.uncorrected()), prior) >= -CLEARLY - BIAS * rows.size:
        return False
    return _gain(rows, Scorer(estimates, fit), prior) < ACQUITTAL * rows.size


def _gain(rows: Rows, scorer: Scorer, prior: Floats) -> float:
    gain = 0.0
    for _, query in scorer.estimates.queries(rows):
        posterior = np.zeros((query.rows.size, prior.size))
        scorer.score(query.rows).add_posterior(prior, 1.0, posterior)
        gain += float(_gains(posterior[:, None], prior, query.rows.labels)[0])
    return gain


def stale_fields(rows: Rows, estimates: Estimates, fit: Fit, prior: Floats) -> Flags:
    """[fields] those that by themselves mislead about these rows, under the modest weights that a fit starts from."""
    classes, fields = estimates.statistics.shape
    unfitted = WeightLayout.of(estimates.statistics, fit.views).unfitted(classes)
    gains = np.zeros(fields)
    for _, query in estimates.queries(rows, fields):
        scores = Scores.of(query, fields)
        for view, weights in unfitted.view_weights(unfitted.whole).items():
            if view.channel is not None and weights.values.any():
                view.score(query, weights._replace(slots=np.arange(fields, dtype=np.int32)), scores)
        odds = scores.values + prior
        odds = np.exp(odds - odds.max(axis=2, keepdims=True))
        gains += _gains(odds / odds.sum(axis=2, keepdims=True), prior, query.rows.labels)
    return gains < -CLEARLY


def _gains(posterior: Floats, prior: Floats, labels: Int32s) -> Floats:
    """[slots] the log of how much likelier `posterior` [rows, slots, classes] makes the labels than `prior` does."""
    is_known = np.isfinite(prior[labels])
    chances = posterior[is_known.nonzero()[0], :, labels[is_known]]
    gains = np.log(np.maximum(chances, TINY)) - prior[labels[is_known], None]
    sums: Floats = np.maximum(gains, -MAX_SURPRISE).sum(axis=0)
    return sums
