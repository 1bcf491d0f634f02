"""Unicode's facts about each character, as tables that the tokenizer can read."""

import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np

from streamnb.arrays.jit import Bytes, Int32s, inlined
from streamnb.samples.tokenizer.escapes import ESCAPE
from streamnb.samples.tokenizer.folding import HALF_SPACE, changeable, fold

# What a character does in a text.
GAP, LETTER, MARK, SYMBOL, UNSPACED = range(5)

UNSPACED_SCRIPTS = (
    (0x0E00, 0x0EFF),  # Thai, Lao
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x3005, 0x3007),  # 々, 〆, 〇
    (0x3040, 0x30FF),  # Hiragana, Katakana
    (0x31F0, 0x31FF),
    (0x3400, 0x9FFF),  # Han
    (0xF900, 0xFAFF),
    (0x20000, 0x3FFFF),
)

TABLED = 0x40000
"""How many code points the tables cover. The rest are invisible, or unassigned or private and so gaps."""

# Unified Han characters are all letters with no other form, so they are not looked up.
# These ranges exclude their ends.
_HAN = ((0x3400, 0x4DC0), (0x4E00, 0xA000), (0x20000, 0x2F800), (0x30000, 0x323B0))
_TO_LOOK_UP = ((1, 0x3400), (0x4DC0, 0x4E00), (0xA000, 0xD800), (0xF900, 0x20000), (0x2F800, 0x2FA20))
_ROLES = {"L": LETTER, "N": LETTER, "M": MARK, "S": SYMBOL}

# Text is folded. A category is only decomposed.
FOLDED, DECOMPOSED = range(2)


class Alphabet(NamedTuple):
    """The tables, by code point."""

    roles: Bytes  # [TABLED]
    mark_order: Bytes  # [TABLED] the canonical combining class
    forms: Int32s  # [2, TABLED] where in `replacements` a character's form starts; 0 if it is itself
    replacements: Int32s  # code points, with 0 after each form


@inlined
def tabled(code: int) -> np.uint64:
    """A code point as an index into the tables. One past their end is read as 0, a gap."""
    return np.uint64(code if code < TABLED else 0)


@cache
def alphabet() -> Alphabet:
    """Builds the tables from Python's Unicode database."""
    codes = np.concatenate([np.arange(start, stop, dtype=np.int32) for start, stop in _TO_LOOK_UP])
    characters = codes.astype("<u4").tobytes().decode("utf-32-le")
    mark_order = np.zeros(TABLED, np.uint8)
    mark_order[codes] = np.frombuffer(bytes(map(unicodedata.combining, characters)), np.uint8)
    forms, replacements = _forms(codes, characters)
    return Alphabet(_roles(codes, characters), mark_order, forms, replacements)


def _forms(codes: Int32s, characters: str) -> tuple[Int32s, Int32s]:
    """The `forms` and `replacements`. All characters are decomposed in one text, with zeros between them."""
    changed = changeable(characters)
    decomposed = unicodedata.normalize("NFD", "\0".join(characters))
    listed = "\0".join(["", decomposed, *map(fold, changed), ""])
    replacements = np.frombuffer(listed.encode("utf-32-le"), "<i4").astype(np.int32)
    starts = 1 + np.flatnonzero(replacements == 0)[:-1]
    forms = np.zeros((2, TABLED), np.int32)
    forms[:, codes] = starts[: codes.size]
    forms[FOLDED, list(map(ord, changed))] = starts[codes.size :]
    return forms, replacements


def _roles(codes: Int32s, characters: str) -> Bytes:
    """Each code point's role, by its general category and its script."""
    roles = np.zeros(TABLED, np.uint8)
    initials = "".join(map(unicodedata.category, characters))[::2]
    role_by_initial = bytes(_ROLES.get(chr(byte), GAP) for byte in range(256))
    roles[codes] = np.frombuffer(initials.encode().translate(role_by_initial), np.uint8)
    for start, stop in _HAN:
        roles[start:stop] = LETTER
    for first, last in UNSPACED_SCRIPTS:
        script = roles[first : last + 1]
        script[script == LETTER] = UNSPACED
    roles[HALF_SPACE] = MARK
    return roles


NOT_PLAIN = 0x80


def _plain_byte(byte: int) -> int:
    role = _ROLES.get(unicodedata.category(chr(byte))[0], GAP)
    if byte >= 0x80 or byte == ESCAPE or role == SYMBOL:
        return NOT_PLAIN
    return ord(chr(byte).lower()) if role == LETTER else 0


PLAIN_BYTES = np.array([_plain_byte(byte) for byte in range(256)], np.uint8)
"""An ASCII letter or digit folded, 0 for an ASCII gap, and NOT_PLAIN for any other byte."""
