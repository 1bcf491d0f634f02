"""The fields that trees split on. Each value is a *code* of one byte: a number's rank, or which category it is."""

from typing import NamedTuple, Self

import numpy as np

from streamnb.arrays.hashing import EMPTY, GOLDEN, U64, HashIndex, find_slot, slots_for
from streamnb.arrays.jit import Bytes, Flags, Floats, Hashes, Int32s, Ints, inlined, kernel
from streamnb.arrays.ragged import places_in_run
from streamnb.model.numbering import NOWHERE, numbers_after, translate
from streamnb.model.rows import Rows
from streamnb.model.saved import Saved, State
from streamnb.samples.channels import VALUE, channel_of, field_of
from streamnb.samples.evidence import Numbers, Tokens

CODES = 256
GAP = 0
"""The code of a value that is missing, or of a category that is too rare to have its own."""

FEW = 5
"""Fewer rows of a field, a category or a class are nothing to go on."""

MAX_CODED = 2**21
"""Rows times inputs. Past it, or past the memory for inputs, the rarest fields are left out."""

_INPUT_BYTES = 10 * CODES


class Inputs(NamedTuple):
    """How to code some fields. A field that has both numbers and categories is two inputs."""

    fields: Int32s  # [inputs] or NOWHERE, once evicted
    is_category: Flags  # [inputs]
    edges: Floats  # [inputs, CODES] a number's code is how many of these are below it
    hashes: Hashes  # [categories]
    codes: Bytes  # [categories]
    owners: Int32s  # [categories] the input of each
    slots: Int32s  # the hash table of `hashes`

    @classmethod
    def of(cls, rows: Rows, max_bytes: int) -> Self:
        """The inputs that suit these rows, in an order that depends on their values and not on their fields."""
        numbers = _number_inputs(rows.numbers)
        categories = _category_inputs(rows.tokens, first=numbers.fields.size)
        pairs = zip(map(np.asarray, numbers), map(np.asarray, categories), strict=True)
        inputs = cls._make(map(np.concatenate, pairs))
        inputs = inputs.only(_commonest(inputs.fields, rows, min(max_bytes // _INPUT_BYTES, MAX_CODED // rows.size)))
        coded = inputs.coded(rows)
        varying = np.flatnonzero((coded != coded[:, :1]).any(axis=1))
        contents = coded[varying].astype(np.uint64) @ np.cumprod(np.full(rows.size, GOLDEN))
        return inputs.only(varying[np.argsort(contents, kind="stable")])

    def only(self, kept: Ints) -> Self:
        numbers = numbers_after(kept, self.fields.size)
        is_kept = numbers[self.owners] != NOWHERE
        hashes = self.hashes[is_kept]
        by_input = (self.fields[kept], self.is_category[kept], self.edges[kept])
        return type(self)(*by_input, hashes, self.codes[is_kept], numbers[self.owners[is_kept]], slots_for(hashes))

    def renumbered(self, fields: Int32s) -> Self:
        return self._replace(fields=translate(self.fields, fields))

    def coded(self, rows: Rows) -> Bytes:
        """[inputs, rows]"""
        coded = np.zeros((self.fields.size, rows.size), np.uint8)
        _code(self, rows.numbers, rows.tokens, np.empty(self.fields.max(initial=0) + 1, np.int32), coded)
        return coded

    def state(self) -> State:
        return {name: getattr(self, name) for name in ("fields", "is_category", "edges", "hashes", "codes", "owners")}

    @classmethod
    def load(cls, saved: Saved, fields: int) -> Self:
        own = saved.indexes("fields", np.int32, None, below=fields, low=NOWHERE)
        hashes = saved.array("hashes", np.uint64, None)
        return cls(
            own,
            saved.array("is_category", np.bool_, own.size),
            saved.floats("edges", own.size, CODES, low=-np.inf, high=np.inf),
            hashes,
            saved.array("codes", np.uint8, hashes.size),
            saved.indexes("owners", np.int32, hashes.size, below=own.size),
            slots_for(hashes),
        )


def _commonest(fields: Int32s, rows: Rows, limit: int) -> Ints:
    """The places in `fields` of those that the rows have most of."""
    columns = rows.tokens.columns[: rows.tokens.starts[-1]]
    tokens = np.bincount(field_of(columns[columns != NOWHERE]), minlength=fields.max(initial=0) + 1)
    return np.argsort(-tokens[fields], kind="stable")[:limit]


def _number_inputs(numbers: Numbers) -> Inputs:
    owners = numbers.fields[: numbers.starts[-1]]
    order = owners.astype(np.int16).argsort(kind="stable")  # A radix sort. There are at most 4,096 fields.
    firsts = np.flatnonzero(np.diff(owners[order], prepend=NOWHERE))
    counts = np.diff(firsts, append=order.size)
    found = owners[order[firsts]]
    chosen = np.flatnonzero(counts >= FEW)
    edges = np.full((chosen.size, CODES), np.inf)
    for line, first, count in zip(edges, firsts[chosen], counts[chosen], strict=True):
        own = _edges(numbers.values[order[first : first + count]])
        line[: own.size] = own
    hashes = np.empty(0, np.uint64)
    no_categories = (hashes, np.empty(0, np.uint8), np.empty(0, np.int32), slots_for(hashes))
    return Inputs(found[chosen], np.zeros(chosen.size, np.bool_), edges, *no_categories)


def _edges(values: Floats) -> Floats:
    """One edge below all numbers, and one halfway between the values at each quantile, or between all if few."""
    ordered = np.sort(values)
    rises = np.flatnonzero(ordered[1:] > ordered[:-1])
    room = CODES - 2
    if rises.size > room:
        quantiles = np.arange(1, room + 1) * ordered.size // (room + 1)
        rises = np.unique(rises[np.minimum(np.searchsorted(rises, quantiles), rises.size - 1)])
    return np.append(-np.inf, (ordered[rises] + ordered[rises + 1]) / 2)


def _category_inputs(tokens: Tokens, first: int) -> Inputs:
    """Codes each field's commonest values. `first` is the number that the first of these inputs will have."""
    columns = tokens.columns[: tokens.starts[-1]]
    cells = np.flatnonzero((channel_of(columns) == VALUE) & (columns != NOWHERE))
    index = HashIndex()
    numbers, firsts = index.number(tokens.hashes[cells])
    counts = np.bincount(numbers, minlength=index.size)
    fields = field_of(columns[cells[firsts]])
    order = np.lexsort((firsts, -counts, fields))
    codes = 1 + places_in_run(fields[order])
    is_coded = (codes < CODES) & (counts[order] >= FEW)
    hashes = index.hashes[order[is_coded]]
    found, owners = np.unique(fields[order[is_coded]], return_inverse=True)
    by_input = (found, np.ones(found.size, np.bool_), np.full((found.size, CODES), np.inf))
    by_category = (hashes, codes[is_coded].astype(np.uint8), first + owners.astype(np.int32))
    return Inputs(*by_input, *by_category, slots_for(hashes))


@kernel
def _code(inputs: Inputs, numbers: Numbers, tokens: Tokens, by_field: Int32s, coded: Bytes) -> None:
    """Fills `coded` [inputs, rows], which begins as gaps. `by_field` [up to the inputs' last field] is scratch."""
    by_field[:] = NOWHERE
    for own in range(inputs.fields.size):
        if inputs.fields[own] != NOWHERE and not inputs.is_category[own]:
            by_field[inputs.fields[own]] = own
    for row in range(coded.shape[1]):
        for cell in range(U64(numbers.starts[row]), U64(numbers.starts[row + 1])):
            field = np.uint32(numbers.fields[cell])
            if field < by_field.size and by_field[field] != NOWHERE:
                line = np.uint32(by_field[field])
                coded[line, row] = _rank(inputs.edges[line], numbers.values[cell])
        if inputs.hashes.size:
            _code_categories(inputs, tokens, row, coded)


@inlined
def _rank(edges: Floats, value: float) -> U64:
    """How many `edges` [CODES] are below a value: a binary search with no branch."""
    rank = U64(0)
    for bit in range(7, -1, -1):
        step = U64(1 << bit)
        rank += step * U64(edges[rank + step - U64(1)] < value)
    return rank


@inlined
def _code_categories(inputs: Inputs, tokens: Tokens, row: int, coded: Bytes) -> None:
    for cell in range(U64(tokens.starts[row]), U64(tokens.starts[row + 1])):
        if channel_of(tokens.columns[cell]) == VALUE and tokens.columns[cell] != NOWHERE:
            category = inputs.slots[find_slot(inputs.slots, inputs.hashes, tokens.hashes[cell])]
            if category != EMPTY:
                coded[np.uint32(inputs.owners[np.uint32(category)]), row] = inputs.codes[np.uint32(category)]
