"""Leaves to evidence: each value becomes a number, words, a category, or several of these."""

from typing import NamedTuple

import numpy as np

from streamnb.arrays.hashing import GOLDEN, ONE, U64, empty_slots, first_slot, hash_bytes, hash_spelling, mix, next_slot
from streamnb.arrays.jit import (
    Bytes,
    Hashes,
    Int32s,
    bits_float,
    copy_bytes,
    float_bits,
    inlined,
    kernel,
    lowest_bit,
    nonzero_bits,
    wide,
)
from streamnb.arrays.numerals import LONGEST_NUMERAL, parse_number, write_decimal, write_digits
from streamnb.samples.channels import COARSE, FINE, SALTS, VALUE, WORD, column_of
from streamnb.samples.evidence import NO_SPELLING, Evidence, Numbers, Spellings, Tokens
from streamnb.samples.flatten import (
    BINARY,
    BOOLEAN,
    FLOAT,
    INTEGER,
    ITEM,
    NOTHING,
    STRING,
    TOO_MANY_FIELDS,
    UNSIGNED,
    Flat,
    Leaves,
)
from streamnb.samples.tokenizer.alphabet import Alphabet, alphabet
from streamnb.samples.tokenizer.splitting import GROWTH, spell_tokens, spell_value, trimmed

# How a path is read.
UNUSED, UNDECLARED, NUMBER, CATEGORY, TEXT = range(5)

# Why a row could not be read, beside the reasons in `leaves`.
NOT_A_NUMBER = 5
REPEATED_FIELD = 6

MAX_VALUE_BYTES = 64
"""An undeclared string that is longer is only text, and no category."""

CODES = (128, 100_000)
"""Whole numbers in this range may be codes. Below it, the fine histogram tells them apart."""

_BOOLEANS = np.frombuffer(b"falsetrue", np.uint8)
_OUT_OF_ROOM = -1


class Routes(NamedTuple):
    """Where the leaves of each path go."""

    roles: Bytes  # [paths]
    fields: Int32s  # [paths]
    slots: Int32s  # [paths] the row of `Evidence.captured` that wants the leaf, or -1
    seeds: Hashes  # [fields] the hash of the name


class Extractor:
    """With `blended`, numbers also give histograms, and undeclared strings their whole value.
    With `distinct`, a word counts once in each field of a sample."""

    def __init__(self, *, blended: bool, distinct: bool, max_fields: int) -> None:
        self._options = alphabet(), blended, distinct, max_fields
        self._tokens_per_byte = 0.3
        self._text_per_byte = 1.2

    def extract(self, flat: Flat, routes: Routes, slots: int) -> Evidence:
        """Guesses how much room it needs, and starts again with more when that was too little."""
        packed = flat.packed
        size = packed.data.size
        longest = flat.longest_row
        tokens = int(self._tokens_per_byte * size)
        text = int(self._text_per_byte * size)
        while True:
            found = _empty_evidence(flat, routes, slots, tokens + 2 * longest + 80, text + GROWTH * longest + 640)
            seen = empty_slots(max(512, longest))
            codes = np.empty(2 * longest, np.int32)
            used = _extract(packed.data, flat.leaves, routes, *self._options, seen, codes, found, flat.faults)
            if used != _OUT_OF_ROOM:
                self._tokens_per_byte = 0.05 + 1.2 * int(found.tokens.starts[-1]) / size
                self._text_per_byte = 0.2 + 1.2 * used / size
                return found
            tokens = 3 * tokens + 64
            text = 3 * text + 64


def _empty_evidence(flat: Flat, routes: Routes, slots: int, tokens: int, text: int) -> Evidence:
    rows = flat.faults.size
    leaves = flat.leaves.row_starts[-1]
    return Evidence(
        Tokens(np.empty(rows + 1, np.int64), np.empty(tokens, np.int32), np.empty(tokens, np.uint64)),
        Spellings(np.empty(tokens, np.int32), np.empty(text, np.uint8)),
        Numbers(np.empty(rows + 1, np.int64), np.empty(leaves, np.int32), np.empty(leaves)),
        np.empty((slots, rows), np.int32),
        np.empty(rows, np.int32),
        np.empty(rows, np.int32),
        np.zeros(routes.seeds.size, np.int32),
    )


