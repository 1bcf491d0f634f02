"""Grown trees, and the kernels that score and explain coded rows by them."""

from typing import NamedTuple, Self

import numpy as np

from streamnb.arrays.hashing import U64
from streamnb.arrays.jit import Bytes, Flags, Floats, Int32s, Ints, Singles, inlined, kernel
from streamnb.arrays.vectors import WIDTH, add_scaled, load_vector, store_vector
from streamnb.model.saved import Saved, State
from streamnb.model.views.trees.inputs import CODES, GAP

_BLOCK_ROWS = 512
"""So many rows' sums stay in the processor's cache while every tree adds to them."""


class Grown(NamedTuple):
    """Oblivious trees. Bit `level` of a row's leaf is the side that its code takes at that level."""

    inputs: Int32s  # [trees, depth]
    sides: Bytes  # [trees, depth, CODES] 1 for right. A number's are 0 up to some code, and then 1.
    leaves: Singles  # [trees, leaves, classes padded to whole vectors]
    covers: Singles  # [trees, leaves] the weight of the rows that each leaf was fitted on

    @classmethod
    def empty(cls, trees: int, depth: int, classes: int) -> Self:
        return cls(
            np.zeros((trees, depth), np.int32),
            np.zeros((trees, depth, CODES), np.uint8),
            np.zeros((trees, 2**depth, _padded(classes)), np.float32),
            np.zeros((trees, 2**depth), np.float32),
        )

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self.inputs, self.sides, self.leaves, self.covers))

    def scores(self, codes: Bytes, is_category: Flags, needs_value: Flags) -> Singles:
        """[rows, padded classes] for `codes` [inputs, rows].

        Where an input that `needs_value` has a gap, a row goes both ways, as far as the fitted rows did.
        """
        scores = np.zeros((codes.shape[1], self.leaves.shape[2]), np.float32)
        vectors = (self.leaves.reshape(-1, WIDTH), scores.reshape(-1, WIDTH))
        _add_leaves(self, is_category, codes, np.empty(_BLOCK_ROWS, np.uint8), *vectors)
        _score_gaps(self, needs_value, codes, scores)
        return scores

    def effects(self, codes: Bytes, needs_value: Flags, rivals: Ints) -> Floats:
        """[inputs, rows] how far each input moved the first of a row's `rivals` [rows, 2] over the second."""
        effects = np.zeros(codes.shape)
        _explain(self, needs_value, codes, rivals, effects)
        return effects

    def state(self) -> State:
        return self._asdict()

    @classmethod
    def load(cls, saved: Saved, inputs: int, classes: int) -> Self:
        own = saved.indexes("inputs", np.int32, None, None, below=inputs)
        trees, depth = own.shape
        saved.require("inputs", depth <= 8, "the trees are too deep")
        return cls(
            own,
            saved.indexes("sides", np.uint8, trees, depth, CODES, below=2),
            saved.floats("leaves", trees, 2**depth, _padded(classes), low=-1e6, high=1e6, kind=np.float32),
            saved.floats("covers", trees, 2**depth, low=0, high=1e12, kind=np.float32),
        )


