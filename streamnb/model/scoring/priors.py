"""How likely each class is before any evidence."""

import numpy as np

from streamnb.arrays.jit import Floats
from streamnb.samples.labels import by_class
from streamnb.settings import ModelSettings


def log_prior(weights: Floats, alive: Floats, classes: list[str], settings: ModelSettings) -> Floats:
    """The log of each class's prior, from its weight. It is minus infinity for a class with nothing in `alive`."""
    shares = weights + (1e-300 if settings.prior == "empirical" else settings.alpha)
    if settings.prior == "uniform" or settings.text == "complement":
        shares = np.ones_like(weights)
    elif isinstance(settings.prior, dict):
        named = by_class(settings.prior, classes)
        given = np.array([named.get(name, 0.0) for name in classes]) * (alive > 0)
        others = shares * ((given == 0) & (alive > 0))
        shares = given + max(1 - given.sum(), 1e-12) * others / max(others.sum(), 1e-300) + 1e-300
    return np.where(alive > 0, np.log(shares) - np.log(shares[alive > 0].sum()), -np.inf)
