"""The model's own numbers for fields. They close up after an eviction, since each takes room in every class."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamnb.arrays.jit import Flags, Floats, Int32s, Ints, inlined, kernel, wide
from streamnb.model.numbering import NOWHERE, translate
from streamnb.model.rows import Rows, renumbered_vectors
from streamnb.samples.batch import Samples
from streamnb.samples.channels import columns_of, field_of
from streamnb.samples.evidence import Numbers, Tokens

MAX_FIELDS = 4096
BYTES_PER_CLASS = 88
"""For a field's totals and moments."""

BYTES_PER_FIELD = 600
"""For its name, range and weights."""


class FieldNumbers(NamedTuple):
    """The model's number for each of a batch's fields and columns, or NOWHERE."""

    fields: Int32s
    columns: Int32s
    are_unchanged: bool


class Fields:
    """Numbers fields, and chooses which ones get the limited room."""

    def __init__(self, max_bytes: int, names: Sequence[str] = ()) -> None:
        self._max_bytes = max_bytes
        self.names = list(names)
        self._numbers = {name: number for number, name in enumerate(names)}
        self._last_names: Sequence[str] | None = None
        self._last_found: FieldNumbers

    def __len__(self) -> int:
        return len(self.names)

    def nbytes(self, classes: int) -> int:
        return len(self.names) * _field_bytes(classes)

    def limit(self, classes: int) -> int:
        return min(max(self._max_bytes // _field_bytes(classes), 2), MAX_FIELDS)

    def find(self, names: Sequence[str]) -> FieldNumbers:
        """Looks up a batch's fields. Batches of one layout share their `names`, so the last answer is kept."""
        if names is not self._last_names:
            numbers = [self._numbers.get(name, NOWHERE) for name in names]
            fields = np.array(numbers, np.int32)
            self._last_names = names
            self._last_found = FieldNumbers(fields, columns_of(fields), numbers == list(range(len(names))))
        return self._last_found

    def rows_of(self, samples: Samples, labels: Int32s) -> Rows:
        """The samples in this numbering. Only the numbers' fields are sure to be a copy."""
        tokens = samples.evidence.tokens
        numbers = samples.evidence.numbers
        found = self.find(samples.plan.fields)
        if not found.are_unchanged:
            tokens = Tokens(tokens.starts, translate(tokens.columns[: tokens.starts[-1]], found.columns), tokens.hashes)
        numbers = Numbers(numbers.starts, translate(numbers.fields[: numbers.starts[-1]], found.fields), numbers.values)
        vectors = renumbered_vectors(samples.vectors, found.fields)
        return Rows(tokens, numbers, labels, samples.weights, samples.evidence.spellings, vectors)

    def choose(self, weights: Floats, candidates: Floats, classes: int) -> tuple[Flags, Flags]:
        """Which fields to evict and which candidates to admit: the commonest stay, the newest among equals."""
        limit = self.limit(classes)
        if len(self) + np.count_nonzero(candidates) <= limit:
            return np.zeros(len(self), np.bool_), candidates > 0
        everyone = np.concatenate([weights, candidates])
        stays = np.zeros(everyone.size, np.bool_)
        stays[np.argsort(everyone, kind="stable")[-(limit * 3 // 4) :]] = True
        stays &= everyone > 0
        return ~stays[: len(self)], stays[len(self) :]

    def admit(self, names: list[str]) -> None:
        self._numbers |= {name: number for number, name in enumerate(names, len(self.names))}
        self.names += names
        self._last_names = None

    def only(self, kept: Ints) -> "Fields":
        return Fields(self._max_bytes, [self.names[number] for number in kept.tolist()])


def _field_bytes(classes: int) -> int:
    return BYTES_PER_CLASS * classes + BYTES_PER_FIELD


def field_weights(samples: Samples, labels: Int32s) -> Floats:
    """For each of the samples' fields, the weight of the rows to be learned that have it."""
    weights = np.where(labels == NOWHERE, 0, samples.weights)
    totals = np.zeros(len(samples.plan.fields))
    last_rows = np.full(totals.size, NOWHERE)
    _add_field_weights(samples.evidence.tokens, samples.evidence.numbers, weights, last_rows, totals)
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
