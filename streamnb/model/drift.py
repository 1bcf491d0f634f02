"""Leans on the recent past where it predicts better than the whole past.

Several *experts* answer: the lifetime model and a model of the latest samples, each with the class
shares of a longer or shorter past as its prior. They are mixed by the weights that best explain the
latest labels, each of which is scored by the experts as they stood before it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamnb.jit import Floats, Hashes, Int32s
from streamnb.model.fitting import CACHE_BYTES, Fit
from streamnb.model.judge import Judge, add_shares
from streamnb.model.number_scores import units_of
from streamnb.model.priors import log_prior
from streamnb.model.rows import NOWHERE, RowLog, Rows, State
from streamnb.model.scorer import Scorer
from streamnb.model.statistics import Statistics
from streamnb.model.token_scores import ProfileCache

RECENT = 1000
BLOCK, MAX_BLOCKS = 100, 3
"""The latest labels are tested a block at a time, and at most this many blocks in one review."""

LIFETIME, LATEST = 0, 1
EXPERTS = ((LIFETIME, 0), (LIFETIME, RECENT), (LIFETIME, BLOCK), (LATEST, RECENT), (LATEST, BLOCK))
"""Each expert's model, and over how many labels it takes its prior (0: all)."""

LOYALTY = 20
"""The lifetime expert starts with this many labels to its credit."""

CLEARLY = 4.0
"""A mix is used only if it makes the latest labels e^this times likelier than the lifetime expert does."""

LEAST_WEIGHT = 0.02


class Mix(NamedTuple):
    weights: Floats  # [experts]
    class_weights: Floats  # [experts, classes] for their priors
    latest: Statistics


class Review(NamedTuple):
    chances: Floats  # [labels, experts] the probability that each expert gave each label
    mix: Mix | None


class Window:
    """The latest samples, and how well the experts predicted them."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self.log = RowLog(keys=np.uint64)
        self.chances = np.empty((0, len(EXPERTS)))
        self.untested = 0
        self.is_amended = False

    def append(self, rows: Rows, keys: Hashes) -> None:
        room = RECENT + BLOCK * MAX_BLOCKS
        chosen = (rows.labels != NOWHERE).nonzero()[0]
        self.untested += chosen.size
        if chosen.size >= room:
            self.log = RowLog(keys=np.uint64)
        self.log.append(rows, chosen[-room:], keys=keys)
        if self.log.size > 2 * room or self.log.nbytes > self._max_bytes:
            fits = np.cumsum(self.log.sizes()[::-1])[:room] <= 0.8 * self._max_bytes
            self.log = self.log.only(np.arange(self.log.size - np.count_nonzero(fits), self.log.size))

    def withdraw(self, keys: Hashes) -> None:
        withdrawn = np.isin(self.log["keys"], keys) & (self.log["labels"] != NOWHERE)
        self.log["labels"][withdrawn] = NOWHERE
        self.is_amended |= bool(withdrawn.any())

    def review(self, statistics: Statistics, fit: Fit, classes: list[str]) -> Callable[[], Review]:
        """Takes what a review needs, so that it can run while learning goes on."""
        rows = self.log.rows.take((self.log["labels"] != NOWHERE).nonzero()[0])
        untested = max(min(self.untested, BLOCK * MAX_BLOCKS, rows.size - BLOCK), 0)
        past = statistics.restricted_to(rows.between(rows.size - untested, rows.size))
        # What came before a gap in the tests says little about the present.
        chances = self.chances[: 0 if self.untested > 2 * RECENT else None]
        self.untested, self.is_amended = 0, False
        return lambda: _review(rows, untested, past, fit, classes, chances)

    def state(self) -> State:
        log = self.log.only((self.log["labels"] != NOWHERE).nonzero()[0])
        return {
            "log": log.state(),
            "chances": self.chances,
            "untested": self.untested,
            "amended": self.is_amended,
        }

    def load(self, state: State) -> None:
        self.log.load(state["log"])
        self.chances, self.untested, self.is_amended = state["chances"], state["untested"], state["amended"]


def _review(
    rows: Rows, untested: int, past: Statistics, fit: Fit, classes: list[str], chances: Floats
) -> Review:
    if not labels_alternate(rows.labels[-RECENT:]):
        return Review(chances[:0], None)
    first, units, alive = rows.size - untested, units_of(past.moments), past.classes.copy()
    past.remove(rows.between(first, rows.size))
    latest, cache = past.emptied(), ProfileCache(CACHE_BYTES)
    latest.add(rows.between(max(first - RECENT, 0), first))
    for start in range(first, rows.size, BLOCK):
        stop = min(start + BLOCK, rows.size)
        block = rows.between(start, stop)
        judges = Judge(Scorer(past, cache, units), fit), Judge(Scorer(latest, cache), fit)
        tallies = [judge.weigh(block) for judge in judges]
        tested = np.empty((block.size, len(EXPERTS)))
        for expert, weights in enumerate(_class_weights(rows.between(0, start), past)):
            shares = np.zeros((block.size, len(classes)))
            add_shares(
                tallies[EXPERTS[expert][0]], log_prior(weights, alive, classes, past.settings), 1.0, shares
            )
            tested[:, expert] = shares[np.arange(block.size), block.labels]
        chances = np.concatenate([chances, np.maximum(tested, 1e-9)])[-RECENT:]
        past.add(block)
        latest.add(block)
        latest.remove(rows.between(max(start - RECENT, 0), max(stop - RECENT, 0)))
    weights = _mixing_weights(chances)
    return Review(chances, None if weights is None else Mix(weights, _class_weights(rows, past), latest))


def _class_weights(rows: Rows, lifetime: Statistics) -> Floats:
    size = lifetime.classes.size
    weights = [
        np.bincount(rows.labels[-span:], rows.weights[-span:], size) if span else lifetime.classes
        for _, span in EXPERTS
    ]
    return lifetime.scale * np.array(weights)


def labels_alternate(labels: Int32s) -> bool:
    """False for a backfill that is sorted by label, which looks like drift but seldom returns to a class."""
    if labels.size < BLOCK:
        return False
    shares = np.bincount(labels) / labels.size
    returns = np.count_nonzero(np.diff(labels)) - (np.count_nonzero(shares) - 1)
    return bool(returns >= max(5, 0.1 * labels.size * (1 - shares @ shares)))


def _mixing_weights(chances: Floats) -> Floats | None:
    """By expectation-maximisation. None unless the mix is clearly better than the lifetime expert."""
    weights, credit = np.full(len(EXPERTS), 1 / len(EXPERTS)), LOYALTY * np.eye(len(EXPERTS))[0]
    for _ in range(50):
        weights = (weights * ((1 / (chances @ weights)) @ chances) + credit) / (len(chances) + LOYALTY)
    weights[1:] *= weights[1:] >= LEAST_WEIGHT
    weights /= weights.sum()
    return weights if np.log(chances @ weights / chances[:, 0]).sum() > CLEARLY else None
