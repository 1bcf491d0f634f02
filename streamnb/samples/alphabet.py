"""Unicode's facts about each character, as tables that the tokenizer can read."""

import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np

from streamnb.jit import Bytes, Int32s

# What a character does in a text.
GAP, LETTER, MARK, SYMBOL, UNSPACED, INVISIBLE = range(6)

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
VARIATION_SELECTORS = (0xFE00, 0xFE0F)
"""They only choose how an emoji is drawn."""

WIDTH_FORMS = range(0xFF00, 0xFFF0)

TABLED = 0x40000
"""Past this there are only tags, selectors and private use, which are all gaps."""

_HAN = ((0x3400, 0x4DC0), (0x4E00, 0xA000), (0x20000, 0x2F800), (0x30000, 0x323B0))
_TO_LOOK_UP = ((0, 0x3400), (0x4DC0, 0x4E00), (0xA000, 0xD800), (0xF900, 0x20000), (0x2F800, 0x2FA20))
_ROLES = {"L": LETTER, "N": LETTER, "M": MARK, "S": SYMBOL}


class Alphabet(NamedTuple):
    roles: Bytes  # [TABLED]
    mark_order: Bytes  # [TABLED] the canonical combining class
    folding: Int32s  # [TABLED] where in `folded` the character's replacement starts; 0 for none
    folded: Int32s  # replacements, each ended by 0


def fold(character: str) -> str:
    """One spelling for each case, normal form and width."""
    form = "NFKD" if ord(character) in WIDTH_FORMS else "NFD"
    return unicodedata.normalize("NFD", unicodedata.normalize(form, character).casefold())  # type: ignore[arg-type]


@cache
def alphabet() -> Alphabet:
    roles, mark_order = np.zeros(TABLED, np.uint8), np.zeros(TABLED, np.uint8)
    folding, folded = np.zeros(TABLED, np.int32), [0]
    for start, stop in _HAN:
        roles[start:stop] = LETTER
    for start, stop in _TO_LOOK_UP:
        characters = list(map(chr, range(start, stop)))
        roles[start:stop] = [_ROLES.get(kind[0], GAP) for kind in map(unicodedata.category, characters)]
        mark_order[start:stop] = list(map(unicodedata.combining, characters))
        for code in (start + roles[start:stop].nonzero()[0]).tolist():
            if (replacement := fold(chr(code))) != chr(code):
                folding[code] = len(folded)
                folded += [*map(ord, replacement), 0]
    for first, last in UNSPACED_SCRIPTS:
        script = roles[first : last + 1]
        script[script == LETTER] = UNSPACED
    roles[VARIATION_SELECTORS[0] : VARIATION_SELECTORS[1] + 1] = INVISIBLE
    return Alphabet(roles, mark_order, folding, np.array(folded, np.int32))


NOT_PLAIN = 0x80


def _plain_byte(byte: int) -> int:
    role = _ROLES.get(unicodedata.category(chr(byte))[0], GAP)
    return NOT_PLAIN if byte >= 0x80 or role == SYMBOL else ord(chr(byte).lower()) if role == LETTER else 0


PLAIN_BYTES = np.array([_plain_byte(byte) for byte in range(256)], np.uint8)
"""An ASCII letter or digit folded, 0 for an ASCII gap, and NOT_PLAIN for any other byte."""
