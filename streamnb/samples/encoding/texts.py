"""Chooses which of a sample's strings are encoded. The choice depends on that sample alone."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamnb.arrays.jit import Flags
from streamnb.samples.batch import Samples
from streamnb.samples.channels import WORD, column_of
from streamnb.samples.extraction import HTML, PLAIN, TEXT, UNDECLARED
from streamnb.samples.flatten import FlatPart
from streamnb.samples.odd_values import PLACEHOLDER
from streamnb.samples.packed_items import ITEM, STRING
from streamnb.samples.tokenizer.alphabet import TABLED, UNSPACED, alphabet
from streamnb.samples.vectors import VectorBlock

MAX_TEXTS = 4
MAX_TEXT_BYTES = 2048
"""More than the encoder's tokens can cover, and few enough to be tokenised at once."""

_PROSE_WORDS = 3
_PROSE_CHARACTERS = 4

_CODE = re.compile(r"(?=\S*\d)[!-~]{8,}")
"""A UUID, a hash or an order number."""


class _String(NamedTuple):
    """One of the strings in a field."""

    text: str
    is_declared: bool
    is_item: bool


class Texts:
    """The texts of a batch, row by row."""

    def __init__(self, samples: Samples, readable: FlatPart, given: Sequence[VectorBlock]) -> None:
        """`readable` has the visible text of HTML. The fields that were `given` a vector keep it."""
        leaves = readable.leaves
        count = leaves.row_starts[-1]
        may_be_text = np.isin(samples.plan.routes.roles[leaves.paths[:count]], (UNDECLARED, PLAIN, TEXT, HTML))
        self._samples = samples
        self._readable = readable
        self._leaves = np.flatnonzero(may_be_text & np.isin(leaves.kinds[:count], (STRING, ITEM)))
        self._starts = self._leaves.searchsorted(leaves.row_starts)
        self._given = {pair for rows, fields, _ in given for pair in zip(rows.tolist(), fields.tolist(), strict=True)}
        self._incomplete = set(samples.unchanged[:, 0].tolist())

    def has_strings(self) -> Flags:
        """[rows]"""
        return np.diff(self._starts) > 0

    def of_row(self, row: int) -> dict[int, str]:
        """The row's texts, by their fields."""
        strings = self._strings(row)
        texts = {field: " ".join(each.text for each in own) for field, own in strings.items()}
        names = self._samples.plan.fields
        longest_first = sorted(texts, key=lambda field: (-len(texts[field]), names[field]))
        chosen = [field for field in longest_first if any(map(_is_prose, strings[field]))][:MAX_TEXTS]
        if not chosen and row not in self._incomplete:  # What a placeholder stands for is most likely the text.
            chosen = [field for field in longest_first if any(map(_may_be_words, strings[field]))][:1]
        return {field: _cut(texts[field].encode()) for field in chosen}

    def _strings(self, row: int) -> dict[int, list[_String]]:
        """The strings of the fields that were read as words, which numbers and times are not."""
        leaves = self._readable.leaves
        data = self._readable.packed.data
        routes = self._samples.plan.routes
        tokens = self._samples.evidence.tokens
        columns = set(tokens.columns[tokens.starts[row] : tokens.starts[row + 1]].tolist())
        strings = defaultdict(list)
        for leaf in self._leaves[self._starts[row] : self._starts[row + 1]].tolist():
            path = leaves.paths[leaf]
            field = int(routes.fields[path])
            if column_of(field, WORD) not in columns or (row, field) in self._given:
                continue
            end = leaves.ends[leaf]
            text = _cut(data[end - leaves.values[leaf] : end].tobytes().strip())
            if text not in ("", PLACEHOLDER):
                strings[field].append(_String(text, routes.roles[path] >= TEXT, leaves.kinds[leaf] == ITEM))
        return strings


def _cut(text: bytes) -> str:
    return text[:MAX_TEXT_BYTES].decode(errors="ignore")


def _is_prose(string: _String) -> bool:
    words = len(string.text.split(maxsplit=_PROSE_WORDS))
    return string.is_declared or words >= _PROSE_WORDS or _unspaced_characters(string.text) >= _PROSE_CHARACTERS


def _unspaced_characters(text: str) -> int:
    """How many are of scripts that are written without spaces."""
    roles = alphabet().roles
    return 0 if text.isascii() else sum(roles[code] == UNSPACED for code in map(ord, text) if code < TABLED)


def _may_be_words(string: _String) -> bool:
    """The short strings of an array are tags."""
    return not string.is_item and not _CODE.fullmatch(string.text)
