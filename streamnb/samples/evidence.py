"""The evidence in a batch of samples: tokens, as hashes, and numbers."""

import unicodedata
from typing import NamedTuple

import numpy as np

from streamnb.arrays.hashing import U64, first_slot, next_slot
from streamnb.arrays.jit import Bytes, Floats, Hashes, Int32s, Ints, inlined
from streamnb.arrays.ragged import take_rows

NO_SPELLING = -1
MAX_SHOWN = 128
"""The most bytes of a spelling that are shown."""


class Tokens(NamedTuple):
    """Each row's tokens. The arrays may be longer than `starts` says."""

    starts: Ints  # [rows + 1]
    columns: Int32s  # [tokens]; those of one column lie together in a row
    hashes: Hashes  # that of the field's name, plus that of the channel and the spelling


@inlined
def is_new(seen: Int32s, hashes: Hashes, first: int, count: int, token: U64) -> bool:
    """Whether `hashes[first:count]` lacks `token`. If so, it is expected to become `hashes[count]`.

    `seen` is a hash table of places in `hashes`. It needs no clearing between rows: those before `first` are stale.
    """
    slot = first_slot(seen, token)
    while seen[slot] >= first:
        if hashes[seen[slot]] == token:
            return False
        slot = next_slot(seen, slot)
    seen[slot] = count
    return True


class Numbers(NamedTuple):
    """Each row's numbers. The arrays may be longer than `starts` says."""

    starts: Ints  # [rows + 1]
    fields: Int32s  # [numbers]
    values: Floats  # [numbers]


class Spellings(NamedTuple):
    """The text of each token, for people to read."""

    starts: Int32s  # [tokens] in `text`, where a zero byte ends each
    text: Bytes

    def of_each(self, tokens: Ints) -> list[str | None]:
        """Spells these tokens. Gives None for the token -1, and for one that stands for a number."""
        starts = np.full(tokens.size, NO_SPELLING)
        starts[tokens >= 0] = self.starts[tokens[tokens >= 0]]
        text = self.text[: starts.max(initial=0) + MAX_SHOWN].tobytes()
        return [None if at == NO_SPELLING else shown(text[at : at + MAX_SHOWN]) for at in starts.tolist()]


def shown(spelling: bytes) -> str:
    """Decodes a spelling up to its zero byte, and composes its characters again."""
    return unicodedata.normalize("NFC", spelling.partition(b"\0")[0].decode(errors="ignore"))


class Evidence(NamedTuple):
    """All that `Extractor` finds in a batch."""

    tokens: Tokens
    spellings: Spellings
    numbers: Numbers
    captured: Int32s  # [slots, rows] the leaf at each path that the settings name, or -1
    field_counts: Int32s  # [rows] how many fields have a value
    faulty_fields: Int32s  # [rows] set only where a row's fault is that of one field
    last_rows: Int32s  # [fields] one more than the last row that has the field, or 0

    def take(self, rows: Ints) -> "Evidence":
        """The evidence of just these rows. `last_rows` stays that of them all."""
        token_starts, tokens = take_rows(self.tokens.starts, rows)
        number_starts, numbers = take_rows(self.numbers.starts, rows)
        return Evidence(
            Tokens(token_starts, self.tokens.columns[tokens], self.tokens.hashes[tokens]),
            Spellings(self.spellings.starts[tokens], self.spellings.text),
            Numbers(number_starts, self.numbers.fields[numbers], self.numbers.values[numbers]),
            self.captured.take(rows, axis=1),
            self.field_counts[rows],
            self.faulty_fields[rows],
            self.last_rows,
        )
