"""Keeps samples, for the pool, the recent samples and the keys."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamnb.arrays.growing import grown, release
from streamnb.arrays.jit import Ints, kernel
from streamnb.model.cells import CELL_BYTES, Cells
from streamnb.model.learning.ranges import LARGEST
from streamnb.model.numbering import NOWHERE, Renumbering, Shape, translate
from streamnb.model.rows import Rows
from streamnb.model.saved import Saved, State
from streamnb.samples.channels import columns_of
from streamnb.samples.evidence import Numbers, Tokens
from streamnb.samples.vectors import Vectors

_BATCH_BYTES = 64 * 2**20
"""By how much one batch can overfill a log before that is noticed."""


class RowLog:
    """Rows that grow at the end. Each has a value in every *note*: its label, its weight, and any others."""

    def __init__(self, max_bytes: int = 0, **notes: type[np.generic]) -> None:
        """`max_bytes` is about the most that it will hold, if that is known. `notes` gives each one's type."""
        self._most_cells = (max_bytes + _BATCH_BYTES) // CELL_BYTES if max_bytes else 0
        self.size = 0
        self._tokens = Cells.empty()
        self._numbers = Cells.empty()
        self._vectors: Cells | None = None
        kinds = {"labels": np.int32, "weights": np.float64} | notes
        self._notes: dict[str, NDArray[Any]] = {name: np.empty(0, kind) for name, kind in kinds.items()}

    def __getitem__(self, note: str) -> NDArray[Any]:
        return self._notes[note][: self.size]

    @property
    def rows(self) -> Rows:
        cells = (self._tokens.as_tokens(), self._numbers.as_numbers())
        vectors = self._vectors and self._vectors.as_vectors()
        return Rows(*cells, self["labels"], self["weights"], vectors=vectors).between(0, self.size)

    @property
    def nbytes(self) -> int:
        cells = self._tokens.starts[self.size] + self._numbers.starts[self.size]
        return int(CELL_BYTES * cells + self._row_bytes * self.size) + self.vector_bytes

    @property
    def vector_bytes(self) -> int:
        """The part of `nbytes` that its vectors take."""
        return int(CELL_BYTES * self._vectors.starts[self.size]) if self._vectors else 0

    @property
    def _row_bytes(self) -> int:
        """What a row costs beside its cells: two starts and its notes."""
        return 16 + sum(note.itemsize for note in self._notes.values())

    def sizes(self, vector_cell_bytes: int = CELL_BYTES) -> Ints:
        """The bytes that each row takes, or is charged."""
        sizes = CELL_BYTES * self.rows.cell_counts() + self._row_bytes
        return sizes + vector_cell_bytes * np.diff(self._vectors.starts[: self.size + 1]) if self._vectors else sizes

    def append(self, rows: Rows, chosen: Ints, **notes: NDArray[Any]) -> None:
        """Appends the chosen rows. `notes` have one value for each of `rows`, chosen or not."""
        size = self.size + chosen.size
        self._tokens = self._tokens.extended(self.size, Cells.of(rows.tokens), chosen, self._most_cells)
        self._numbers = self._numbers.extended(self.size, Cells.of(rows.numbers), chosen, self._most_cells)
        if self._vectors or rows.vectors:
            source = Cells.of(rows.vectors) if rows.vectors else Cells.empty(rows.size)
            self._vectors = (self._vectors or Cells.empty(self.size)).extended(
                self.size, source, chosen, self._most_cells
            )
        notes |= {"labels": rows.labels, "weights": rows.weights}
        for name, values in notes.items():
            self._notes[name] = grown(self._notes[name], size)
            self._notes[name][self.size : size] = values[chosen]
        self.size = size

    def only(self, chosen: Ints) -> Self:
        """A new log of the chosen rows."""
        log = type(self)(0, **{name: note.dtype.type for name, note in self._notes.items()})
        log.append(self.rows, chosen, **self._notes)
        return log

    def keep(self, chosen: Ints) -> None:
        """Closes up over the other rows, in place, and gives back their memory. `chosen` is in ascending order."""
        rows = self.rows
        tokens = rows.tokens._replace(starts=rows.tokens.starts.copy())
        numbers = rows.numbers._replace(starts=rows.numbers.starts.copy())
        vectors = rows.vectors and rows.vectors._replace(starts=rows.vectors.starts.copy())
        self.size = 0
        self.append(rows._replace(tokens=tokens, numbers=numbers, vectors=vectors), chosen, **self._notes)
        for cells in filter(None, (self._tokens, self._numbers, self._vectors)):
            cells.release_after(self.size)
        for note in self._notes.values():
            release(note[self.size :])

    def renumber(self, renumbering: Renumbering) -> None:
        """Renumbers its classes and fields in place. The values of a field that goes NOWHERE are erased."""
        self["labels"][:] = translate(self["labels"], renumbering.classes)
        self._tokens.renumber(self.size, columns_of(renumbering.fields))
        for cells in filter(None, (self._numbers, self._vectors)):
            cells.renumber(self.size, renumbering.fields)

    def state(self) -> State:
        rows = self.rows
        return {
            "tokens": _trimmed(rows.tokens),
            "numbers": _trimmed(rows.numbers),
            "vectors": rows.vectors and _trimmed(rows.vectors),
            "notes": {name: self[name] for name in self._notes},
        }

    def load(self, saved: Saved, shape: Shape) -> None:
        notes = saved.part("notes")
        self.size = notes.indexes("labels", np.int32, None, below=shape.classes, low=NOWHERE).size
        notes.amounts("weights", self.size)
        if "epochs" in self._notes:
            notes.floats("epochs", self.size, low=-1e15, high=1e15)
        self._notes = {name: notes.array(name, note.dtype.type, self.size) for name, note in self._notes.items()}
        self._tokens = Cells.of(_checked_tokens(saved.part("tokens"), self.size, shape.fields))
        self._numbers = Cells.of(_checked_numbers(saved.part("numbers"), self.size, shape.fields))
        if saved.has("vectors"):
            self._vectors = Cells.of(_checked_vectors(saved.part("vectors"), self.size, shape.fields))


