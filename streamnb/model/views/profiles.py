"""Keeps what each token says of each class.

A token's views fold into one *profile*, a score for each class. Every label moves them all a
little, so a profile is derived only when a request uses it, and kept until the next label.
"""

import numpy as np

from streamnb.arrays.hashing import U64
from streamnb.arrays.jit import Int32s, kernel, wide
from streamnb.model.statistics.token_counts import TokenCounts
from streamnb.model.statistics.token_table import TOKENS

LANES = 4
"""Scores are padded to a multiple of this many classes, which are summed at once."""

_OWNERS = 2
"""The whole blend and the partial one, which take turns."""

_LAST_SERIAL = 2**30
"""Serials start again from here, which leaves room in 32 bits for those of a full cache."""


def lanes(classes: int) -> int:
    return -(-classes // LANES) * LANES


class ProfileCache:
    """Rows for profiles, given out in order. Emptying it costs nothing, however large the vocabulary is."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._version: object = None
        self._owners: list[object] = []
        self.rows = np.zeros((0, 0))
        self.commonness = np.zeros(0, np.float32)
        self.used = 0
        self._serials = [np.zeros(0, np.int32)] * _OWNERS
        """For each owner, [tokens]. A token's row is its serial less `_first_serial`, if that is not negative."""
        self._first_serial = 1

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes

    def admit(self, owner: object, version: object, counts: TokenCounts) -> int:
        """Returns an owner's place. Each set of weights is an owner, and each state of the counts a `version`.

        A new version empties the cache, and so does one owner too many.
        """
        if version is not self._version or (owner not in self._owners and len(self._owners) == _OWNERS):
            self._start_anew(version, counts)
        if owner not in self._owners:
            tokens = int(counts.used[TOKENS])
            if tokens > self._serials[len(self._owners)].size:
                self._serials[len(self._owners)] = np.zeros(tokens + tokens // 8, np.int32)
            self._owners.append(owner)
        return self._owners.index(owner)

    def _start_anew(self, version: object, counts: TokenCounts) -> None:
        self._version = version
        self._owners = []
        self.clear()
        width = lanes(counts.shape.classes)
        room = max(1, min(_OWNERS * counts.vocabulary.hashes.size, self._max_bytes // (8 * width)))
        if self.rows.shape != (room, width):
            self.rows = np.zeros((room, width))
            self.commonness = np.zeros(room, np.float32)

    def clear(self) -> None:
        self._first_serial += self.used
        self.used = 0
        if self._first_serial > _LAST_SERIAL:
            self._first_serial = 1
            for serials in self._serials:
                serials.fill(0)

    def assign(self, place: int, tokens: Int32s, rows: Int32s) -> tuple[int, Int32s]:
        """Fills `rows` with each token's row for the owner at `place`, as far as there is room.

        Returns how far that was, and the tokens that got the last rows in use, whose profiles are still to be written.
        """
        missing = np.empty(min(tokens.size, len(self.rows) - self.used), np.int32)
        done, new = _assign(tokens, self._serials[place], self._first_serial, self.used, rows, missing)
        self.used += new
        return done, missing[:new]


@kernel
def _assign(
    tokens: Int32s, serials: Int32s, first_serial: int, used: int, rows: Int32s, missing: Int32s
) -> tuple[int, int]:
    """Returns how many tokens have a row, and how many of those are in `missing`. It stops when that is full."""
    new = 0
    for at in range(tokens.size):
        token = np.uint32(tokens[U64(at)])
        row = wide(serials[token]) - first_serial
        if row < 0:
            if new == missing.size:
                return at, new
            row = used + new
            serials[token] = first_serial + row
            missing[new] = token
            new += 1
        rows[U64(at)] = row
    return tokens.size, new
