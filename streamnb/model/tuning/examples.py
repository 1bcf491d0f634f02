"""Held-out scores, as the loss is summed over them."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from streamnb.arrays.jit import Floats, Int32s, Singles

CANDIDATES = 32
"""With more classes than this, a row is fitted against its likeliest."""

_CELLS_AT_ONCE = 2**18


class Examples(NamedTuple):
    """Each row has some candidate classes, of which the first is the right one."""

    features: Singles  # [rows, candidates, slots]
    offsets: Floats  # [rows, candidates]
    classes: Int32s  # [rows, candidates]
    weights: Floats  # [rows]

    @classmethod
    def of(cls, features: Floats, offsets: Floats, start: Floats, labels: Int32s, weights: Floats) -> Self:
        """Keeps each row's right class, and then its likeliest others by the weights in `start` [slots].

        `features` is [rows, classes, slots], and `offsets` [classes] or [rows, classes].
        """
        everyone = np.arange(labels.size)
        guesses = offsets + features @ start
        offsets = np.broadcast_to(offsets, guesses.shape)
        guesses[everyone, labels] = np.inf
        classes = np.argsort(-guesses, axis=1)[:, :CANDIDATES].astype(np.int32)
        kept = features[everyone[:, None], classes]
        kept_offsets = offsets[everyone[:, None], classes]
        if guesses.shape[1] > CANDIDATES:
            # The last candidate stands for all that were left out too.
            tail = np.sort(guesses, axis=1)[:, : 1 - CANDIDATES]
            with np.errstate(invalid="ignore"):
                kept_offsets[:, -1] += np.nan_to_num(np.log(np.exp(tail - tail[:, -1:]).sum(axis=1)))
        return cls((kept - kept[:, :1]).astype(np.float32), kept_offsets, classes, weights)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Concatenates the parts, and empties the list as it goes, so that they are never held twice."""
        size = sum(part.weights.size for part in parts)
        whole = [np.empty((size, *column.shape[1:]), column.dtype) for column in map(np.asarray, parts[0])]
        while parts:
            part = parts.pop()
            size -= part.weights.size
            for column, values in zip(whole, part, strict=True):
                column[size : size + part.weights.size] = values
        return cls(*whole)

    def spans(self) -> Iterator[slice]:
        """The rows, few enough at a time for their features to be copied."""
        step = max(_CELLS_AT_ONCE // self.features[0].size, 1)
        return (slice(first, first + step) for first in range(0, len(self.features), step))
