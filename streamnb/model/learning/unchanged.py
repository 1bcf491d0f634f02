"""Fills in the values that a change event only calls unchanged, from what its key had taught."""

import numpy as np

from streamnb.arrays.jit import Flags, Hashes, Int32s, Ints
from streamnb.arrays.ragged import rows_of_cells, take_rows
from streamnb.model.cells import Cells
from streamnb.model.learning.keys import KeyedSamples
from streamnb.model.numbering import NOWHERE
from streamnb.model.rows import Rows
from streamnb.samples.channels import field_of
from streamnb.samples.evidence import NO_SPELLING, Numbers, Tokens
from streamnb.samples.vectors import Vectors


def with_unchanged(rows: Rows, keys: Hashes, unchanged: Ints, keyed: KeyedSamples) -> Rows:
    """The rows with their keys' cells in the `unchanged` places, which are [cells, 2] a row and a field."""
    wanted_rows, wanted_fields = np.unique(unchanged, axis=0).T
    is_fillable = (keys[wanted_rows] != 0) & (wanted_fields != NOWHERE) & rows.is_labeled[wanted_rows]
    wanted_rows = wanted_rows[is_fillable]
    wanted_fields = wanted_fields[is_fillable]
    remembered = keyed.latest_of(keys[wanted_rows])
    in_batch = _donors_in_batch(keys, wanted_rows, wanted_fields)
    old = keyed.log.rows.take(remembered[remembered != NOWHERE])
    in_old = np.where(remembered == NOWHERE, NOWHERE, rows.size + np.cumsum(remembered != NOWHERE) - 1)
    donors = np.where(in_batch == NOWHERE, in_old, in_batch)
    is_found = np.concatenate([rows.is_labeled, old.is_labeled, [False]])[donors]  # A retraction leaves nothing.
    wanted = (wanted_rows[is_found], wanted_fields[is_found], donors[is_found])

    tokens = _joined(Cells.of(rows.tokens), Cells.of(old.tokens))
    starts, cells = _filled(tokens.starts, field_of(tokens.places), rows.size, *wanted)
    spellings = np.full(tokens.places.size, NO_SPELLING, np.int32)  # The counts have those of the remembered tokens.
    spellings[: rows.tokens.starts[-1]] = rows.spellings.starts[: rows.tokens.starts[-1]]

    def filled(own: Numbers | Vectors | None, kept: Numbers | Vectors | None) -> Cells:
        both = _joined(
            Cells.of(own) if own else Cells.empty(rows.size), Cells.of(kept) if kept else Cells.empty(old.size)
        )
        starts, cells = _filled(both.starts, both.places, rows.size, *wanted)
        return Cells(starts, both.places[cells], both.bits[cells])

    return rows._replace(
        tokens=Tokens(starts, tokens.places[cells], tokens.bits[cells]),
        spellings=rows.spellings._replace(starts=spellings[cells]),
        numbers=filled(rows.numbers, old.numbers).as_numbers(),
        vectors=filled(rows.vectors, old.vectors).as_vectors() if rows.vectors or old.vectors else None,
    )


def _donors_in_batch(keys: Hashes, wanted_rows: Ints, wanted_fields: Ints) -> Ints:
    """For each wanted cell, the last row before it that has its key and does not lack that value too, or NOWHERE."""
    previous = {}
    last_of_key: dict[int, int] = {}
    for row in np.flatnonzero(np.isin(keys, keys[wanted_rows])).tolist():
        previous[row] = last_of_key.get(keys[row], NOWHERE)
        last_of_key[keys[row]] = row
    donors: dict[tuple[int, int], int] = {}
    for row, field in zip(wanted_rows.tolist(), wanted_fields.tolist(), strict=True):
        donors[row, field] = donors.get((previous[row], field), previous[row])
    return np.array(list(donors.values()), np.int64)


def _joined(first: Cells, second: Cells) -> Cells:
    size = first.starts[-1]
    return Cells(
        np.concatenate([first.starts, size + second.starts[1:]]),
        np.concatenate([first.places[:size], second.places[: second.starts[-1]]]),
        np.concatenate([first.bits[:size], second.bits[: second.starts[-1]]]),
    )


def _filled(
    starts: Ints, fields: Int32s, size: int, wanted_rows: Ints, wanted_fields: Ints, donors: Ints
) -> tuple[Ints, Ints]:
    """Where each of the first `size` rows starts, and its cells: its own, and its donors' in the wanted fields."""
    own_rows = rows_of_cells(starts[: size + 1])
    donor_starts, cells = take_rows(starts, donors)
    wants = rows_of_cells(donor_starts)
    has_own = np.isin(wanted_rows << 32 | wanted_fields, own_rows << 32 | fields[: own_rows.size])
    is_given: Flags = (fields[cells] == wanted_fields[wants]) & ~has_own[wants]
    owners = np.concatenate([own_rows, wanted_rows[wants[is_given]]])
    order = owners.argsort(kind="stable")
    cells = np.concatenate([np.arange(own_rows.size), cells[is_given]])[order]
    return owners[order].searchsorted(np.arange(size + 1)), cells
