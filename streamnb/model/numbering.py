"""A model numbers its own classes and fields. These are the tools for going from one numbering to another."""

from typing import NamedTuple

import numpy as np

from streamnb.arrays.jit import Int32s, Ints, kernel

NOWHERE = -1
"""As a label, a column or a field: one that the model does not have, and passes over."""


class Shape(NamedTuple):
    """How many classes and fields a model has."""

    classes: int
    fields: int


class Renumbering(NamedTuple):
    """Says where another model's things go when it is merged into this one."""

    classes: Int32s  # [its classes] their numbers here
    fields: Int32s  # [its fields] their numbers here, or NOWHERE
    factor: float = 1.0  # what a weight that it has stored is worth here


class Kept(NamedTuple):
    """The classes and fields that stay when others go, in the order of their new numbers."""

    classes: Ints
    fields: Ints

    def within(self, shape: Shape) -> "Kept":
        """For something that has only the first classes and fields, since the others came after it."""
        return Kept(self.classes[self.classes < shape.classes], self.fields[self.fields < shape.fields])

    def new_fields(self, count: int) -> Int32s:
        """The new number of each of the first `count` fields, or NOWHERE."""
        return numbers_after(self.fields[self.fields < count], count)

    def renumbering(self, shape: Shape) -> Renumbering:
        """Where the things of a model of this `shape` go. Here a class can go NOWHERE too."""
        return Renumbering(numbers_after(self.classes, shape.classes), numbers_after(self.fields, shape.fields))


def numbers_after(kept: Ints, count: int) -> Int32s:
    """The new number of each of `count` things, or NOWHERE, when only the `kept` ones stay."""
    numbers = np.full(count, NOWHERE, np.int32)
    numbers[kept] = np.arange(kept.size)
    return numbers


def translate(numbers: Int32s, table: Int32s) -> Int32s:
    """Looks each number up in `table`. NOWHERE stays NOWHERE."""
    translated = np.empty_like(numbers)
    _translate(numbers, table, translated)
    return translated


@kernel
def _translate(numbers: Int32s, table: Int32s, translated: Int32s) -> None:
    for at in range(numbers.size):
        translated[at] = table[np.uint32(numbers[at])] if numbers[at] >= 0 else NOWHERE
