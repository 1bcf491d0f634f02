"""Minimises a penalised log loss over a few weights and one bias for each class."""

import math
from typing import NamedTuple

import numpy as np

from streamnb.arrays.jit import Flags, Floats, Singles, inlined, kernel, vector_kernel
from streamnb.arrays.logarithm import fast_log
from streamnb.model.tuning.examples import Examples

MAX_STEPS = 50
TOLERANCE = 1e-7

_NEGLIGIBLE = 1e-5
"""Less likely candidates are left out of the Hessian, which only steers. With many classes, that is most."""

SHARPNESS = 1.12 ** np.arange(10)
NOISE = np.append(0, np.geomspace(0.004, 0.4, 24))
"""The grid on which noise is looked for."""

CLEARLY = 5.0
"""Noise is allowed for only if that makes the labels e^this times likelier."""


def softmax(scores: Floats) -> Floats:
    """Of each row of `scores` [rows, candidates]."""
    odds = np.ascontiguousarray(scores.T)  # numpy is slow along short rows.
    odds = np.exp(odds - odds.max(axis=0))
    shares: Floats = np.ascontiguousarray((odds / odds.sum(axis=0)).T)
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


class Solution(NamedTuple):
    point: Floats
    noise: float
    """The share of labels that seem to be drawn from the prior, whatever the sample."""
    log_likelihood: float


def allow_for_noise(examples: Examples, point: Floats, guesses: Floats) -> Solution:
    """Finds the noise, and a sharper `point` to go with it. `guesses` [rows] is the prior of each row's label.

    Without noise, a few wrong labels on clear samples would make every answer timid.
    """
    evidence = _scores(examples._replace(offsets=np.zeros_like(examples.offsets)), point)
    chances = np.array([softmax(examples.offsets + sharpness * evidence)[:, 0] for sharpness in SHARPNESS]) + 1e-300
    likelihoods = np.zeros((NOISE.size, SHARPNESS.size))
    _mixed_likelihoods(chances, guesses, examples.weights, likelihoods)
    noise, sharpness = np.unravel_index(likelihoods.argmax(), likelihoods.shape)
    if noise == 0 or likelihoods.max() < likelihoods[0, 0] + CLEARLY:
        return Solution(point, 0.0, likelihoods[0, 0])
    return Solution(SHARPNESS[sharpness] * point, float(NOISE[noise]), likelihoods.max())


@vector_kernel
def _mixed_likelihoods(chances: Floats, guesses: Floats, weights: Floats, likelihoods: Floats) -> None:
    """Fills `likelihoods` [NOISE, SHARPNESS] from each label's `chances` [SHARPNESS, rows]."""
    for place, noise in enumerate(NOISE):
        for line in range(chances.shape[0]):
            total = 0.0
            for row in range(weights.size):
                total += weights[row] * fast_log((1 - noise) * chances[line, row] + noise * guesses[row])
            likelihoods[place, line] = total


def _scores(examples: Examples, point: Floats) -> Floats:
    size = examples.features.shape[2]
    blended = np.concatenate([examples.features[span].reshape(-1, size) @ point[:size] for span in examples.spans()])
    scores: Floats = examples.offsets + blended.reshape(examples.offsets.shape) + point[size:][examples.classes]
    return scores


def _derivatives(examples: Examples, shares: Floats, size: int) -> tuple[Floats, Floats]:
    """The gradient, which is the expected features less the right class's, and the Hessian, their covariance."""
    slots = examples.features.shape[2]
    gradient = np.zeros(size)
    hessian = np.zeros((size, size))
    for span in examples.spans():
        part = Examples._make(np.asarray(column)[span] for column in examples)
        deviations = np.empty((part.classes.size + 1, slots))
        count = _accumulate(part, shares[span], gradient, hessian, deviations)
        hessian[:slots, :slots] += deviations[:count].T @ deviations[:count]
    hessian[:slots, slots:] = hessian[slots:, :slots].T
    return gradient, hessian


@kernel
def _accumulate(examples: Examples, shares: Floats, gradient: Floats, hessian: Floats, deviations: Floats) -> int:
    """Adds to the gradient, and to the Hessian's lines for the biases.

    The rest is the square of `deviations`, which gets a line for each candidate that matters. Returns how many.
    """
    slots = examples.features.shape[2]
    mean = deviations[-1]
    count = 0
    for row in range(examples.weights.size):
        features = examples.features[row]
        classes = examples.classes[row]
        weight = examples.weights[row]
        _weighted_mean(features, shares[row], mean)
        for slot in range(slots):
            gradient[slot] += weight * (mean[slot] - features[0, slot])
        gradient[slots + classes[0]] -= weight
        for candidate in range(classes.size):
            mass = weight * shares[row, candidate]
            gradient[slots + classes[candidate]] += mass
            if shares[row, candidate] > _NEGLIGIBLE:
                line = hessian[slots + classes[candidate]]
                root = math.sqrt(mass)
                for slot in range(slots):
                    deviations[count, slot] = root * (features[candidate, slot] - mean[slot])
                    line[slot] += root * deviations[count, slot]
                for other in range(classes.size):
                    if shares[row, other] > _NEGLIGIBLE:
                        line[slots + classes[other]] += mass * ((other == candidate) - shares[row, other])
                count += 1
    return count


@inlined
def _weighted_mean(features: Singles, shares: Floats, mean: Floats) -> None:
    mean[:] = 0
    for candidate in range(shares.size):
        for slot in range(mean.size):
            mean[slot] += shares[candidate] * features[candidate, slot]
