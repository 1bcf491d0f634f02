"""Samples in a model's own numbering of classes and fields, and logs that keep them."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamnb.jit import Flags, Floats, Hashes, Int32s, Ints, kernel
from streamnb.samples.arrays import grown
from streamnb.samples.cells import CHANNELS, Numbers, Tokens

NOWHERE = -1
"""As a label, a column or a field: one that the model does not have, and passes over."""

State = dict[str, Any]


class Rows(NamedTuple):
    tokens: Tokens
    numbers: Numbers
    labels: Int32s
    weights: Floats

    @property
    def size(self) -> int:
        return self.labels.size

    def between(self, first: int, stop: int) -> "Rows":
        """A view."""
        return Rows(
            Tokens(self.tokens.starts[first : stop + 1], *self.tokens[1:]),
            Numbers(self.numbers.starts[first : stop + 1], *self.numbers[1:]),
            self.labels[first:stop],
            self.weights[first:stop],
        )

    def take(self, chosen: Ints) -> "Rows":
        """A copy."""
        log = RowLog()
        log.append(self, chosen)
        return log.rows

    def renumbered(self, fields: Int32s, classes: Int32s | None = None) -> "Rows":
        """With each field `f` as `fields[f]`, and likewise each class."""
        starts, columns, hashes = self.tokens
        return Rows(
            Tokens(starts, translate(columns[: starts[-1]], columns_of(fields)), hashes),
            self.numbers._replace(fields=translate(self.numbers.fields[: self.numbers.starts[-1]], fields)),
            self.labels if classes is None else translate(self.labels, classes),
            self.weights,
        )

    def cell_counts(self) -> Ints:
        counts: Ints = np.diff(self.tokens.starts) + np.diff(self.numbers.starts)
        return counts


def columns_of(fields: Int32s) -> Int32s:
    """The columns of each field, one field after another."""
    columns = fields[:, None] * CHANNELS + np.arange(CHANNELS, dtype=np.int32)
    return np.maximum(columns, NOWHERE).ravel()


def translate(numbers: Int32s, table: Int32s) -> Int32s:
    translated = np.empty_like(numbers)
    _translate(numbers, table, translated)
    return translated


@kernel
def _translate(numbers: Int32s, table: Int32s, translated: Int32s) -> None:
    for at in range(numbers.size):
        translated[at] = table[np.uint32(numbers[at])] if numbers[at] >= 0 else NOWHERE


CELL_BYTES = 12


class RowLog:
    """Rows that grow at the end, each with a value in every one of some named arrays."""

    def __init__(self, **notes: type[np.generic]) -> None:
        self.size = 0
        self._tokens = Tokens(np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0, np.uint64))
        self._numbers = Numbers(np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0))
        kinds = {"labels": np.int32, "weights": np.float64} | notes
        self._notes: dict[str, NDArray[Any]] = {name: np.empty(0, kind) for name, kind in kinds.items()}

    def __getitem__(self, note: str) -> NDArray[Any]:
        return self._notes[note][: self.size]

    @property
    def rows(self) -> Rows:
        return Rows(self._tokens, self._numbers, self["labels"], self["weights"]).between(0, self.size)

    @property
    def row_bytes(self) -> int:
        """What a row costs beside its cells."""
        return 16 + sum(note.itemsize for note in self._notes.values())

    @property
    def nbytes(self) -> int:
        cells = self._tokens.starts[self.size] + self._numbers.starts[self.size]
        return int(CELL_BYTES * cells + self.row_bytes * self.size)

    def sizes(self) -> Ints:
        return CELL_BYTES * self.rows.cell_counts() + self.row_bytes

    def append(self, rows: Rows, chosen: Ints, **notes: NDArray[Any]) -> None:
        """`notes` have one value for each of `rows`."""
        size = self.size + chosen.size
        self._tokens = Tokens(*_extended(self._tokens, self.size, rows.tokens, chosen))
        self._numbers = Numbers(*_extended(self._numbers, self.size, rows.numbers, chosen))
        notes |= {"labels": rows.labels, "weights": rows.weights}
        for name, values in notes.items():
            self._notes[name] = grown(self._notes[name], size)
            self._notes[name][self.size : size] = values[chosen]
        self.size = size

    def only(self, chosen: Ints) -> Self:
        log = type(self)(**{name: note.dtype.type for name, note in self._notes.items()})
        log.append(self.rows, chosen, **self._notes)
        return log

    def drop_fields(self, dropped: Flags) -> None:
        kept = self.rows.renumbered(np.where(dropped, NOWHERE, np.arange(dropped.size)).astype(np.int32))
        self._tokens = Tokens(self._tokens.starts, kept.tokens.columns, _erased(kept.tokens))
        self._numbers = Numbers(self._numbers.starts, kept.numbers.fields, _erased(kept.numbers))

    def state(self) -> State:
        """Cells never change once written, so only the notes are copied."""
        tokens, numbers = self.rows[:2]
        return {
            "tokens": [tokens.starts, tokens.columns[: tokens.starts[-1]], tokens.hashes[: tokens.starts[-1]]],
            "numbers": [numbers.starts, numbers.fields[: numbers.starts[-1]], numbers.values[: numbers.starts[-1]]],
            "notes": {name: self[name].copy() for name in self._notes},
        }

    def load(self, state: State) -> None:
        notes = dict(state["notes"])
        rows = Rows(Tokens(*state["tokens"]), Numbers(*state["numbers"]), notes.pop("labels"), notes.pop("weights"))
        self.append(rows, np.arange(rows.size), **notes)


def _erased(cells: Tokens | Numbers) -> Any:
    return np.where(cells[1] == NOWHERE, 0, cells[2][: cells[1].size]).astype(cells[2].dtype)


def _extended(log: Tokens | Numbers, size: int, source: Tokens | Numbers, chosen: Ints) -> tuple[Any, Any, Any]:
    starts = grown(log.starts, size + chosen.size + 1)
    places, values = log[1:]
    while (
        needed := _append(
            starts, places, values.view(np.uint64), size, source.starts, source[1], source[2].view(np.uint64), chosen
        )
    ) > places.size:
        places = grown(places, needed)
        values = grown(values, places.size)
    return starts, places, values


@kernel
def _append(
    starts: Ints,
    places: Int32s,
    values: Hashes,
    size: int,
    source_starts: Ints,
    source_places: Int32s,
    source_values: Hashes,
    chosen: Ints,
) -> int:
    """Copies the cells of the chosen rows if they fit, and returns how many the log then holds."""
    for row in range(chosen.size):
        starts[size + row + 1] = starts[size + row] + source_starts[chosen[row] + 1] - source_starts[chosen[row]]
    if starts[size + chosen.size] <= places.size:
        for row in range(chosen.size):
            to, start = np.uint64(starts[size + row]), np.uint64(source_starts[chosen[row]])
            for cell in range(np.uint64(starts[size + row + 1]) - to):
                places[to + cell], values[to + cell] = (source_places[start + cell], source_values[start + cell])
    return int(starts[size + chosen.size])
