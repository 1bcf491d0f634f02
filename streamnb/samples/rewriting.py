"""The few rows that must be changed in Python before their evidence is extracted."""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from streamnb.arrays.jit import Flags
from streamnb.arrays.slices import Slices
from streamnb.samples.extraction import HTML, Routes
from streamnb.samples.faults import ROW_PROBLEMS
from streamnb.samples.flatten import FlatPart
from streamnb.samples.html import visible_texts
from streamnb.samples.packed import PADDING, PackedRows, pack_rows, unpack
from streamnb.samples.packed_items import ITEM, STRING
from streamnb.samples.paths import opened, value_at


def cut_down(part: FlatPart, rows: Flags, paths: Iterable[str]) -> PackedRows:
    """Refuses rows that are past a limit, and keeps of them just what lies at these paths, such as their ids."""
    changed = {}
    problems = {}
    for row in rows.nonzero()[0].tolist():
        message = _message(part, row)
        values = {path: value_at(message, path) for path in paths}
        changed[row] = {path: value for path, value in values.items() if isinstance(value, str | int | float | bytes)}
        problems[row] = ROW_PROBLEMS[part.faults[row]]
    packed = _replaced(part, changed)
    packed.problems = problems | packed.problems
    return packed


def with_roots_opened(part: FlatPart, rows: Flags, root: str) -> PackedRows | None:
    """Parses the strings of JSON that these rows have on the way to their root. None if they hold no JSON."""
    messages = ((row, _message(part, row)) for row in rows.nonzero()[0].tolist())
    changed = {row: found for row, message in messages if (found := opened(message, root)) is not message}
    return _replaced(part, changed) if changed else None


def _message(part: FlatPart, row: int) -> Any:
    try:
        return unpack(part.row(row))
    except RecursionError:
        return {}


def _replaced(part: FlatPart, changed: dict[int, Any]) -> PackedRows:
    old = part.packed
    packed = pack_rows([changed[row] if row in changed else msgspec.Raw(part.row(row)) for row in range(old.size)])
    return PackedRows(packed.data, old.size, packed.problems | old.problems, old.tombstones)


def with_visible_text(part: FlatPart, routes: Routes) -> FlatPart:
    """A copy in which each string of HTML is what a reader sees of it. Those texts lie after the rows."""
    leaves = part.leaves
    count = leaves.row_starts[-1]
    is_html = (routes.roles[leaves.paths[:count]] == HTML) & np.isin(leaves.kinds[:count], (STRING, ITEM))
    data = part.packed.data
    spans = zip(leaves.ends[:count][is_html].tolist(), leaves.values[:count][is_html].tolist(), strict=True)
    pages = [str(data.data[end - size : end], "utf-8") for end, size in spans]
    texts = Slices.of([text.encode() for text in visible_texts(pages)])
    leaves = leaves._replace(values=leaves.values[:count].copy(), ends=leaves.ends[:count].copy())
    leaves.values[is_html] = texts.lengths
    leaves.ends[is_html] = data.size + texts.starts + texts.lengths
    by_leaf = np.zeros(count + 1, np.int64)
    by_leaf[1:][is_html] = texts.lengths
    longest = int(np.diff(by_leaf.cumsum()[leaves.row_starts]).max(initial=0))
    joined = np.concatenate([data, texts.data, np.frombuffer(PADDING, np.uint8)])
    packed = PackedRows(joined, part.packed.size, {}, [])
    return part._replace(packed=packed, leaves=leaves, longest_row=part.longest_row + longest)
