"""Trains the views' own parameters on the pool, once for each fold that asks."""

from streamnb.arrays.jit import Floats
from streamnb.model.statistics import Statistics
from streamnb.model.tuning.folds import Fold, Folds
from streamnb.model.views.view import Corrector, Parameters, TrainingSet, View


class Training:
    """Gives every view's parameters, in order. Those of a corrector are still unfitted."""

    def __init__(self, views: tuple[View, ...], pool: TrainingSet, folds: Folds) -> None:
        self.pool = pool
        self.folds = folds
        self.importance = folds.importance(pool.rows.size)
        self._trainers = {view: None if isinstance(view, Corrector) else view.fit(pool) for view in views}
        self._by_fold: dict[int, tuple[Parameters, ...]] = {}

    def without(self, fold: Fold) -> tuple[Parameters, ...]:
        if fold.number not in self._by_fold:
            self._by_fold[fold.number] = self._trained(self.importance * ~fold.is_held, fold.estimates.statistics)
        return self._by_fold[fold.number]

    def on_all(self, statistics: Statistics) -> tuple[Parameters, ...]:
        return self._trained(self.importance, statistics)

    def _trained(self, importance: Floats, statistics: Statistics) -> tuple[Parameters, ...]:
        return tuple(
            train(importance, statistics) if train else view.unfitted for view, train in self._trainers.items()
        )
