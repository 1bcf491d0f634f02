"""What each character is read as, so that all the ways to write a word agree.

It is Unicode's NFKC_Casefold, left decomposed, and then what the readers of some scripts overlook.
Snapshots hold the hashes of folded words, so a change here needs a migration.
"""

import unicodedata
from string import ascii_lowercase, digits


def _spans(*spans: tuple[int, int]) -> str:
    """The characters from each first code point to its last."""
    return "".join(chr(code) for first, last in spans for code in range(first, last + 1))


# Unicode's Default_Ignorable_Code_Point, which Python's database lacks. Those of plane 14 are beyond the tables.
_INVISIBLE = (
    "\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u3164\ufeff\uffa0"
    + _spans((0x180B, 0x180F), (0x200B, 0x200F), (0x202A, 0x202E), (0x2060, 0x206F), (0xFE00, 0xFE0F))
    + _spans((0xFFF0, 0xFFF8), (0x1BCA0, 0x1BCA3), (0x1D173, 0x1D17A))
)
_TATWEEL = "\u0640"

_OPTIONAL_MARKS = "".join(filter(unicodedata.combining, _spans((0x0590, 0x074F), (0x0870, 0x08FF), (0xFB1E, 0xFB1E))))
"""The vowels, hamzas and reading signs of Hebrew, Arabic and Syriac. Other scripts' marks make other words."""

_VARIANTS = {
    "ı": "i",  # Its capital is I, whatever the language.
    "\u0671": "\u0627",  # alef wasla: alef
    "\u0649\u06cc": "\u064a" * 2,  # alef maksura and Persian yeh: yeh
    "\u06a9": "\u0643",  # Persian kaf: kaf
    "\u0629\u06c1\u06c3\u06d5": "\u0647" * 4,  # teh marbuta, and the Urdu and Persian forms of heh: heh
    _spans((0x0660, 0x0669), (0x06F0, 0x06F9)): digits * 2,  # Arabic and Persian digits
    _spans((0x1F150, 0x1F169), (0x1F170, 0x1F189)): ascii_lowercase * 2,  # letters in black circles and squares
}
_OVERLOOKED = str.maketrans("".join(_VARIANTS), "".join(_VARIANTS.values()), _INVISIBLE + _TATWEEL + _OPTIONAL_MARKS)

FIRST_ARABIC = 0x0620
LAST_ARABIC = 0x06D3

HALF_SPACE = 0x200C
"""The zero-width non-joiner. It is invisible except after an Arabic letter, where Persian sets off affixes with it."""

_SARA_AM = "\u0e33\u0eb3"
"""A vowel of Thai and of Lao. Unicode would split it, and leave half on the letter before."""

_BLOCK = 16


def changeable(characters: str) -> list[str]:
    """A short list that has each character whose form is not just its decomposition. Few blocks have any."""
    blocks = [characters[first : first + _BLOCK] for first in range(0, len(characters), _BLOCK)]
    changed = [block for block in blocks if block != block.casefold() or not unicodedata.is_normalized("NFKC", block)]
    return [*"".join(changed), *map(chr, _OVERLOOKED), *_spans((FIRST_ARABIC, LAST_ARABIC))]


def fold(character: str) -> str:
    """The character's form, which may be empty. Spaces in it separate words."""
    form = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold()).translate(_OVERLOOKED)
    if len(form) <= 1:
        return form
    is_lone_accent = form[0] == " "  # Its mark would start the next word, as in don´t.
    form = _set_apart(character, form)
    if is_lone_accent or character in _SARA_AM or _is_too_long(character, form):
        return unicodedata.normalize("NFD", character)
    return form


def _set_apart(character: str, form: str) -> str:
    """Keeps ™ from joining the words around it, and 1½ from becoming 11/2."""
    if unicodedata.category(character)[0] == "S" and any(map(str.isalnum, form)):
        return f" {form} "
    return f" {form}" if "\N{FRACTION SLASH}" in form else form


def _is_too_long(character: str, form: str) -> bool:
    """A few signs stand for a long word or a phrase, such as ㍿. Every batch would need room for a text of those."""
    size = len(character.encode())
    return len(form) > 2 * size or len(form.encode()) > 4 * size
