"""A batch of samples, as the model takes it."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays.jit import Flags, Floats, Hashes, Int32s, Ints
from streamnb.arrays.ragged import rows_of_cells, take_rows
from streamnb.arrays.slices import NULL, Slices
from streamnb.samples.capture import Capture
from streamnb.samples.evidence import Evidence
from streamnb.samples.extraction import UNUSED, VECTOR
from streamnb.samples.flatten import Leaves
from streamnb.samples.packed import PackedRows, Problem
from streamnb.samples.packed_items import NOTHING
from streamnb.samples.routing import Plan
from streamnb.samples.vectors import Vectors, take_vectors
from streamnb.settings import Settings


class Positions(NamedTuple):
    """Where each record stood in its topic."""

    partitions: Ints
    offsets: Ints
    timestamps: Ints  # in milliseconds


@dataclass(slots=True)
class Samples:
    """A batch in columns, with one row for each packed row, whether it is usable or not."""

    size: int
    evidence: Evidence
    problems: dict[int, Problem]
    skipped: Flags
    """Tombstones and the rows that a filter passes over: they are no fault, and get no answer."""
    settings: Settings
    packed: PackedRows
    leaves: Leaves
    plan: Plan
    unchanged: Ints
    """[cells, 2] the row and field of each value that only says that it has not changed."""
    vectors: Vectors | None
    labels: Int32s = field(init=False)
    """An index into `label_names`, or -1 for a row that teaches nothing."""
    label_names: list[str] = field(init=False)
    weights: Floats = field(init=False)
    keys: Hashes | None = None
    """ABSENT for a row with none. A row with a key and no label retracts that key."""
    times: Floats | None = None
    """In milliseconds, or NaN, for samples that tell their own time."""
    read_at: float = np.inf
    """When labeled samples were read, in milliseconds."""
    explain: Ints | None = None
    """How many reasons each request wants, if any of them says."""
    tenants: Int32s | None = None
    """With `samples.tenant`, an index into `tenant_names`, or -1 for a row that has none or whose tenant is ignored."""
    tenant_names: Sequence[str] = ()

    def take(self, rows: Ints) -> "Samples":
        """A batch of just these rows."""
        some = copy(self)
        some.size = rows.size
        some.evidence = self.evidence.take(rows)
        some.vectors = self.vectors and take_vectors(self.vectors, rows)
        for name in ("skipped", "labels", "weights", "keys", "times", "explain", "tenants"):
            if (column := getattr(self, name)) is not None:
                setattr(some, name, column[rows])
        if self.unchanged.size:
            cell_starts = self.unchanged[:, 0].searchsorted(np.arange(self.size + 1))
            starts, cells = take_rows(cell_starts, rows)
            some.unchanged = np.column_stack([rows_of_cells(starts), self.unchanged[cells, 1]])
        some.problems = {}
        if self.problems:
            places = enumerate(rows.tolist())
            some.problems = {place: self.problems[row] for place, row in places if row in self.problems}
        return some

    def capture(self, name: str) -> Capture | None:
        """The values at a path that the settings name, if any row has it."""
        slot = self.plan.slots.get(name)
        return None if slot is None else Capture(self.packed.data, self.leaves, self.evidence.captured[slot])

    def messages(self) -> list[Any]:
        """Each row as Python objects. Not for a batch that was taken from another."""
        return Capture(self.packed.data, self.leaves, self.leaves.row_starts[:-1].astype(np.int32)).values()

    def field_values(self, most: int) -> list[tuple[str, Any]]:
        """The first values that are evidence, as they were sent, with their fields. Also not for a taken batch."""
        routes = self.plan.routes
        paths = self.leaves.paths[: self.leaves.row_starts[-1]]
        is_whole = (self.leaves.kinds[: paths.size] < NOTHING) | (routes.roles[paths] == VECTOR)
        found = np.flatnonzero((routes.roles[paths] != UNUSED) & is_whole)[:most].astype(np.int32)
        names = [self.plan.fields[field] for field in routes.fields[paths[found]].tolist()]
        return list(zip(names, Capture(self.packed.data, self.leaves, found).values(), strict=True))

    def json(self, name: str) -> Slices:
        """Each row's value at a path as JSON text, or NULL."""
        if capture := self.capture(name):
            return capture.json()
        return Slices(self.packed.data[:0], np.zeros(self.size, np.int64), np.full(self.size, NULL))

    def ids(self) -> Slices:
        """Each row's id as JSON text, or NULL."""
        return self.json(self.settings.samples.id)

    def refuse(self, rows: Flags, problem: Problem) -> None:
        """Gives the rows a problem, except those that are skipped or already have one."""
        for row in (rows & ~self.skipped).nonzero()[0].tolist():
            self.problems.setdefault(row, problem)

    def skip(self, rows: Flags) -> None:
        """Passes over the rows, whatever is wrong with them."""
        self.skipped |= rows
        self.problems = {row: problem for row, problem in self.problems.items() if not rows[row]}

    def interpret(self, name: str, meaning: Callable[[Any], Any]) -> tuple[Int32s, list[Any]] | None:
        """Finds the meaning of each distinct value at a path, and each row's index into those meanings.

        A meaning that is a Problem refuses its rows, and becomes None. Returns None if no row has the path.
        """
        capture = self.capture(name)
        if capture is None:
            return None
        codes, meanings = capture.distinct(meaning)
        is_problem = [type(found) is Problem for found in meanings]
        if not any(is_problem):
            return codes, meanings
        refused = np.array(is_problem)[codes] & ~self.skipped
        for row in refused.nonzero()[0].tolist():
            self.problems.setdefault(row, meanings[codes[row]])
        return codes, [None if type(found) is Problem else found for found in meanings]

    def all_missing(self) -> tuple[Int32s, list[Any]]:
        """A result like that of `interpret`, in which every row means None."""
        return np.zeros(self.size, np.int32), [None]

    def numbers_at(self, name: str, meaning: Callable[[Any], Any], default: float) -> Floats | None:
        """Each row's number at a path, by `interpret`, with `default` where it has none."""
        interpreted = self.interpret(name, meaning)
        if interpreted is None:
            return None
        codes, numbers = interpreted
        return np.array([default if number is None else number for number in numbers], float)[codes]
