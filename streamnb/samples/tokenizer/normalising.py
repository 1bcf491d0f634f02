"""Turns UTF-8 into code points in one form: decomposed for a category, and folded for words."""

import numpy as np

from streamnb.arrays.jit import Bytes, Int32s, inlined, kernel, wide
from streamnb.samples.tokenizer.alphabet import DECOMPOSED, FOLDED, NOT_PLAIN, PLAIN_BYTES, Alphabet, tabled
from streamnb.samples.tokenizer.escapes import escape_end
from streamnb.samples.tokenizer.folding import FIRST_ARABIC, HALF_SPACE, LAST_ARABIC

MAX_MARKS = 30
"""Unicode's own bound on a run of marks in stream-safe text. It keeps their sorting linear."""

_INVISIBLE_BLOCK = 0xE0
"""The 4,096 code points from U+E0000 on: tags and variation selectors."""

_DOT_ABOVE = 0x0307
_NIKHAHIT = 0x0E4D
_SARA_AA = 0x0E32
_LAO = 0x80
"""Each letter of Lao is so much further on than its like in Thai."""


@kernel
def decomposed_codes(source: Bytes, at: int, end: int, letters: Alphabet, codes: Int32s) -> int:
    """Fills `codes` with the decomposed code points of `source[at:end]`, and returns how many there are."""
    count = wide(0)
    while at < end:
        code, at = _read_utf8(source, at)
        count = _append_form(codes, count, code, letters.forms[DECOMPOSED, tabled(code)], letters)
    return int(count)


@kernel
def folded_codes(source: Bytes, at: int, end: int, letters: Alphabet, codes: Int32s) -> int:
    """Fills `codes` with the folded code points of what `source[at:end]` shows, and returns how many there are."""
    count = wide(0)
    while at < end:
        plain = PLAIN_BYTES[source[np.uint64(at)]]
        if plain != NOT_PLAIN:  # Most of a text in Latin letters needs no more.
            codes[np.uint64(count)] = plain
            count += 1
            at += 1
            continue
        shown = escape_end(source, at, end)
        if shown > at:
            at = shown
            continue
        code, at = _read_utf8(source, at)
        if code == HALF_SPACE and count and FIRST_ARABIC <= codes[count - 1] <= LAST_ARABIC:
            count = _append_in_order(codes, count, code, letters.mark_order)
        elif code >> 12 != _INVISIBLE_BLOCK:
            count = _append_form(codes, count, code, letters.forms[FOLDED, tabled(code)], letters)
    return int(_join_halves(codes, count) if _has_halves(codes, count) else count)


@inlined
def _append_form(codes: Int32s, count: int, code: int, form: int, letters: Alphabet) -> int:
    """Appends the replacements from `form` on, or the code point itself if that is 0. Returns the new count."""
    if form == 0:
        return _append_in_order(codes, count, code, letters.mark_order)
    at = wide(form)
    while letters.replacements[np.uint64(at)]:
        count = _append_in_order(codes, count, wide(letters.replacements[np.uint64(at)]), letters.mark_order)
        at += 1
    return count


@inlined
def _has_halves(codes: Int32s, count: int) -> bool:
    """Few texts do, and this loop vectorises."""
    found = False
    for index in range(count):
        code = codes[np.uint64(index)]
        found |= (code == _DOT_ABOVE) | (code & ~_LAO == _NIKHAHIT)
    return found


@inlined
def _join_halves(codes: Int32s, count: int) -> int:
    """Makes one letter of İ's i and its dot, and of the two halves of SARA AM. Returns the new count."""
    kept = wide(0)
    previous = wide(0)
    for index in range(count):
        code = wide(codes[np.uint64(index)])
        if code & ~_LAO == _SARA_AA and previous == _NIKHAHIT | code & _LAO:
            codes[kept - 1] = code + 1
        elif code != _DOT_ABOVE or previous != ord("i"):
            codes[np.uint64(kept)] = code
            kept += 1
        previous = code
    return kept


@inlined
def _append_in_order(codes: Int32s, count: int, code: int, mark_order: Bytes) -> int:
    """Appends a code point, and keeps marks in canonical order, so that every normal form gives the same token."""
    place = count
    order = mark_order[tabled(code)]
    while order and place > max(count - MAX_MARKS, 0) and mark_order[tabled(wide(codes[place - 1]))] > order:
        codes[place] = codes[place - 1]
        place -= 1
    codes[np.uint64(place)] = code
    return count + 1


@inlined
def _read_utf8(source: Bytes, at: int) -> tuple[int, int]:
    """The code point that starts at `source[at]`, and where it ends."""
    lead = wide(source[np.uint64(at)])
    if lead < 0x80:
        return lead, at + 1
    following = 1 + (lead >= 0xE0) + (lead >= 0xF0)
    code = lead & (0x3F >> following)
    for offset in range(1, following + 1):
        code = code << 6 | source[np.uint64(at + offset)] & 0x3F
    return code, at + 1 + following
