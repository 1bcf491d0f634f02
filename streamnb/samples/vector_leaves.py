"""Takes the vectors out of a part's leaves, and leaves each one's length in its place."""

from contextlib import suppress

import msgspec
import numpy as np

from streamnb.arrays.hashing import U64
from streamnb.arrays.jit import Bytes, Flags, Floats, Ints, bits_float, kernel
from streamnb.samples.extraction import VECTOR, Routes
from streamnb.samples.faults import TOO_LONG_A_VECTOR
from streamnb.samples.flatten import FlatPart
from streamnb.samples.odd_values import PLACEHOLDER
from streamnb.samples.packed_items import ARRAY, FLOAT, INTEGER, MAP, NOTHING, STRING, read_item, skip_items
from streamnb.samples.vectors import LONGEST_VECTOR, VectorBlock, lengths_of

_LENGTH_DIGITS = 4
"""So that vectors which were scaled to one length have just that."""

_parse_numbers = msgspec.json.Decoder(list[float]).decode


def split_off_vectors(part: FlatPart, routes: Routes) -> tuple[FlatPart, list[VectorBlock]]:
    """A copy of the part with numbers for its vectors, and those. Adds to its faults."""
    leaves = part.leaves
    count = leaves.row_starts[-1]
    found = np.flatnonzero(routes.roles[leaves.paths[:count]] == VECTOR)
    found = found[[not _is_unchanged(part, leaf) for leaf in found.tolist()]] if found.size else found
    texts = {leaf: _parsed(part, leaf) for leaf in found[leaves.kinds[found] == STRING].tolist()}
    sizes = np.where(leaves.kinds[found] == ARRAY, leaves.values[found], 0)
    sizes[leaves.kinds[found] == STRING] = list(map(len, texts.values()))
    rows = leaves.row_starts.searchsorted(found, "right") - 1
    part.faults[rows[sizes > LONGEST_VECTOR]] = TOO_LONG_A_VECTOR

    changed = leaves._replace(kinds=leaves.kinds[:count].copy(), values=leaves.values[:count].copy())
    changed.kinds[found] = NOTHING
    owners = rows << 32 | routes.fields[leaves.paths[found]]
    _, firsts, groups = np.unique(owners, return_index=True, return_inverse=True)
    sizes[(sizes > LONGEST_VECTOR) | (sizes != sizes[firsts][groups])] = 0
    blocks = []
    for size in np.unique(sizes[sizes > 0]).tolist():
        own = found[sizes == size]
        values = np.zeros((own.size, size))
        is_array = leaves.kinds[own] == ARRAY
        _read_numbers(part.packed.data, leaves.starts[own].astype(np.int64), is_array, values)
        if not is_array.all():
            values[~is_array] = [texts[leaf] for leaf in own[~is_array].tolist()]
        changed.kinds[own] = FLOAT
        changed.values[own] = _rounded(lengths_of(values)).view(np.int64)
        blocks.append(_averaged(owners[sizes == size], values))
    return part._replace(leaves=changed), blocks


def _is_unchanged(part: FlatPart, leaf: int) -> bool:
    return part.leaves.values[leaf] == len(PLACEHOLDER) and _text(part, leaf) == PLACEHOLDER.encode()


def _text(part: FlatPart, leaf: int) -> memoryview:
    end = part.leaves.ends[leaf]
    return part.packed.data.data[end - part.leaves.values[leaf] : end]


def _parsed(part: FlatPart, leaf: int) -> list[float]:
    """A vector as a table's cell or a database writes it."""
    with suppress(msgspec.DecodeError):
        return _parse_numbers(_text(part, leaf))
    return []


def _rounded(lengths: Floats) -> Floats:
    scales = 10.0 ** (_LENGTH_DIGITS - 1 - np.floor(np.log10(lengths.clip(1e-290, 1e305))))
    rounded: Floats = np.round(lengths * scales) / scales
    return rounded


def _averaged(owners: Ints, values: Floats) -> VectorBlock:
    """Several vectors in one field of one row count as their mean, as numbers do."""
    distinct, groups, counts = np.unique(owners, return_inverse=True, return_counts=True)
    if distinct.size < owners.size:
        means = np.zeros((distinct.size, values.shape[1]))
        np.add.at(means, groups, values / counts[groups, None])
        return VectorBlock(distinct >> 32, distinct.astype(np.int32), means)
    return VectorBlock(owners >> 32, owners.astype(np.int32), values)


@kernel
def _read_numbers(packed: Bytes, starts: Ints, is_array: Flags, values: Floats) -> None:
    """Fills `values` [vectors, size] from the arrays at `starts`. An item that is no usable number stays 0."""
    for vector in range(starts.size):
        if not is_array[vector]:
            continue
        at = read_item(packed, starts[vector])[2]
        for place in range(values.shape[1]):
            kind, value, end = read_item(packed, at)
            number = bits_float(U64(value)) if kind == FLOAT else float(value) if kind == INTEGER else 0.0
            values[vector, place] = number if abs(number) < 1e300 else 0.0
            at = end if kind < MAP else skip_items(packed, at, 1)
