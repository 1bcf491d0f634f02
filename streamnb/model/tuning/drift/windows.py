"""Models of the last so many samples, as they stood at some row of the recent ones."""

import numpy as np

from streamnb.arrays.jit import Flags, Floats, Ints
from streamnb.model.learning.mending import fences_for
from streamnb.model.learning.recent import ROOM, in_span
from streamnb.model.rows import Rows
from streamnb.model.statistics import Statistics
from streamnb.model.tuning.drift.experts import WINDOWS


class Windows:
    """One model for each span. They have fences of their own, since the scale of a number may be what has changed."""

    def __init__(self, rows: Rows, is_news: Flags, lifetime: Statistics) -> None:
        """`is_news` [rows] is False for a row that says nothing of the present, and only tops up its class."""
        self._rows = rows
        self._is_news = is_news
        self.stop = 0
        """The row that they stand before."""
        self._is_held = {span: np.zeros(rows.size, np.bool_) for span in WINDOWS}
        self.models = {span: lifetime.emptied() for span in WINDOWS}
        fences = fences_for(rows, lifetime.shape.fields)
        for model in self.models.values():
            model.fences = fences

    def move_to(self, stop: int) -> None:
        """Makes each model hold its span of the rows before `stop`."""
        self.stop = stop
        for span, model in self.models.items():
            is_held = np.zeros(self._rows.size, np.bool_)
            is_held[:stop] = in_span(self._rows.labels[:stop], span, self._is_news[:stop])
            model.add(self._rows.where(is_held & ~self._is_held[span]))
            model.remove(self._rows.where(self._is_held[span] & ~is_held))
            self._is_held[span] = is_held

    def rows_in(self, span: int) -> Rows:
        return self._rows.where(self._is_held[span])

    def latest(self, span: int) -> Ints:
        """The last rows that are news. Any before the last ROOM were kept for their class, and are no fair sample."""
        rows = self._is_news.nonzero()[0][-ROOM:]
        return rows[rows < self.stop][-span:]

    def class_weights(self, span: int) -> Floats:
        rows = self.latest(span)
        classes = self.models[WINDOWS[0]].shape.classes
        return np.bincount(self._rows.labels[rows], self._rows.weights[rows], classes).astype(np.float64)

    def tidied(self) -> dict[int, Statistics]:
        """The models, without the tokens of the rows that they have let go."""
        for model in self.models.values():
            model.counts.drop_withdrawn()
        return self.models