def _trimmed(cells: Tokens | Numbers | Vectors) -> State:
    starts, places, values = cells
    return dict(zip(cells._fields, (starts, places[: starts[-1]], values[: starts[-1]]), strict=True))


def _checked_vectors(saved: Saved, rows: int, fields: int) -> Vectors:
    cells = saved.array("cells", np.uint64, None)
    owners = saved.indexes("fields", np.int32, cells.size, below=fields, low=NOWHERE)
    saved.require("cells", (np.abs(cells.view(np.float16)) <= 1).all(), "a vector is no direction")
    return Vectors(_checked_starts(saved, rows, cells.size), owners, cells)


def _checked_tokens(saved: Saved, rows: int, fields: int) -> Tokens:
    hashes = saved.array("hashes", np.uint64, None)
    columns = saved.columns("columns", hashes.size, fields=fields, low=NOWHERE)
    return Tokens(_checked_starts(saved, rows, hashes.size), columns, hashes)


def _checked_numbers(saved: Saved, rows: int, fields: int) -> Numbers:
    values = saved.array("values", np.float64, None)
    owners = saved.indexes("fields", np.int32, values.size, below=fields, low=NOWHERE)
    numbers = Numbers(_checked_starts(saved, rows, values.size), owners, values)
    saved.require("fields", _are_sound(numbers, np.full(fields, NOWHERE)), "a field repeats, or is not finite")
    return numbers


def _checked_starts(saved: Saved, rows: int, cells: int) -> Ints:
    starts = saved.offsets("starts", rows + 1, up_to=cells)
    saved.require("starts", starts[0] == 0, "it does not start at 0")
    return starts


@kernel
def _are_sound(numbers: Numbers, last_rows: Ints) -> bool:
    """Whether each row has a field at most once, and its numbers can be squared. `last_rows` [fields] is scratch."""
    for row in range(numbers.starts.size - 1):
        for cell in range(numbers.starts[row], numbers.starts[row + 1]):
            field = numbers.fields[cell]
            if field != NOWHERE:
                if last_rows[field] == row or not abs(numbers.values[cell]) <= LARGEST:
                    return False
                last_rows[field] = row
    return True
