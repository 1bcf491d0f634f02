"""Minimises a smooth convex function of many variables, by L-BFGS (Nocedal and Wright, algorithm 7.4)."""

from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from streamnb.arrays.jit import Singles

_REMEMBERED = 5
_HALVINGS = 12


def descend(loss: Callable[[Singles], tuple[float, Singles]], point: Singles, steps: int) -> Singles:
    """Takes up to so many steps from `point`. `loss` gives the value and the gradient."""
    value, gradient = loss(point)
    history: deque[tuple[Singles, Singles]] = deque(maxlen=_REMEMBERED)
    for _ in range(steps):
        step = -_over_curvature(gradient, history)
        for _ in range(_HALVINGS):
            next_value, next_gradient = loss(point + step)
            if next_value < value:
                break
            step /= 2
        if next_value >= value or np.vdot(step, next_gradient - gradient) <= 0:
            break
        history.append((step, next_gradient - gradient))
        point = point + step
        value = next_value
        gradient = next_gradient
    return point


def _over_curvature(gradient: Singles, history: Sequence[tuple[Singles, Singles]]) -> Singles:
    """The gradient times the inverse Hessian that the last steps, with their changes in the gradient, suggest."""
    if not history:
        return gradient / max(float(np.linalg.norm(gradient)), 1e-30)
    direction = gradient.copy()
    amounts = []
    for step, change in reversed(history):
        amounts.append(np.vdot(step, direction) / np.vdot(step, change))
        direction -= amounts[-1] * change
    step, change = history[-1]
    direction *= np.vdot(step, change) / np.vdot(change, change)
    for step, change in history:
        direction += (amounts.pop() - np.vdot(change, direction) / np.vdot(step, change)) * step
    return direction
