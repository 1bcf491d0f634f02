"""Finds the columns that tell the label by themselves, as a row number does in a file sorted by label.

Put the rows in the order of one column, and count how often the label changes between neighbours.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import msgspec
import numpy as np

from streamnb.arrays.jit import Ints
from streamnb.files.names import flattened, inside
from streamnb.settings import SampleSettings

TOLERANCE = 0.01
"""The share of the changes that chance would bring, which a giveaway may still have."""


def leaking_columns(rows: Sequence[tuple[str, bytes]], settings: SampleSettings) -> list[str]:
    """`rows` are labels with their JSON, in random order."""
    samples = [dict(flattened(inside(_decoded(row), settings.root))) for _, row in rows]
    labels = np.unique([label for label, _ in rows], return_inverse=True)[1]
    present = Counter(chain.from_iterable(samples))
    return [
        name
        for name, count in present.items()
        if name not in (settings.label, settings.id)
        and 2 * count > len(rows)
        and _predicts_label(_comparable([sample.get(name) for sample in samples]), labels)
    ]


def _decoded(row: bytes) -> Any:
    return msgspec.json.decode(row[row.index(b"{") :])


def _comparable(values: list[Any]) -> list[Any]:
    try:
        return [-np.inf if value is None else float(value) for value in values]
    except (TypeError, ValueError, OverflowError):
        # Padding puts "row-9" before "row-10".
        return [re.sub(r"\d+", lambda digits: digits[0].zfill(12), str(value)[:64]) for value in values]


def _predicts_label(values: list[Any], labels: Ints) -> bool:
    order = sorted(range(len(values)), key=values.__getitem__)
    changes = np.diff(labels[order]) != 0
    same_value = np.array([values[one] == values[other] for one, other in pairwise(order)], bool)
    shares = np.bincount(labels) / labels.size
    chance = float(1 - shares @ shares)
    # Either each class has a range of values to itself, or each of a few values has one class.
    in_ranges = _beats_chance(changes.sum() - (shares.size - 1), chance * labels.size - shares.size, least=6)
    by_value = same_value.mean() > 0.8 if same_value.size else False
    return in_ranges or bool(by_value and _beats_chance(changes[same_value].sum(), chance * same_value.sum(), least=20))


def _beats_chance(changes: float, by_chance: float, least: int) -> bool:
    """With fewer than `least` changes to expect, few changes prove nothing."""
    return bool(by_chance >= least and changes <= TOLERANCE * by_chance)
