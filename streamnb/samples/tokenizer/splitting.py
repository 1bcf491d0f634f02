"""The tokenizer: it spells out a text's tokens, with zero bytes between them.

A word is a run of letters, digits and marks, and a symbol is a token of its own. A script that is
written without spaces gives each character (with its marks) and each adjacent pair. A Korean word
also gives its stems, and a Persian one the pieces between its half spaces.
"""

import numpy as np

from streamnb.arrays.jit import Bytes, Int32s, inlined, wide
from streamnb.samples.tokenizer.alphabet import GAP, LETTER, MARK, NOT_PLAIN, PLAIN_BYTES, UNSPACED, Alphabet, tabled
from streamnb.samples.tokenizer.folding import HALF_SPACE
from streamnb.samples.tokenizer.normalising import decomposed_codes, folded_codes

GROWTH = 12
"""The most bytes that one byte of text can become: folding triples, and a word is written up to four times."""

CODES_PER_BYTE = 2
"""The most code points that one byte of text can become, and the most tokens."""

STEMS = 2
"""A Korean word ends in its particles. Its first syllable or two say nearly as much as its true stem."""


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
    count = folded_codes(source, start, end, letters, codes)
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
    count = decomposed_codes(source, start, end, letters, codes)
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


@inlined
def _spell_codes(codes: Int32s, count: int, letters: Alphabet, text: Bytes, to: int) -> int:
    """Writes the tokens of the first `count` code points at `text[to]`, and returns where they end."""
    has_affixes = _has_affixes(codes, count)
    first = wide(0)
    before = wide(0)  # where the token before starts
    role_before = GAP
    while first < count:
        role = letters.roles[tabled(codes[np.uint64(first)])]
        stop = first + 1
        is_word = role in (LETTER, MARK)
        if role != GAP:
            stop = _token_end(codes, stop, count, letters.roles, is_word)
            to = _write_token(codes, first, stop, text, to)
        if role == UNSPACED and role_before == UNSPACED:
            to = _write_token(codes, before, stop, text, to)
        if is_word and has_affixes:
            to = _write_stems(codes, first, stop, text, to)
            to = _write_pieces(codes, first, stop, text, to)
        before = first
        role_before = role
        first = stop
    return to


@inlined
def _has_affixes(codes: Int32s, count: int) -> bool:
    """Whether any word may have stems or pieces. This loop vectorises, and saves two over each word."""
    found = False
    for index in range(count):
        code = wide(codes[np.uint64(index)])
        found |= _starts_syllable(code) | (code == HALF_SPACE)
    return found


@inlined
def _starts_syllable(code: int) -> bool:
    """Whether it is one of the consonants with which a decomposed Korean syllable starts."""
    return (code >= 0x1100) & (code <= 0x115E)


@inlined
def _token_end(codes: Int32s, at: int, count: int, roles: Bytes, is_word: bool) -> int:
    """Passes over the marks from `codes[at]` on, and in a word the letters too."""
    while at < count:
        role = roles[tabled(codes[np.uint64(at)])]
        if not (role == MARK or (is_word and role == LETTER)):
            break
        at += 1
    return at


@inlined
def _write_stems(codes: Int32s, first: int, stop: int, text: Bytes, to: int) -> int:
    """Writes what comes before a word's Korean syllables: 환 and 환불 for 환불을, and app for app이."""
    stems = 0
    for index in range(first + 1, stop):
        if _starts_syllable(wide(codes[np.uint64(index)])) and stems < STEMS:
            to = _write_token(codes, first, index, text, to)
            stems += 1
    return to


@inlined
def _write_pieces(codes: Int32s, first: int, stop: int, text: Bytes, to: int) -> int:
    """Writes what half spaces part a word into, if any do, since people also type a space for one."""
    piece = first
    for index in range(first + 1, stop - 1):
        if codes[np.uint64(index)] == HALF_SPACE:
            to = _write_token(codes, piece, index, text, to)
            piece = index + 1
    return _write_token(codes, piece, stop, text, to) if piece > first else to


@inlined
def _write_token(codes: Int32s, first: int, stop: int, text: Bytes, to: int) -> int:
    """Writes `codes[first:stop]` and a zero byte, and returns where they end."""
    for index in range(first, stop):
        code = wide(codes[np.uint64(index)])
        if code != HALF_SPACE:
            to = _write_utf8(text, to, code)
    text[np.uint64(to)] = 0
    return to + 1


@inlined
def _write_utf8(text: Bytes, to: int, code: int) -> int:
    """Writes a code point, and returns where it ends."""
    if code < 0x80:
        text[np.uint64(to)] = code
        return to + 1
    following = 1 + (code >= 0x800) + (code >= 0x10000)
    text[np.uint64(to)] = (0xFF80 >> following) & 0xFF | code >> 6 * following
    for offset in range(1, following + 1):
        text[np.uint64(to + offset)] = 0x80 | code >> 6 * (following - offset) & 0x3F
    return to + 1 + following
