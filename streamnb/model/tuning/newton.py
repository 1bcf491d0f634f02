"""Minimises a penalised log loss over a few weights and one bias for each class."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.arrays.jit import Flags, Floats, Int32s, kernel

MAX_STEPS = 50
TOLERANCE = 1e-7
_CELLS_AT_ONCE = 2**18

SHARPNESS = 1.12 ** np.arange(10)
NOISE = np.append(0, np.geomspace(0.004, 0.4, 24))
"""The grid on which noise is looked for."""

CLEARLY = 5.0
"""Noise is allowed for only if that makes the labels e^this times likelier."""


class Examples(NamedTuple):
    """What the loss is summed over. Each row has some candidate classes, of which the first is the right one."""

    features: NDArray[np.float32]  # [rows, candidates, slots]
    offsets: Floats  # [rows, candidates]
    classes: Int32s  # [rows, candidates]
    weights: Floats  # [rows]

    def spans(self) -> Iterator[slice]:
        """The rows, few enough at a time for their features to be copied."""
        step = max(_CELLS_AT_ONCE // self.features[0].size, 1)
        return (slice(first, first + step) for first in range(0, len(self.features), step))


def softmax(scores: Floats) -> Floats:
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    shares: Floats = odds / odds.sum(axis=-1, keepdims=True)
    return shares


def minimise(examples: Examples, start: Floats, penalty: float, floor: Floats) -> Floats:
    """Takes damped Newton steps from `start` (the weights, then the biases), which the penalty pulls towards."""

    def loss_at(point: Floats) -> tuple[float, Floats]:
        shares = softmax(_scores(examples, point))
        misses = -np.log(np.maximum(shares[:, 0], 1e-300))
        return float(examples.weights @ misses + penalty / 2 * np.sum((point - start) ** 2)), shares

    point = start
    loss, shares = loss_at(start)
    for _ in range(MAX_STEPS):
        step = _newton_step(examples, shares, point - start, penalty, point <= floor)
        for length in 0.5 ** np.arange(30):
            trial = np.maximum(point - length * step, floor)
            trial_loss, shares = loss_at(trial)
            if trial_loss <= loss:
                break
        else:
            break
        gain = loss - trial_loss
        point = trial
        loss = trial_loss
        if gain < TOLERANCE * len(shares):
            break
    return point


def _newton_step(examples: Examples, shares: Floats, moved: Floats, penalty: float, is_at_floor: Flags) -> Floats:
    """What to subtract from the point. A weight at its floor stays there, unless the loss would have it rise."""
    gradient, hessian = _derivatives(examples, shares, moved.size)
    gradient += penalty * moved
    hessian[np.diag_indices(moved.size)] += penalty
    is_free = ~is_at_floor | (gradient < 0)
    if not is_free.all():
        hessian = hessian[np.ix_(is_free, is_free)]
    step = np.zeros(moved.size)
    step[is_free] = np.linalg.solve(hessian, gradient[is_free])
    return step


def allow_for_noise(examples: Examples, point: Floats, prior: Floats) -> tuple[Floats, float]:
    """A sharper `point`, and the share of labels that seem to be drawn from the prior whatever the sample.

    Without that share, a few wrong labels on clear samples would make every answer timid.
    """
    evidence = _scores(examples._replace(offsets=np.zeros_like(examples.offsets)), point)
    guesses = prior[examples.classes[:, 0]]
    chances = np.array([softmax(examples.offsets + sharpness * evidence)[:, 0] for sharpness in SHARPNESS])
    mixed = (1 - NOISE[:, None, None]) * chances + NOISE[:, None, None] * guesses
    likelihoods = np.log(np.maximum(mixed, 1e-300)) @ examples.weights
    likelihoods[0, 0] += CLEARLY
    noise, sharpness = np.unravel_index(likelihoods.argmax(), likelihoods.shape)
    return (SHARPNESS[sharpness] * point, float(NOISE[noise])) if noise else (point, 0.0)


def _scores(examples: Examples, point: Floats) -> Floats:
    size = examples.features.shape[2]
    blended = np.concatenate([examples.features[span].reshape(-1, size) @ point[:size] for span in examples.spans()])
    scores: Floats = examples.offsets + blended.reshape(examples.offsets.shape) + point[size:][examples.classes]
    return scores


def _derivatives(examples: Examples, shares: Floats, size: int) -> tuple[Floats, Floats]:
    """The gradient, which is the expected features less the right class's, and the Hessian, their covariance."""
    count = examples.features.shape[2]
    gradient = np.zeros(size)
    hessian = np.zeros((size, size))
    for span in examples.spans():
        features = examples.features[span]
        classes = examples.classes[span]
        weights = examples.weights[span]
        centered = features - shares[span, None, :] @ features
        weighted = (centered * (weights[:, None] * shares[span])[:, :, None]).reshape(-1, count)
        gradient[:count] -= weights @ centered[:, 0]
        hessian[:count, :count] += weighted.T @ centered.reshape(-1, count)
        hessian[:count, count:] += [np.bincount(classes.ravel(), line, size - count) for line in weighted.T]
    hessian[count:, :count] = hessian[:count, count:].T

    class_mass = np.bincount(examples.classes.ravel(), (examples.weights[:, None] * shares).ravel(), size - count)
    _subtract_products(examples.classes, shares, examples.weights, hessian, count)
    hessian[range(count, size), range(count, size)] += class_mass
    gradient[count:] = class_mass - np.bincount(examples.classes[:, 0], examples.weights, size - count)
    return gradient, hessian


@kernel
def _subtract_products(classes: Int32s, shares: Floats, weights: Floats, hessian: Floats, first: int) -> None:
    """Subtracts the product of each two candidates' shares at the place of their biases, which start at `first`."""
    for row in range(weights.size):
        for one in range(classes.shape[1]):
            line = hessian[first + classes[row, one]]
            mass = weights[row] * shares[row, one]
            for other in range(classes.shape[1]):
                line[first + classes[row, other]] -= mass * shares[row, other]
