"""Weights, margins and trees for the recent model, since those of the whole past have learned the old meaning."""

from typing import NamedTuple, Self

import numpy as np

from streamnb.arrays.hashing import U64
from streamnb.model.learning.pool import Pool, fingerprints_of
from streamnb.model.numbering import Shape
from streamnb.model.rows import Rows
from streamnb.model.saved import Saved, State
from streamnb.model.scoring.weights import Fit
from streamnb.model.statistics import Statistics
from streamnb.model.tuning.fit import FieldFacts, fit
from streamnb.model.views import AUTO_VIEWS

LEAST_PAUSE = 300
GROWTH = 0.3
"""The next is due after so many samples, or once the drift has lasted longer by this share."""


class RecentFit(NamedTuple):
    """A fit to the recent samples alone. Samples are counted by their serials."""

    fit: Fit
    first_serial: int  # at the first such fit of this drift
    due_serial: int

    @classmethod
    def after(cls, last: Self | None, fit: Fit, serial: int) -> Self:
        first = last.first_serial if last else serial
        return cls(fit, first, serial + max(LEAST_PAUSE, int(GROWTH * (serial - first))))

    def state(self) -> State:
        return self._asdict() | {"fit": self.fit.state()}

    @classmethod
    def load(cls, saved: Saved, shape: Shape) -> Self:
        fitted = Fit.load(saved.part("fit"), AUTO_VIEWS, shape)
        return cls(fitted, saved.count("first_serial"), saved.count("due_serial"))


def fit_window(window: Statistics, rows: Rows, classes: list[str], fields: FieldFacts, max_bytes: int) -> Fit:
    """Fits a model on the `rows` that it holds, which take at most `max_bytes`."""
    pool = Pool(2 * max_bytes)
    pool.resize(classes)
    pool.offer(rows, fingerprints_of(rows, np.arange(rows.size, dtype=U64)), np.zeros(rows.size))
    return fit(window, AUTO_VIEWS, pool.draw(fields.hashes), fields, max_bytes // 2, with_norms=False)
