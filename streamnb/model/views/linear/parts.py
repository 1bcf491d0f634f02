"""A word's *parts*: each run of four characters, with its two ends as characters too.

"cards" has "<car", "card", "ards" and "rds>". All digits are read as 0, so numbers of one shape share their parts.
Snapshots hold the parts' hashes, so a change here is a change of the snapshot format.
"""

from typing import NamedTuple

import numpy as np

from streamnb.arrays.hashing import GOLDEN, U64, hash_spelling, mix
from streamnb.arrays.jit import Bytes, Flags, Hashes, Ints, inlined, kernel
from streamnb.model.statistics.token_table import MAX_SPELLING
from streamnb.model.views.spelled import SpelledWords
from streamnb.samples.channels import SALTS, WORD

_END = U64(1)
_HALF = U64(32)


class Parts(NamedTuple):
    """The parts of some words."""

    starts: Ints  # [words + 1]
    hashes: Hashes  # [parts] as with a token, that of the field's name is in each
    has_digit: Flags  # [words]


def parts_of(words: SpelledWords) -> Parts:
    """A word of one or two characters has no parts, and nor has one that is too long for the vocabulary to spell."""
    count = words.hashes.size
    room = int((words.stops - words.starts).sum())
    parts = Parts(np.zeros(count + 1, np.int64), np.empty(room, np.uint64), np.zeros(count, np.bool_))
    _list_parts(words, np.zeros(MAX_SPELLING + 8, np.uint8), parts)
    return parts._replace(hashes=parts.hashes[: parts.starts[-1]])


@kernel
def _list_parts(words: SpelledWords, spelling: Bytes, out: Parts) -> None:
    """`spelling` is scratch, with room for `hash_spelling` to read past a word."""
    count = 0
    for word in range(words.hashes.size):
        size = _copy_spelling(words, word, spelling)
        if size < MAX_SPELLING:
            field_hash = words.hashes[word] - hash_spelling(spelling, 0, SALTS[WORD])
            out.has_digit[word] = _zero_digits(spelling, size)
            count = _add_parts(spelling, size, field_hash, out.hashes, count)
        out.starts[word + 1] = count


@inlined
def _copy_spelling(words: SpelledWords, word: int, spelling: Bytes) -> int:
    """Writes a word and a zero byte, and returns its size."""
    size = 0
    for at in range(U64(words.starts[word]), U64(words.stops[word])):
        if words.text[at] == 0:
            break
        spelling[U64(size)] = words.text[at]
        size += 1
    spelling[size] = 0
    return size


@inlined
def _zero_digits(spelling: Bytes, size: int) -> bool:
    """Returns whether there was any."""
    has_digit = False
    for at in range(size):
        if ord("0") <= spelling[at] <= ord("9"):
            spelling[at] = ord("0")
            has_digit = True
    return has_digit


@inlined
def _add_parts(spelling: Bytes, size: int, field_hash: U64, hashes: Hashes, count: int) -> int:
    """Writes a word's parts from `hashes[count]` on, and returns the new count."""
    older = U64(0)  # The last four characters, two to a word.
    newer = _END
    characters = 0
    at = 0
    while at <= size:
        character, at = _read_character(spelling, at)
        older = older << _HALF | newer >> _HALF
        newer = newer << _HALF | character
        characters += 1
        is_whole_word = characters == 3 and at > size
        if characters >= 3 and not is_whole_word:
            hashes[count] = field_hash + mix(mix(older + GOLDEN) + newer)
            count += 1
    return count


@inlined
def _read_character(spelling: Bytes, at: int) -> tuple[U64, int]:
    """The UTF-8 bytes of the character at `at` as one number, or _END for the zero byte; and where the next starts."""
    character = U64(spelling[at])
    if character == 0:
        return _END, at + 1
    at += 1
    while spelling[at] & 0xC0 == 0x80:
        character = character << U64(8) | U64(spelling[at])
        at += 1
    return character, at
