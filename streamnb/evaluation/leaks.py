"""Finds the columns that tell the label by themselves, as a row number does in a file sorted by label.

Put the rows in the order of one column, and count how often the label changes between neighbours.
"""

import re
from collections import Counter
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays.jit import Ints
from streamnb.files import Block
from streamnb.samples.formats.json import JsonFormat
from streamnb.samples.paths import flattened, inside
from streamnb.settings import SampleSettings

TOLERANCE = 0.01
"""The share of the changes that chance would bring, which a leaking column may still have."""

SAMPLE_ROWS = 1000
SAMPLE_ROW_BYTES = 2**15


class SampledRow(NamedTuple):
    """A labeled row, and the random number by which it sorts."""

    priority: float
    label: str
    json: bytes


class RowSample:
    """A uniform sample of a file's labeled rows: each draws a random priority, and the lowest SAMPLE_ROWS stay."""

    def __init__(self) -> None:
        self.rows: list[SampledRow] = []
        self._random = np.random.default_rng(0)

    def add(self, block: Block, labels: Ints, names: list[str]) -> None:
        """Offers a block's rows. `labels` has an index into `names` for each."""
        priorities = self._random.random(block.size)
        highest = self.rows[-1].priority if len(self.rows) == SAMPLE_ROWS else 1
        candidates = np.flatnonzero((priorities < highest) & (block.values.lengths <= SAMPLE_ROW_BYTES))
        lowest = np.argsort(priorities[candidates])[:SAMPLE_ROWS]
        for row in candidates[lowest].tolist():
            self.rows.append(SampledRow(float(priorities[row]), names[labels[row]], block.values.item(row) or b""))
        self.rows.sort()
        del self.rows[SAMPLE_ROWS:]


def leaking_columns(sample: RowSample, settings: SampleSettings) -> list[str]:
    """Names the columns that most rows have and that predict the label alone."""
    rows = [_fields(row.json, settings.root) for row in sample.rows]
    _, labels = np.unique([row.label for row in sample.rows], return_inverse=True)
    present = Counter(chain.from_iterable(rows))
    return [
        name
        for name, count in present.items()
        if name not in (settings.label, settings.id)
        and 2 * count > len(rows)
        and _predicts_label(_comparable([row.get(name) for row in rows]), labels)
    ]


def _fields(json: bytes, root: str) -> dict[str, Any]:
    document = JsonFormat.decode(memoryview(json))
    return dict(flattened(inside(document, root)))


def _comparable(values: list[Any]) -> list[Any]:
    """Turns a column into keys to sort by: numbers if every value is one, and otherwise text."""
    try:
        return [-np.inf if value is None else float(value) for value in values]
    except (TypeError, ValueError, OverflowError):
        # Padding puts "row-9" before "row-10".
        return [re.sub(r"\d+", lambda digits: digits[0].zfill(12), str(value)[:64]) for value in values]


def _predicts_label(values: list[Any], labels: Ints) -> bool:
    """Says whether each class has a range of the values to itself, or each of a few values has one class."""
    order = sorted(range(len(values)), key=values.__getitem__)
    changes = np.diff(labels[order]) != 0
    same_value = np.array([values[one] == values[other] for one, other in pairwise(order)], bool)
    shares = np.bincount(labels) / labels.size
    chance = float(1 - shares @ shares)  # That two random rows differ in their label.
    unavoidable = shares.size - 1  # Even sorted labels change between classes.
    if _beats_chance(changes.sum() - unavoidable, chance * labels.size - shares.size, least=6):
        return True
    has_few_values = same_value.size > 0 and bool(same_value.mean() > 0.8)
    return has_few_values and _beats_chance(changes[same_value].sum(), chance * same_value.sum(), least=20)


def _beats_chance(changes: float, by_chance: float, least: int) -> bool:
    """Says whether there are far fewer changes than chance brings. Under `least` expected ones, that proves nothing."""
    return bool(by_chance >= least and changes <= TOLERANCE * by_chance)
