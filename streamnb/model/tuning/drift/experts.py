"""The experts that can answer under drift."""

from typing import NamedTuple

from streamnb.arrays.jit import Flags, Floats
from streamnb.model.rows import Rows, without_fields
from streamnb.model.scoring.scorer import Likelihoods, Scorer
from streamnb.model.scoring.weights import Fit
from streamnb.model.tuning.layout import WeightLayout
from streamnb.model.views.estimates import Estimates

# Spans: how many of the latest samples something knows.
LIFETIME = 0
RECENT = 1000
FRESH = 300
BLOCK = 100

MUTED = -1
"""In place of a span: the lifetime model, without its stale fields."""

WINDOWS = (RECENT, FRESH)
NAMES = {LIFETIME: "lifetime", RECENT: "recent", FRESH: "fresh", BLOCK: "latest", MUTED: "muted"}
_TEMPERS = {0.5: "timid ", 1.0: "", 2.0: "bold "}


class Expert(NamedTuple):
    """A model, with the class shares of some span as its prior. Its scores are multiplied by its sharpness."""

    model: int
    prior: int
    sharpness: float = 1.0

    @property
    def name(self) -> str:
        return f"{_TEMPERS[self.sharpness]}{NAMES[self.model]} model, {NAMES[self.prior]} prior"

    @property
    def window(self) -> int:
        """The span of samples that a request must resemble, for this expert to speak of it."""
        return FRESH if self.model == FRESH or self.prior == BLOCK else RECENT


EXPERTS = (
    Expert(LIFETIME, LIFETIME),
    *(Expert(model, prior) for model in (LIFETIME, *WINDOWS) for prior in (RECENT, BLOCK)),
    Expert(MUTED, LIFETIME),
    *(Expert(model, BLOCK, sharpness=0.5) for model in WINDOWS),
    Expert(RECENT, RECENT, sharpness=2.0),
)


class Opinions(dict[int, Likelihoods]):
    """What each model makes of some rows. One scores them only if it is asked."""

    def __init__(self, rows: Rows, scorers: dict[int, Scorer], is_stale: Flags) -> None:
        self._rows = rows
        self._scorers = scorers
        self._is_stale = is_stale

    def add_posterior(self, expert: Expert, prior: Floats, weight: float, probabilities: Floats) -> None:
        self[expert.model].add_posterior(prior, weight, probabilities, expert.sharpness)

    def __missing__(self, model: int) -> Likelihoods:
        rows = self._rows
        lifetime = self._scorers[LIFETIME]
        if model != MUTED:
            self[model] = self._scorers[model].score(rows)
        elif self._is_stale.any():
            self[model] = lifetime.score(without_fields(rows, self._is_stale))
        else:
            self[model] = self[LIFETIME]
        return self[model]


def window_scorer(span: int, estimates: Estimates, lifetime_fit: Fit, recent_fit: Fit | None) -> Scorer:
    """Scores by a window's model. Weights that were fitted on more samples trust a few hundred too far."""
    if span == FRESH:
        return Scorer(estimates, WeightLayout.of(estimates.statistics, lifetime_fit.views).unfitted(estimates.classes))
    return Scorer(estimates, recent_fit or lifetime_fit.uncorrected())
