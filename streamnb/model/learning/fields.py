"""The model's own numbers for fields. They close up after an eviction, since each takes room in every class."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamnb.arrays.jit import Flags, Floats, Int32s, Ints, inlined, kernel, wide
from streamnb.model.rows import NOWHERE, columns_of
from streamnb.samples.batch import Samples
from streamnb.samples.channels import field_of
from streamnb.samples.evidence import Numbers, Tokens

MAX_FIELDS = 4096
BYTES_PER_CLASS = 88
BYTES_PER_FIELD = 600
"""A field's totals and moments; its name, range and weights."""


class Found(NamedTuple):
    """The model's number for each of a batch's fields and columns, or NOWHERE."""

    numbers: Int32s
    columns: Int32s
    is_same: bool


class FieldNames:
    def __init__(self, max_bytes: int, names: Sequence[str] = ()) -> None:
        self._max_bytes = max_bytes
        self.names = list(names)
        self._numbers = {name: number for number, name in enumerate(names)}
        self._last: tuple[Sequence[str], Found] | None = None

    def __len__(self) -> int:
        return len(self.names)

    def nbytes(self, classes: int) -> int:
        return len(self.names) * (BYTES_PER_CLASS * classes + BYTES_PER_FIELD)

    def limit(self, classes: int) -> int:
        return min(max(self._max_bytes // (BYTES_PER_CLASS * classes + BYTES_PER_FIELD), 2), MAX_FIELDS)

    def find(self, names: Sequence[str]) -> Found:
        if self._last is None or self._last[0] is not names:
            numbers = [self._numbers.get(name, NOWHERE) for name in names]
            fields = np.array(numbers, np.int32)
            self._last = names, Found(fields, columns_of(fields), numbers == list(range(len(names))))
        return self._last[1]

    def choose(self, weights: Floats, candidates: Floats, classes: int) -> tuple[Flags, Flags]:
        """Which fields to evict and which candidates to admit: the commonest stay, the newest among equals."""
        limit = self.limit(classes)
        if len(self) + np.count_nonzero(candidates) <= limit:
            return np.zeros(len(self), np.bool_), candidates > 0
        everyone = np.concatenate([weights, candidates])
        kept = np.zeros(everyone.size, np.bool_)
        kept[np.argsort(everyone, kind="stable")[-(limit * 3 // 4) :]] = True
        kept &= everyone > 0
        return ~kept[: len(self)], kept[len(self) :]

    def admit(self, names: list[str]) -> None:
        self._numbers |= {name: number for number, name in enumerate(names, len(self.names))}
        self.names += names
        self._last = None

    def keep(self, kept: Ints) -> "FieldNames":
        return FieldNames(self._max_bytes, [self.names[number] for number in kept.tolist()])


def field_weights(samples: Samples, labels: Int32s) -> Floats:
    """For each of the samples' fields, the weight of the rows to be learned that have it."""
    tokens = samples.evidence.tokens
    numbers = samples.evidence.numbers
    weights = np.where(labels == NOWHERE, 0, samples.weights)
    totals = np.zeros(len(samples.plan.fields))
    last_rows = np.full(len(samples.plan.fields), NOWHERE)
    _add_field_weights(tokens, numbers, weights, last_rows, totals)
    return totals


@kernel
def _add_field_weights(tokens: Tokens, numbers: Numbers, weights: Floats, last_rows: Ints, totals: Floats) -> None:
    """Adds each row's weight once to each field that it has. `last_rows` [fields] is scratch."""
    for row in range(weights.size):
        for cell in range(tokens.starts[row], tokens.starts[row + 1]):
            _add_once(field_of(tokens.columns[cell]), row, weights, last_rows, totals)
        for cell in range(numbers.starts[row], numbers.starts[row + 1]):
            _add_once(wide(numbers.fields[cell]), row, weights, last_rows, totals)


@inlined
def _add_once(field: int, row: int, weights: Floats, last_rows: Ints, totals: Floats) -> None:
    if last_rows[field] != row:
        last_rows[field] = row
        totals[field] += weights[row]
