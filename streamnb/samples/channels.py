"""The table of channels: the ways in which a field's value becomes tokens.

Each field has one *column* for each channel, and each token belongs to a column. Only this file knows how
columns are numbered. Snapshots name their channels, so a new one can go anywhere in the table.
"""

from typing import Any, NamedTuple, cast

import numpy as np

from streamnb.arrays.growing import Array
from streamnb.arrays.hashing import GOLDEN
from streamnb.arrays.jit import Int32s, also_in_kernels

Numbered = Any
"""A number, or an array of them."""


class Channel(NamedTuple):
    """One way to make tokens. Snapshots hold its name, and hashes that were made with its salt."""

    name: str
    salt: int


CHANNELS = (
    Channel("word", salt=1),  # each word of a text
    Channel("value", salt=2),  # the whole value, as a category
    Channel("coarse", salt=3),  # a number's bin, of 4 to each doubling
    Channel("fine", salt=4),  # a number's bin, of 64 to each doubling
)
CHANNEL_NAMES = [channel.name for channel in CHANNELS]
CHANNEL_COUNT = len(CHANNELS)
SALTS = np.array([channel.salt for channel in CHANNELS], np.uint64) * GOLDEN

WORD = CHANNEL_NAMES.index("word")
VALUE = CHANNEL_NAMES.index("value")
COARSE = CHANNEL_NAMES.index("coarse")
FINE = CHANNEL_NAMES.index("fine")


@also_in_kernels
def column_of(field: Numbered, channel: Numbered) -> Numbered:
    return field * CHANNEL_COUNT + channel


@also_in_kernels
def field_of(column: Numbered) -> Numbered:
    """The column's field. For the column -1, which stands for none, that is -1 too."""
    return column // CHANNEL_COUNT


@also_in_kernels
def channel_of(column: Numbered) -> Numbered:
    """The column's channel. The column -1 has no meaningful one."""
    return column % CHANNEL_COUNT


def column_count(fields: int) -> int:
    return fields * CHANNEL_COUNT


def columns_of(fields: Int32s) -> Int32s:
    """The columns of each field, one field after another. Those of the field -1 are -1."""
    columns: Int32s = column_of(fields[:, None], np.arange(CHANNEL_COUNT, dtype=np.int32))
    return np.maximum(columns, -1).ravel()


def by_field(by_column: Array) -> Array:
    """A view of an array [columns, ...] as [fields, channels, ...]."""
    return cast(Array, by_column.reshape(len(by_column) // CHANNEL_COUNT, CHANNEL_COUNT, *by_column.shape[1:]))
