"""Applies a layout to the rows themselves, for a reader that has only the settings."""

from collections.abc import Callable
from typing import Any

from streamnb.arrays.slices import Slices
from streamnb.files.blocks import Block, encoded
from streamnb.samples.paths import flattened, inside, matcher
from streamnb.settings import SampleSettings


def rewritten(block: Block, actual: SampleSettings, wanted: SampleSettings) -> Block:
    """Renames the label and drops the ignored fields. A row that is no sample stays as it is."""
    dropped = matcher(name for name in actual.ignore if name not in wanted.ignore)
    values = block.values.items()
    for index in range(block.size):
        row = block.row(index)
        if sample := inside(row, actual.root):
            _rewrite(sample, actual.label, wanted, dropped)
            values[index] = encoded(row)
    return Block(Slices.of(values), block.lines)


def _rewrite(sample: dict[str, Any], label: str, wanted: SampleSettings, dropped: Callable[[str], object]) -> None:
    """Replaces the sample's contents with its flattened fields, and its label under the wanted name."""
    fields = dict(flattened(sample))
    answer = {wanted.label: fields.pop(label)} if label in fields else {}
    sample.clear()
    sample |= {name: value for name, value in fields.items() if name == wanted.id or not dropped(name)}
    sample |= answer
