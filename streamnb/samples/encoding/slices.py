"""Adds the vectors of a batch's texts, and hands the batch on in slices if its caller cannot wait for all."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamnb.arrays.jit import Flags, Singles
from streamnb.samples.batch import Samples
from streamnb.samples.encoding.encoder import Encoder
from streamnb.samples.encoding.texts import Texts
from streamnb.samples.flatten import FlatPart
from streamnb.samples.vectors import VectorBlock, vectors_of

_MAX_VALUES = 2**21
"""A slice ends at this many numbers, which bounds its memory however quickly they came."""


class Pace(NamedTuple):
    """How a caller copes with an encoder, which takes milliseconds for each row."""

    seconds: float = math.inf
    """A batch ends with the row that makes its encoding take this long."""
    on_row: Callable[[], None] = lambda: None
    """Called after each row that has strings."""


PATIENT = Pace()


class _Encoded(NamedTuple):
    """One text's vector, and where it belongs."""

    row: int
    field: int
    vector: Singles


def encoded_slices(
    samples: Samples, readable: FlatPart, given: Sequence[VectorBlock], is_wanted: Flags, encoder: Encoder, pace: Pace
) -> Iterator[Samples]:
    """The samples in order, with their `given` vectors and those of the wanted rows' texts."""
    texts = Texts(samples, readable, given)
    first = 0
    found: list[_Encoded] = []
    deadline = time.monotonic() + pace.seconds
    for row in np.flatnonzero(is_wanted & texts.has_strings()).tolist():
        if found and (time.monotonic() >= deadline or len(found) * found[0].vector.size >= _MAX_VALUES):
            yield _slice(samples, range(first, row), given, found)
            first = row
            found = []
            deadline = time.monotonic() + pace.seconds
        found += [_Encoded(row, field, encoder.encode(text)) for field, text in texts.of_row(row).items()]
        pace.on_row()
    yield _slice(samples, range(first, samples.size), given, found)


def _slice(samples: Samples, rows: range, given: Sequence[VectorBlock], found: list[_Encoded]) -> Samples:
    blocks = [*given, VectorBlock(*map(np.array, zip(*found, strict=True)))] if found else given
    some = samples if len(rows) == samples.size else samples.take(np.arange(rows.start, rows.stop))
    some.vectors = vectors_of(some.size, [_within(block, rows) for block in blocks])
    return some


def _within(block: VectorBlock, rows: range) -> VectorBlock:
    is_inside = (block.rows >= rows.start) & (block.rows < rows.stop)
    return VectorBlock(block.rows[is_inside] - rows.start, block.fields[is_inside], block.values[is_inside])
