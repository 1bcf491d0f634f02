"""The experts that can answer under drift, and the mixture of them that is in force."""

from typing import NamedTuple

import numpy as np

from streamnb.arrays.growing import padded
from streamnb.arrays.jit import Floats, Ints
from streamnb.model.numbering import Shape
from streamnb.model.saved import Saved, State
from streamnb.model.scoring.scorer import Scorer
from streamnb.model.scoring.weights import Fit
from streamnb.model.statistics import Statistics
from streamnb.model.tuning.layout import WeightLayout
from streamnb.model.views.estimates import Estimates
from streamnb.model.views.profiles import ProfileCache
from streamnb.settings import ModelSettings

# Spans: how many of the latest samples something knows.
LIFETIME = 0
RECENT = 1000
FRESH = 300
BLOCK = 100

_SPAN_NAMES = {LIFETIME: "lifetime", RECENT: "recent", FRESH: "fresh", BLOCK: "latest"}


class Expert(NamedTuple):
    """A model of one span, with the class shares of another as its prior."""

    model: int
    prior: int

    @property
    def name(self) -> str:
        return f"{_SPAN_NAMES[self.model]} model, {_SPAN_NAMES[self.prior]} prior"


EXPERTS = (
    Expert(LIFETIME, LIFETIME),
    *(Expert(model, prior) for model in (LIFETIME, RECENT, FRESH) for prior in (RECENT, BLOCK)),
)


def scorer_for(span: int, estimates: Estimates, fit: Fit) -> Scorer:
    """Scores by a span's model. Weights that were fitted on the whole past trust a few hundred samples too far."""
    if span == FRESH:
        fit = WeightLayout.of(estimates.statistics, fit.views).unfitted(estimates.classes)
    return Scorer(estimates, fit if span == LIFETIME else fit.uncorrected())


class DriftMixture:
    """How much each expert counts, with the models and priors that only the experts need."""

    def __init__(self, weights: Floats, class_weights: Floats, models: dict[int, Statistics]) -> None:
        self.weights = weights
        """[experts]"""
        self.class_weights = class_weights
        """[experts, classes] for their priors."""
        self._models = models

    @property
    def drift(self) -> float:
        """The share of each answer that comes from the recent past."""
        return 1 - float(self.weights[0])

    def resize(self, shape: Shape) -> None:
        self.class_weights = padded(self.class_weights, (len(EXPERTS), shape.classes))
        for model in self._models.values():
            model.resize(shape)

    def reindex(self, kept_fields: Ints) -> None:
        for model in self._models.values():
            model.reindex(kept_fields[kept_fields < model.shape.fields])

    def scorers(self, fit: Fit, cache_bytes: int) -> dict[int, Scorer]:
        """A scorer for each of its models, by span."""
        return {
            span: scorer_for(span, Estimates(model, ProfileCache(cache_bytes)), fit)
            for span, model in self._models.items()
        }

    def state(self) -> State:
        experts = zip(EXPERTS, self.weights.tolist(), self.class_weights, strict=True)
        return {
            "experts": {expert.name: {"weight": weight, "class_weights": prior} for expert, weight, prior in experts},
            "models": {_SPAN_NAMES[span]: model.state() for span, model in self._models.items()},
        }

    @classmethod
    def load(cls, saved: Saved, settings: ModelSettings, shape: Shape) -> "DriftMixture":
        experts = [saved.part("experts").part(expert.name) for expert in EXPERTS]
        weights = np.array([expert.number("weight", 0, 1) for expert in experts])
        saved.require("experts", abs(weights.sum() - 1) < 1e-6, "their weights do not add up to 1")
        class_weights = np.array([expert.amounts("class_weights", shape.classes) for expert in experts])
        models = {span: Statistics(settings) for span in (RECENT, FRESH)}
        for span, model in models.items():
            model.load(saved.part("models").part(_SPAN_NAMES[span]), shape)
        return cls(weights, class_weights, models)