def _padded(classes: int) -> int:
    return -(-classes // WIDTH) * WIDTH


@inlined
def find_leaves(grown: Grown, tree: int, is_category: Flags, codes: Bytes, first: int, leaves: Bytes) -> None:
    """Fills `leaves` [rows] for the rows of `codes` [inputs, rows] from `first` on."""
    leaves[:] = 0
    for level in range(grown.inputs.shape[1]):
        own = codes[grown.inputs[tree, level], first:]
        sides = grown.sides[tree, level]
        bit = np.uint8(1 << level)
        if is_category[grown.inputs[tree, level]]:
            for row in range(leaves.size):
                leaves[row] |= sides[own[row]] * bit
        else:
            last = _last_on_left(sides)  # Comparing vectorises, and looking up does not.
            for row in range(leaves.size):
                leaves[row] |= bit if own[row] > last else np.uint8(0)


@inlined
def _last_on_left(sides: Bytes) -> np.uint8:
    last = 0
    for bit in range(7, -1, -1):
        last += (1 - sides[last + (1 << bit)]) << bit
    return np.uint8(last)


@kernel
def _add_leaves(grown: Grown, is_category: Flags, codes: Bytes, scratch: Bytes, source: Singles, sums: Singles) -> None:
    """`source` is the trees' leaves and `sums` the rows' scores, both cut into vectors."""
    trees, per_tree, width = grown.leaves.shape
    vectors = width // WIDTH
    for first in range(0, codes.shape[1], scratch.size):
        leaves = scratch[: codes.shape[1] - first]
        for tree in range(trees):
            find_leaves(grown, tree, is_category, codes, first, leaves)
            for part in range(vectors):
                for row in range(leaves.size):
                    to = (first + row) * vectors + part
                    leaf = load_vector(source, (tree * per_tree + leaves[row]) * vectors + part)
                    store_vector(sums, to, add_scaled(load_vector(sums, to), np.float32(1), leaf))


@kernel
def _score_gaps(grown: Grown, needs_value: Flags, codes: Bytes, scores: Singles) -> None:
    """Scores anew the rows that lack a value which the trees need."""
    rows = codes.shape[1]
    for row in range(rows):
        if _lacks_value(needs_value, codes, row):
            _score_with_gaps(grown, needs_value, codes, row, scores[row])


@inlined
def _lacks_value(needs_value: Flags, codes: Bytes, row: int) -> bool:
    lacks = False
    for own in range(needs_value.size):
        lacks |= needs_value[own] & (codes[own, row] == GAP)
    return lacks


@inlined
def _score_with_gaps(grown: Grown, needs_value: Flags, codes: Bytes, row: int, scores: Singles) -> None:
    scores[:] = 0
    for tree in range(grown.inputs.shape[0]):
        leaf, unknown = _path(grown, tree, needs_value, codes, row)
        share = 1 / _cover(grown.covers[tree], leaf, unknown)
        bits = unknown
        for _ in range(1 << _bit_count(unknown)):
            weight = np.float32(share * (grown.covers[tree, U64(leaf | bits)] + 1e-6))
            own = grown.leaves[tree, U64(leaf | bits)]
            for label in range(scores.size):
                scores[label] += weight * own[label]
            bits = (bits - 1) & unknown


@inlined
def _path(grown: Grown, tree: int, needs_value: Flags, codes: Bytes, row: int) -> tuple[int, int]:
    """A row's leaf, and the bits of it that gaps leave open, which are 0 in the leaf."""
    leaf = 0
    unknown = 0
    for level in range(grown.inputs.shape[1]):
        own = np.uint32(grown.inputs[tree, level])
        code = codes[own, row]
        unknown |= (needs_value[own] & (code == GAP)) << level
        leaf |= grown.sides[tree, level, code] << level
    return leaf & ~unknown, unknown


@inlined
def _bit_count(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count


@inlined
def _cover(covers: Singles, leaf: int, unknown: int) -> float:
    """The weight of all the leaves that the `unknown` bits allow."""
    total = 0.0
    bits = unknown
    for _ in range(1 << _bit_count(unknown)):
        total += covers[U64(leaf | bits)] + 1e-6
        bits = (bits - 1) & unknown
    return total


@inlined
def _mean_odds(grown: Grown, tree: int, leaf: int, unknown: int, rivals: Ints) -> float:
    """One rival's score less the other's, averaged over the leaves that the `unknown` bits allow."""
    total = 0.0
    bits = unknown
    for _ in range(1 << _bit_count(unknown)):
        own = grown.leaves[tree, U64(leaf | bits)]
        total += (grown.covers[tree, U64(leaf | bits)] + 1e-6) * (own[U64(rivals[0])] - own[U64(rivals[1])])
        bits = (bits - 1) & unknown
    return total / _cover(grown.covers[tree], leaf, unknown)


@kernel
def _explain(grown: Grown, needs_value: Flags, codes: Bytes, rivals: Ints, effects: Floats) -> None:
    """Follows each row down each tree, and credits each level's input with the change in the mean of what is left."""
    trees, depth = grown.inputs.shape
    for row in range(codes.shape[1]):
        for tree in range(trees):
            leaf, unknown = _path(grown, tree, needs_value, codes, row)
            after = _mean_odds(grown, tree, leaf, unknown, rivals[row])
            for level in range(depth - 1, -1, -1):
                unknown |= 1 << level
                before = _mean_odds(grown, tree, leaf & ~unknown, unknown, rivals[row])
                effects[grown.inputs[tree, level], row] += after - before
                after = before
