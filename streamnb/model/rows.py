"""Samples in a model's own numbering of classes and fields, and logs that keep them."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamnb.arrays.growing import grown
from streamnb.arrays.jit import Floats, Hashes, Int32s, Ints, kernel
from streamnb.model.saved import Saved
from streamnb.samples.channels import CHANNEL_COUNT
from streamnb.samples.evidence import Numbers, Tokens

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
    columns = fields[:, None] * CHANNEL_COUNT + np.arange(CHANNEL_COUNT, dtype=np.int32)
    return np.maximum(columns, NOWHERE).ravel()


def numbers_after(kept: Ints, count: int) -> Int32s:
    """The new number of each of `count` things, or NOWHERE, when only the `kept` ones stay."""
    numbers = np.full(count, NOWHERE, np.int32)
    numbers[kept] = np.arange(kept.size)
    return numbers


def translate(numbers: Int32s, table: Int32s) -> Int32s:
    translated = np.empty_like(numbers)
    _translate(numbers, table, translated)
    return translated


@kernel
def _translate(numbers: Int32s, table: Int32s, translated: Int32s) -> None:
    for at in range(numbers.size):
        translated[at] = table[np.uint32(numbers[at])] if numbers[at] >= 0 else NOWHERE


CELL_BYTES = 12
_BATCH_BYTES = 64 * 2**20


class RowLog:
    """Rows that grow at the end, each with a value in every one of some named arrays."""

    def __init__(self, max_bytes: int = 0, **notes: type[np.generic]) -> None:
        """`max_bytes` is about the most that it will hold, if that is known."""
        self._most_cells = (max_bytes + _BATCH_BYTES) // CELL_BYTES if max_bytes else 0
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
        self._tokens = Tokens(*_extended(self._tokens, self.size, rows.tokens, chosen, self._most_cells))
        self._numbers = Numbers(*_extended(self._numbers, self.size, rows.numbers, chosen, self._most_cells))
        notes |= {"labels": rows.labels, "weights": rows.weights}
        for name, values in notes.items():
            self._notes[name] = grown(self._notes[name], size)
            self._notes[name][self.size : size] = values[chosen]
        self.size = size

    def only(self, chosen: Ints) -> Self:
        log = type(self)(0, **{name: note.dtype.type for name, note in self._notes.items()})
        log.append(self.rows, chosen, **self._notes)
        return log

    def keep(self, chosen: Ints) -> None:
        """Closes up over the other rows, in place. `chosen` is in ascending order."""
        rows = self.rows
        tokens = rows.tokens._replace(starts=rows.tokens.starts.copy())
        numbers = rows.numbers._replace(starts=rows.numbers.starts.copy())
        self.size = 0
        self.append(Rows(tokens, numbers, rows.labels, rows.weights), chosen, **self._notes)

    def renumber_fields(self, fields: Int32s) -> None:
        """Makes each field `f` the field `fields[f]`, in place. The values of a field that goes NOWHERE are erased."""
        for cells, places in ((self._tokens, columns_of(fields)), (self._numbers, fields)):
            _renumber(cells[1][: cells.starts[self.size]], cells[2].view(np.uint64), places)

    def state(self) -> State:
        tokens, numbers = self.rows[:2]
        return {
            "tokens": [tokens.starts, tokens.columns[: tokens.starts[-1]], tokens.hashes[: tokens.starts[-1]]],
            "numbers": [numbers.starts, numbers.fields[: numbers.starts[-1]], numbers.values[: numbers.starts[-1]]],
            "notes": {name: self[name] for name in self._notes},
        }

    def load(self, saved: Saved, shape: tuple[int, int]) -> None:
        """`shape` is how many classes and fields the model has."""
        classes, fields = shape
        notes = saved.part("notes")
        tokens = saved.part("tokens")
        numbers = saved.part("numbers")
        labels = notes.indexes("labels", np.int32, None, below=classes, low=NOWHERE)
        hashes = tokens.array(2, np.uint64, None)
        values = numbers.array(2, np.float64, None)
        rows = Rows(
            Tokens(*_places(tokens, labels.size, hashes.size, fields * CHANNEL_COUNT), hashes),
            Numbers(*_places(numbers, labels.size, values.size, fields), values),
            labels,
            notes.amounts("weights", labels.size),
        )
        numbers.require(1, _are_sound(rows.numbers, np.full(fields, NOWHERE)), "a field repeats, or is not finite")
        self._notes = {name: notes.array(name, note.dtype.type, rows.size) for name, note in self._notes.items()}
        if "epochs" in self._notes:
            notes.floats("epochs", rows.size, low=-1e15, high=1e15)
        self._tokens = rows.tokens
        self._numbers = rows.numbers
        self.size = rows.size


def _places(saved: Saved, rows: int, cells: int, places: int) -> tuple[Ints, Int32s]:
    starts = saved.offsets(0, rows + 1, up_to=cells)
    saved.require(0, starts[0] == 0, "it does not start at 0")
    return starts, saved.indexes(1, np.int32, cells, below=places, low=NOWHERE)


@kernel
def _are_sound(numbers: Numbers, last_rows: Ints) -> bool:
    """Whether each row has a field at most once, and its numbers can be squared. `last_rows` [fields] is scratch."""
    for row in range(numbers.starts.size - 1):
        for cell in range(numbers.starts[row], numbers.starts[row + 1]):
            field = numbers.fields[cell]
            if field != NOWHERE:
                if last_rows[field] == row or not abs(numbers.values[cell]) <= 1e100:
                    return False
                last_rows[field] = row
    return True


@kernel
def _renumber(places: Int32s, values: Hashes, new_places: Int32s) -> None:
    for cell in range(places.size):
        if places[cell] != NOWHERE:
            places[cell] = new_places[places[cell]]
        if places[cell] == NOWHERE:
            values[cell] = 0


def _extended(
    log: Tokens | Numbers, size: int, source: Tokens | Numbers, chosen: Ints, most: int
) -> tuple[Any, Any, Any]:
    starts = grown(log.starts, size + chosen.size + 1)
    places, values = log[1:]
    while (
        needed := _append(
            starts, places, values.view(np.uint64), size, source.starts, source[1], source[2].view(np.uint64), chosen
        )
    ) > places.size:
        places = grown(places[: starts[size]], needed, most)
        values = grown(values[: starts[size]], places.size)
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
            to = np.uint64(starts[size + row])
            start = np.uint64(source_starts[chosen[row]])
            for cell in range(np.uint64(starts[size + row + 1]) - to):
                places[to + cell] = source_places[start + cell]
                values[to + cell] = source_values[start + cell]
    return int(starts[size + chosen.size])