class _Field(NamedTuple):
    """The field of the current row that is being read."""

    number: int
    seed: U64
    first_token: int
    seen: Int32s
    """A hash table of token numbers. It needs no clearing: those before `first_token` are stale."""


@kernel
def _extract(
    packed: Bytes,
    leaves: Leaves,
    routes: Routes,
    letters: Alphabet,
    blended: bool,
    distinct: bool,
    max_fields: int,
    seen: Int32s,
    codes: Int32s,
    out: Evidence,
    faults: Bytes,
) -> int:
    """Fills `out` and adds to `faults`, with `seen` and `codes` as scratch. Returns the bytes of text written."""
    text = out.spellings.text
    tokens = wide(0)
    numbers = 0
    to = wide(0)
    for row in range(faults.size):
        out.tokens.starts[row] = tokens
        out.numbers.starts[row] = numbers
        for slot in range(out.captured.shape[0]):
            out.captured[slot, row] = -1
        field_count = 0
        first_token = tokens
        for leaf in range(U64(leaves.row_starts[row]), U64(leaves.row_starts[row + 1])):
            path = np.uint32(leaves.paths[leaf])
            kind = leaves.kinds[leaf]
            value = leaves.values[leaf]
            if routes.slots[path] >= 0 and kind != ITEM and kind != NOTHING:
                out.captured[np.uint32(routes.slots[path]), row] = leaf
            role = routes.roles[path]
            number = np.uint32(routes.fields[path])
            if role == UNUSED or kind >= NOTHING or (kind == FLOAT and np.isnan(bits_float(U64(value)))):
                continue
            start = end = wide(leaves.ends[leaf])
            if kind >= STRING:
                start, end = trimmed(packed, end - value, end)
                if start == end:
                    continue
            size = max(end - start, LONGEST_NUMERAL)
            if tokens + 2 * size + 4 > out.tokens.hashes.size or to + GROWTH * size + 200 > text.size:
                return _OUT_OF_ROOM
            if out.last_rows[number] <= row:
                out.last_rows[number] = row + 1
                field_count = field_count + 1
                first_token = tokens
            elif kind != ITEM or role == NUMBER:
                faults[row] = REPEATED_FIELD
                out.faulty_fields[row] = number
                continue

            field = _Field(wide(number), routes.seeds[number], first_token, seen)
            amount = _as_number(packed, kind, value, start, end, role)
            if not np.isnan(amount):
                out.numbers.fields[U64(numbers)] = number
                out.numbers.values[U64(numbers)] = amount
                numbers = numbers + 1
                tokens = _add_histograms(out, tokens, field, amount) if blended else tokens
                continue
            if role == NUMBER:
                faults[row] = NOT_A_NUMBER
                out.faulty_fields[row] = number
                continue
            is_text = (kind == STRING and role != CATEGORY) or (kind == ITEM and role == TEXT)
            if is_text:
                stop = spell_tokens(packed, start, end, letters, codes, text, to)
                tokens = _add_words(out, tokens, field, distinct, to, stop)
                to = stop + 1
            if not is_text or (blended and role == UNDECLARED and size <= MAX_VALUE_BYTES):
                is_word = role == TEXT or (role == UNDECLARED and kind == ITEM)
                channel = WORD if is_word else VALUE
                stop = _spell_whole(packed, kind, value, start, end, letters, codes, text, to)
                token = field.seed + hash_spelling(text, to, SALTS[channel] + U64(0 if stop > to else value))
                if kind != ITEM or (is_word and not distinct) or _is_new(out.tokens, tokens, field, token):
                    tokens = _add(out, tokens, column_of(field.number, channel), token, to)
                to = stop + 1
        out.field_counts[row] = field_count
        faults[row] = TOO_MANY_FIELDS if field_count > max_fields else faults[row]
    out.tokens.starts[faults.size] = tokens
    out.numbers.starts[faults.size] = numbers
    return int(to)


