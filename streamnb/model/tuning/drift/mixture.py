"""The mixture of experts that is in force."""

from dataclasses import dataclass, field

import numpy as np

from streamnb.arrays.growing import padded
from streamnb.arrays.jit import Flags, Floats
from streamnb.model.learning.recent import ROOM, RecentSamples
from streamnb.model.numbering import Kept, Shape
from streamnb.model.saved import Saved, State
from streamnb.model.scoring.scorer import Scorer
from streamnb.model.scoring.weights import Fit
from streamnb.model.statistics import Statistics
from streamnb.model.tuning.drift.coverage import Coverage
from streamnb.model.tuning.drift.experts import EXPERTS, NAMES, WINDOWS, window_scorer
from streamnb.model.tuning.drift.recent_fit import RecentFit
from streamnb.model.views.estimates import Estimates
from streamnb.model.views.profiles import ProfileCache
from streamnb.settings import ModelSettings


@dataclass
class DriftMixture:
    """How much each expert counts, with what only the experts need."""

    weights: Floats  # [experts]
    class_weights: Floats  # [experts, classes] for their priors
    models: dict[int, Statistics]  # by span
    recent_fit: RecentFit | None
    is_stale: Flags  # [fields]
    coverages: dict[int, Coverage]  # by span
    next_serial: int  # of the first sample that the models lack
    room: int = ROOM  # for more samples, which bounds the models until the next review
    _scorers: dict[int, Scorer] = field(default_factory=dict)
    _fit: Fit | None = None

    @property
    def drift(self) -> float:
        """The share of each answer that comes from the recent past."""
        return 1 - float(self.weights[0])

    def resize(self, shape: Shape) -> None:
        self.class_weights = padded(self.class_weights, (len(EXPERTS), shape.classes))
        self.is_stale = padded(self.is_stale, (shape.fields,))
        for span in WINDOWS:
            self.models[span].resize(shape)
            self.coverages[span].ranges.resize(shape.fields)
        if self.recent_fit:
            self.recent_fit = self.recent_fit._replace(fit=self.recent_fit.fit.resized(shape))
        self._fit = None

    def reindex(self, kept: Kept) -> None:
        kept = kept.within(Shape(self.class_weights.shape[1], self.is_stale.size))
        self.class_weights = self.class_weights[:, kept.classes]
        self.is_stale = self.is_stale[kept.fields]
        for span in WINDOWS:
            self.models[span].reindex(kept)
            self.coverages[span].ranges.reindex(kept)
        if self.recent_fit:
            self.recent_fit = self.recent_fit._replace(fit=self.recent_fit.fit.reindexed(kept))

    def catch_up(self, recent: RecentSamples, next_serial: int) -> None:
        """Teaches its models the samples that have come since the review, so that a label counts at once."""
        if next_serial > self.next_serial and self.room > 0:
            rows = recent.since(self.next_serial)
            for span in WINDOWS:
                self.models[span].add(rows)
                self.coverages[span].extend(rows)
            self.next_serial = next_serial
            self.room = max(self.room - rows.size, 0)
            self._fit = None

    def scorers(self, fit: Fit, cache_bytes: int) -> dict[int, Scorer]:
        """A scorer for each of its models, by span."""
        if fit is not self._fit:
            estimates = {span: Estimates(model, ProfileCache(cache_bytes)) for span, model in self.models.items()}
            recent_fit = self.recent_fit.fit if self.recent_fit else None
            self._scorers = {span: window_scorer(span, own, fit, recent_fit) for span, own in estimates.items()}
            self._fit = fit
        return self._scorers

    def state(self) -> State:
        experts = zip(EXPERTS, self.weights.tolist(), self.class_weights, strict=True)
        return {
            "experts": {expert.name: {"weight": weight, "class_weights": prior} for expert, weight, prior in experts},
            "models": {NAMES[span]: model.state() for span, model in self.models.items()},
            "recent_fit": self.recent_fit and self.recent_fit.state(),
            "stale": self.is_stale,
            "coverages": {NAMES[span]: coverage.state() for span, coverage in self.coverages.items()},
            "next_serial": self.next_serial,
            "room": self.room,
        }

    @classmethod
    def load(cls, saved: Saved, settings: ModelSettings, shape: Shape) -> "DriftMixture":
        experts = [saved.part("experts").part(expert.name) for expert in EXPERTS]
        weights = np.array([expert.number("weight", 0, 1) for expert in experts])
        saved.require("experts", abs(weights.sum() - 1) < 1e-6, "their weights do not add up to 1")
        class_weights = np.array([expert.amounts("class_weights", shape.classes) for expert in experts])
        models = {span: Statistics(settings) for span in WINDOWS}
        for span, model in models.items():
            model.load(saved.part("models").part(NAMES[span]), shape)
        return cls(
            weights,
            class_weights,
            models,
            RecentFit.load(saved.part("recent_fit"), shape) if saved.has("recent_fit") else None,
            saved.array("stale", np.bool_, shape.fields),
            {span: Coverage.load(saved.part("coverages").part(NAMES[span]), shape.fields) for span in WINDOWS},
            saved.count("next_serial"),
            saved.count("room"),
        )
