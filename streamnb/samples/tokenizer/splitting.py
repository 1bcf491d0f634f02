"""The tokenizer: it spells out a text's tokens, with zero bytes between them.

A word is a run of letters, digits and marks, and a symbol is a token of its own. A script that is
written without spaces gives each character (with its marks) and each adjacent pair.
"""

import numpy as np

from streamnb.arrays.jit import Bytes, Int32s, copy_bytes, inlined, kernel, wide
from streamnb.samples.tokenizer.alphabet import (
    DECOMPOSED,
    FOLDED,
    GAP,
    INVISIBLE,
    LETTER,
    MARK,
    NOT_PLAIN,
    PLAIN_BYTES,
    TABLED,
    UNSPACED,
    Alphabet,
)

GROWTH = 12
"""The most bytes that one byte of text can become: folding triples, and so do pairs."""

CODES_PER_BYTE = 2
"""The most code points that one byte of text can become, and the most tokens."""

MAX_MARKS = 30
"""Unicode's own bound on a run of marks in stream-safe text. It keeps their sorting linear."""


@inlined
def spell_tokens(source: Bytes, start: int, end: int, letters: Alphabet, codes: Int32s, text: Bytes, to: int) -> int:
    """Writes the tokens of the UTF-8 `source[start:end]` at `text[to]`, and returns where they end.

    Plain ASCII takes one pass with no branch. Any other text is then done again, with `codes` as scratch.
    """
    seen = 0
    for offset in range(end - start):
        byte = PLAIN_BYTES[source[np.uint64(start + offset)]]
        text[np.uint64(to + offset)] = byte
        seen |= byte
    if seen < NOT_PLAIN:
        return to + end - start
    count = _normalise(source, start, end, letters, letters.forms[FOLDED], codes)
    return _spell_codes(codes, count, letters, text, to)


@inlined
def spell_value(source: Bytes, start: int, end: int, letters: Alphabet, codes: Int32s, text: Bytes, to: int) -> int:
    """Writes a text whole and only decomposed, as a category. The arguments are those of `spell_tokens`."""
    seen = 0
    for offset in range(end - start):
        byte = source[np.uint64(start + offset)]
        text[np.uint64(to + offset)] = byte
        seen |= byte
    if seen < NOT_PLAIN:
        return to + end - start
    count = _normalise(source, start, end, letters, letters.forms[DECOMPOSED], codes)
    for index in range(count):
        to = _write_utf8(text, to, wide(codes[index]))
    return to


@inlined
def is_space(byte: int) -> bool:
    return byte <= ord(" ") and (byte == ord(" ") or byte == ord("\n") or byte == ord("\r") or byte == ord("\t"))


@inlined
def trimmed(source: Bytes, start: int, end: int) -> tuple[int, int]:
    """The bounds of `source[start:end]` without the white space around it."""
    while start < end and is_space(source[np.uint64(start)]):
        start += 1
    while start < end and is_space(source[np.uint64(end - 1)]):
        end -= 1
    return start, end


@kernel
def _normalise(source: Bytes, at: int, end: int, letters: Alphabet, forms: Int32s, codes: Int32s) -> int:
    """Fills `codes` with the code points of `source[at:end]` in a normal form, and returns how many there are.

    `forms` [TABLED] is one row of `letters.forms`.
    """
    count = wide(0)
    while at < end:
        code, at = _read_utf8(source, at)
        form = forms[_tabled(code)]
        while True:
            if form:
                code = letters.replacements[np.uint32(form)]
                form += 1
            count = _append_in_order(codes, count, code, letters.mark_order)
            if letters.replacements[np.uint32(form)] == 0:
                break
    return int(count)


@inlined
def _tabled(code: int) -> np.uint64:
    """A code point as an index into the tables. One past their end is read as 0, a gap."""
    return np.uint64(code if code < TABLED else 0)


@inlined
def _append_in_order(codes: Int32s, count: int, code: int, mark_order: Bytes) -> int:
    """Appends a code point, and keeps marks in canonical order, so that every normal form gives the same token."""
    place = count
    order = mark_order[_tabled(code)]
    while order and place > max(count - MAX_MARKS, 0) and mark_order[_tabled(wide(codes[place - 1]))] > order:
        codes[place] = codes[place - 1]
        place -= 1
    codes[np.uint64(place)] = code
    return count + 1


@inlined
def _spell_codes(codes: Int32s, count: int, letters: Alphabet, text: Bytes, to: int) -> int:
    """Writes the tokens of the first `count` code points at `text[to]`, and returns where they end."""
    open_role = GAP  # of the token that is being written
    start = to
    before = 0  # where the unspaced character right before that token starts
    before_size = 0
    for index in range(count + 1):
        code = codes[index] if index < count else 0
        role = letters.roles[_tabled(code)]
        if role == INVISIBLE:
            continue
        if not ((role == MARK and open_role != GAP) or (role == LETTER and open_role == LETTER)):
            size = to - start
            text[to] = 0
            to += 1
            if open_role == UNSPACED and before_size:
                to = copy_bytes(text, to, text, before, before_size)
                to = copy_bytes(text, to, text, start, size)
                text[to] = 0
                to += 1
            before = start
            before_size = size if open_role == UNSPACED else 0
            start = to
            open_role = LETTER if role == MARK else role
        if role != GAP:
            to = _write_utf8(text, to, code)
    return to


@inlined
def _read_utf8(source: Bytes, at: int) -> tuple[int, int]:
    """The code point that starts at `source[at]`, and where it ends."""
    lead = wide(source[at])
    if lead < 0x80:
        return lead, at + 1
    following = 1 + (lead >= 0xE0) + (lead >= 0xF0)
    code = lead & (0x3F >> following)
    for offset in range(1, following + 1):
        code = code << 6 | source[at + offset] & 0x3F
    return code, at + 1 + following


@inlined
def _write_utf8(text: Bytes, to: int, code: int) -> int:
    """Writes a code point, and returns where it ends."""
    if code < 0x80:
        text[to] = code
        return to + 1
    following = 1 + (code >= 0x800) + (code >= 0x10000)
    text[to] = (0xFF80 >> following) & 0xFF | code >> 6 * following
    for offset in range(1, following + 1):
        text[to + offset] = 0x80 | code >> 6 * (following - offset) & 0x3F
    return to + 1 + following
