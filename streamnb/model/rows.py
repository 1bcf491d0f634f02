"""Samples in a model's own numbering of classes and fields."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamnb.arrays.hashing import U64
from streamnb.arrays.jit import Flags, Floats, Int32s, Ints, kernel
from streamnb.model.cells import Cells
from streamnb.model.numbering import NOWHERE, Renumbering, translate
from streamnb.samples.channels import columns_of, field_of
from streamnb.samples.evidence import Numbers, Spellings, Tokens
from streamnb.samples.vectors import Vectors

NO_SPELLINGS = Spellings(np.empty(0, np.int32), np.empty(0, np.uint8))


class Rows(NamedTuple):
    """What the model learns from and scores. Any label, column or field may be NOWHERE."""

    tokens: Tokens
    numbers: Numbers
    labels: Int32s  # [rows]
    weights: Floats  # [rows]
    spellings: Spellings = NO_SPELLINGS
    vectors: Vectors | None = None

    @property
    def size(self) -> int:
        return self.labels.size

    @property
    def is_labeled(self) -> Flags:
        is_labeled: Flags = self.labels != NOWHERE
        return is_labeled

    @property
    def has_numbers(self) -> bool:
        return bool(self.numbers.starts[-1] > self.numbers.starts[0])

    def between(self, first: int, stop: int) -> "Rows":
        """Some consecutive rows, in the same arrays."""
        return Rows(
            Tokens(self.tokens.starts[first : stop + 1], self.tokens.columns, self.tokens.hashes),
            Numbers(self.numbers.starts[first : stop + 1], self.numbers.fields, self.numbers.values),
            self.labels[first:stop],
            self.weights[first:stop],
            self.spellings,
            self.vectors and self.vectors._replace(starts=self.vectors.starts[first : stop + 1]),
        )

    def take(self, chosen: Ints) -> "Rows":
        """A copy of the chosen rows, which shares the text of their spellings."""
        tokens = Cells.empty().extended(0, Cells.of(self.tokens), chosen).as_tokens()
        spellings = self.spellings
        if spellings.starts.size:
            spellings = spellings._replace(starts=np.empty(tokens.starts[-1], np.int32))
            _take_cells(self.tokens.starts, self.spellings.starts, chosen, spellings.starts)
        return Rows(
            tokens,
            Cells.empty().extended(0, Cells.of(self.numbers), chosen).as_numbers(),
            self.labels[chosen],
            self.weights[chosen],
            spellings,
            self.vectors and Cells.empty().extended(0, Cells.of(self.vectors), chosen).as_vectors(),
        )

    def where(self, is_wanted: Flags) -> "Rows":
        return self.take(is_wanted.nonzero()[0])

    def renumbered(self, renumbering: Renumbering) -> "Rows":
        """Another model's rows, as this one would hold them."""
        columns = self.tokens.columns[: self.tokens.starts[-1]]
        fields = self.numbers.fields[: self.numbers.starts[-1]]
        return Rows(
            self.tokens._replace(columns=translate(columns, columns_of(renumbering.fields))),
            self.numbers._replace(fields=translate(fields, renumbering.fields)),
            translate(self.labels, renumbering.classes),
            renumbering.factor * self.weights,
            vectors=renumbered_vectors(self.vectors, renumbering.fields),
        )

    def cell_counts(self) -> Ints:
        """How many tokens and numbers each row has."""
        counts: Ints = np.diff(self.tokens.starts) + np.diff(self.numbers.starts)
        return counts


def renumbered_vectors(vectors: Vectors | None, fields: Int32s) -> Vectors | None:
    return vectors and vectors._replace(fields=translate(vectors.fields[: vectors.starts[-1]], fields))


def without_fields(rows: Rows, is_left_out: Flags) -> Rows:
    return with_hidden(rows, lambda _, fields: is_left_out[fields]) if is_left_out.any() else rows


def with_hidden(rows: Rows, is_hidden: Callable[[Ints, Int32s], Flags]) -> Rows:
    """`is_hidden` is given where the rows start and each cell's field, for each kind of cell in turn."""
    tokens = rows.tokens
    columns = tokens.columns[: tokens.starts[-1]].copy()
    columns[is_hidden(tokens.starts, field_of(columns))] = NOWHERE

    def shown_fields(cells: Numbers | Vectors) -> Int32s:
        fields = cells.fields[: cells.starts[-1]].copy()
        fields[is_hidden(cells.starts, fields)] = NOWHERE
        return fields

    return rows._replace(
        tokens=tokens._replace(columns=columns),
        numbers=rows.numbers._replace(fields=shown_fields(rows.numbers)),
        vectors=rows.vectors and rows.vectors._replace(fields=shown_fields(rows.vectors)),
    )


@kernel
def _take_cells(starts: Ints, cells: Int32s, chosen: Ints, out: Int32s) -> None:
    """Copies the cells of the chosen rows, one row after another."""
    count = U64(0)
    for row in chosen:
        for cell in range(U64(starts[row]), U64(starts[row + 1])):
            out[count] = cells[cell]
            count += U64(1)
