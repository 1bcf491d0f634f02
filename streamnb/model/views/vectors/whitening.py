"""A linear map after which a class's vectors vary about as much in every direction."""

from typing import NamedTuple, Self

import numpy as np

from streamnb.arrays.jit import Floats, Singles
from streamnb.model.saved import Saved, State
from streamnb.model.statistics.units import TINY
from streamnb.model.statistics.vector_sums import VectorSums, folded, signs

BORROWED = 2
"""The covariance is pulled towards a sphere by so many samples for each number."""

_FLOOR = 1e-7
"""Of a variance, as a share of that between the classes or of the largest. Below it, all is rounding."""

_LARGEST = 1e12


class Whitening(NamedTuple):
    """Scales each number, and then stretches the result along some directions."""

    scales: Singles  # [size]
    directions: Singles  # [size, count] orthonormal
    stretches: Singles  # [count] what each adds, as a multiple of what was there

    @classmethod
    def round(cls, sums: VectorSums, decay: float) -> Self:
        """Only the scales, which are all alike. Until classes have several samples, their means show the spread."""
        size = sums.squares.size
        between = float(sums.weights @ ((sums.means - center_of(sums)) ** 2).sum(axis=1) / sums.weights.sum())
        variance = (decay * sums.squares.sum() + BORROWED * between) / (_freedom(sums, decay) + BORROWED) / size
        scales = np.full(size, max(variance, _FLOOR / size) ** -0.5, np.float32)
        return cls(scales, np.zeros((size, 0), np.float32), np.zeros(0, np.float32))

    @classmethod
    def of(cls, sums: VectorSums, decay: float) -> Self:
        """By the shared covariance, with its numbers standardised. What is `left` of their variance is made 1."""
        size = sums.squares.size
        freedom = _freedom(sums, decay)
        variances = decay * sums.squares / max(freedom, 1)
        if variances.max() <= _FLOOR**2:
            return cls.round(sums, decay)
        scales = standard_scales(variances)
        values, directions = _largest_directions(decay / max(freedom, 1) * sums.scatter, scales)
        total = float(variances @ scales**2)
        others = max(total - values.sum(), 0) / max(size - values.size, 1)
        trust = freedom / (freedom + BORROWED * size)
        sphere = (1 - trust) * total / size
        floor = trust * others + sphere
        shrunk = trust * np.maximum(values, others) + sphere
        left = ((values / shrunk).sum() + (size - values.size) * others / floor) / size
        stretches = np.sqrt(floor / shrunk) - 1
        return cls(*(array.astype(np.float32) for array in (scales / np.sqrt(floor * left), directions, stretches)))

    @property
    def nbytes(self) -> int:
        return self.scales.nbytes + self.directions.nbytes

    def applied_to(self, vectors: Singles) -> Singles:
        """[vectors, size]"""
        scaled = vectors * self.scales
        stretched: Singles = (scaled @ self.directions * self.stretches) @ self.directions.T
        return scaled + stretched

    def state(self) -> State:
        return self._asdict()

    @classmethod
    def load(cls, saved: Saved, size: int) -> Self:
        directions = saved.floats("directions", size, None, low=-2, high=2, kind=np.float32)
        return cls(
            saved.floats("scales", size, low=0, high=_LARGEST, kind=np.float32),
            directions,
            saved.floats("stretches", directions.shape[1], low=-1, high=1, kind=np.float32),
        )


def standard_scales(variances: Floats) -> Floats:
    """What gives each number about the variance 1, but does not blow up one that hardly varies."""
    varying = variances[variances > _FLOOR**2]
    return (variances + (0.1 * np.median(varying) if varying.size else 1)) ** -0.5


def center_of(sums: VectorSums) -> Floats:
    center: Floats = sums.weights @ sums.means / max(sums.weights.sum(), TINY)
    return center


def _freedom(sums: VectorSums, decay: float) -> float:
    """A class's first sample only places its mean."""
    return float(np.maximum(decay * sums.weights - 1, 0).sum())


def _largest_directions(covariance: Floats, scales: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues and eigenvectors of a scaled covariance S, as far as its fold Y = S·Ω shows: S ≈ Y (ΩᵀY)⁺ Yᵀ."""
    size, rank = covariance.shape
    if rank == size:
        return _eigen(scales[:, None] * covariance * (signs(size) * scales))
    values, vectors = _eigen(folded(covariance.T * signs(size), rank))
    root = scales[:, None] * covariance @ (vectors / np.sqrt(values))
    values, vectors = _eigen(root.T @ root)
    return values, root @ (vectors / np.sqrt(values))


def _eigen(matrix: Floats) -> tuple[Floats, Floats]:
    """Those that are not rounding."""
    values, vectors = np.linalg.eigh(matrix)
    is_kept = values > _FLOOR * max(values.max(initial=0), TINY)
    return values[is_kept], vectors[:, is_kept]
