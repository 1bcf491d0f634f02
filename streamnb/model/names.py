"""The model's own numbers for fields, which stay the same until a field is evicted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamnb.jit import Flags, Floats, Int32s
from streamnb.model.rows import NOWHERE, columns_of
from streamnb.samples.batch import Samples
from streamnb.samples.cells import CHANNELS

MAX_FIELDS = 4096
BYTES_PER_CLASS, BYTES_PER_FIELD = 88, 600
"""A field's totals and moments; its name, range and weights."""


class Found(NamedTuple):
    """The model's number for each of a batch's fields and columns, or NOWHERE."""

    numbers: Int32s
    columns: Int32s
    is_same: bool


class FieldNames:
    def __init__(self, max_bytes: int, names: Sequence[str | None] = ()) -> None:
        self._max_bytes = max_bytes
        self.names = list(names)
        """None where a field was evicted."""
        self._numbers: dict[str | None, int] = {name: number for number, name in enumerate(names) if name is not None}
        self._last: tuple[Sequence[str | None], Found] | None = None

    def __len__(self) -> int:
        return len(self._numbers)

    def nbytes(self, classes: int) -> int:
        return len(self.names) * (BYTES_PER_CLASS * classes + BYTES_PER_FIELD)

    def limit(self, classes: int) -> int:
        return min(max(self._max_bytes // (BYTES_PER_CLASS * classes + BYTES_PER_FIELD), 2), MAX_FIELDS)

    def find(self, names: Sequence[str | None]) -> Found:
        if self._last is None or self._last[0] is not names:
            numbers = [self._numbers.get(name, NOWHERE) for name in names]
            fields = np.array(numbers, np.int32)
            self._last = names, Found(fields, columns_of(fields), numbers == list(range(len(names))))
        return self._last[1]

    def choose(self, weights: Floats, candidates: Floats, classes: int) -> tuple[Flags, Flags]:
        """Which fields to evict and which candidates to admit: the commonest stay, the newest among equals."""
        in_use = np.array([name is not None for name in self.names], np.bool_)
        limit = self.limit(classes)
        if len(self) + np.count_nonzero(candidates) <= limit:
            return np.zeros_like(in_use), candidates > 0
        everyone = np.concatenate([np.where(in_use, weights, 0), candidates])
        kept = np.zeros(everyone.size, np.bool_)
        kept[np.argsort(everyone, kind="stable")[-(limit * 3 // 4) :]] = True
        kept &= everyone > 0
        return in_use & ~kept[: in_use.size], kept[in_use.size :]

    def admit(self, names: list[str]) -> None:
        free = [number for number, name in enumerate(self.names) if name is None][::-1]
        for name in names:
            if not free:
                free.append(len(self.names))
                self.names.append(None)
            number = self._numbers[name] = free.pop()
            self.names[number] = name
        self._last = None

    def drop(self, dropped: Flags) -> None:
        for number in dropped.nonzero()[0].tolist():
            self._numbers.pop(self.names[number], None)
            self.names[number] = None
        self._last = None


def field_weights(samples: Samples, labels: Int32s) -> Floats:
    """For each of the samples' fields, the weight of the rows to be learned that have it."""
    tokens, numbers = samples.evidence.tokens, samples.evidence.numbers
    weights, size = np.where(labels == NOWHERE, 0, samples.weights), len(samples.plan.fields)
    fields = tokens.columns[: tokens.starts[-1]] // CHANNELS
    rows = np.arange(samples.size).repeat(np.diff(tokens.starts))
    first = (np.diff(fields, prepend=NOWHERE) != 0) | (np.diff(rows, prepend=NOWHERE) != 0)
    with_tokens = np.bincount(fields[first], weights[rows[first]], size)
    with_numbers = np.bincount(numbers.fields[: numbers.starts[-1]], weights.repeat(np.diff(numbers.starts)), size)
    return np.maximum(with_tokens, with_numbers).astype(float)