@inlined
def _as_number(packed: Bytes, kind: int, value: int, start: int, end: int, role: int) -> float:
    """NaN unless the leaf is to be read as a number."""
    if role > NUMBER:
        return np.nan
    if kind <= FLOAT:
        return bits_float(U64(value)) if kind == FLOAT else float(value)
    if kind == STRING:
        return parse_number(packed, start, end, role == NUMBER)
    return float(U64(value)) if kind == UNSIGNED else np.nan


@inlined
def _add(out: Evidence, count: int, column: int, token: U64, spelling: int) -> int:
    at = U64(count)
    out.tokens.columns[at] = column
    out.tokens.hashes[at] = token
    out.spellings.starts[at] = spelling
    return count + 1


@inlined
def _add_histograms(out: Evidence, count: int, field: _Field, number: float) -> int:
    """A bucket is a float's sign, exponent and first 2 or 6 bits: it has no edges to choose."""
    bits = float_bits(number + 0.0)  # Makes -0.0 the same as 0.0.
    _add(out, count, column_of(field.number, COARSE), field.seed + mix(SALTS[COARSE] + (bits >> U64(50))), NO_SPELLING)
    _add(out, count + 1, column_of(field.number, FINE), field.seed + mix(SALTS[FINE] + (bits >> U64(46))), NO_SPELLING)
    _add(out, count + 2, column_of(field.number, VALUE), field.seed + mix(bits), NO_SPELLING)
    return count + 2 + bool((CODES[0] <= number) & (number < CODES[1]) & (number == np.floor(number)))


@inlined
def _is_new(tokens: Tokens, count: int, field: _Field, token: U64) -> bool:
    """Whether the field lacks `token` so far. If so, it is expected to become token `count`."""
    slot = first_slot(field.seen, token)
    while field.seen[slot] >= field.first_token:
        if tokens.hashes[field.seen[slot]] == token:
            return False
        slot = next_slot(field.seen, slot)
    field.seen[slot] = count
    return True


@inlined
def _add_words(out: Evidence, count: int, field: _Field, distinct: bool, start: int, stop: int) -> int:
    """Adds each run of non-zero bytes in the text from `start` to `stop`, finding 64 bytes' at once."""
    text = out.spellings.text
    carry = U64(0)
    text[U64(stop)] = 0
    for block in range(start, stop, 64):
        inside = nonzero_bits(text, block) & (~U64(0) >> U64(max(block + 64 - stop, 0)))
        beginnings = inside & ~(inside << ONE | carry)
        carry = inside >> U64(63)
        while beginnings:
            word = block + lowest_bit(beginnings)
            beginnings &= beginnings - ONE
            token = field.seed + hash_spelling(text, word, SALTS[WORD])
            if not distinct or _is_new(out.tokens, count, field, token):
                count = _add(out, count, column_of(field.number, WORD), token, word)
    return count


@inlined
def _spell_whole(
    packed: Bytes, kind: int, value: int, start: int, end: int, letters: Alphabet, codes: Int32s, text: Bytes, to: int
) -> int:
    """Writes a value as text, so that 1, 1.0 and "1" agree. A float of many digits gets none."""
    if STRING <= kind <= ITEM:
        stop = spell_value(packed, start, end, letters, codes, text, to)
    elif kind == BINARY:
        stop = write_digits(text, to, hash_bytes(packed, start, end - start, GOLDEN), 1)
    elif kind == BOOLEAN:
        stop = copy_bytes(text, to, _BOOLEANS, 5 * value, 5 - value)
    elif kind == FLOAT:
        stop = write_decimal(text, to, bits_float(U64(value)))
    else:
        is_negative = kind == INTEGER and value < 0
        text[to] = ord("-")
        stop = write_digits(text, to + is_negative, U64(-value if is_negative else value), 1)
    text[U64(stop)] = 0
    return stop
