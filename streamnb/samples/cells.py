"""Leaves to evidence: each sample's tokens, as hashes, and its numbers."""

import unicodedata
from typing import NamedTuple

import numpy as np

from streamnb.jit import (
    Bytes,
    Floats,
    Hashes,
    Int32s,
    Ints,
    bits_float,
    copy_bytes,
    float_bits,
    inlined,
    kernel,
    lowest_bit,
    nonzero_bits,
)
from streamnb.samples.alphabet import Alphabet, alphabet
from streamnb.samples.hashing import GOLDEN, ONE, U64, hash_spelling, mix
from streamnb.samples.leaves import (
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
from streamnb.samples.numerals import (
    LONGEST_NUMERAL,
    parse_number,
    write_decimal,
    write_digits,
    write_integer,
)
from streamnb.samples.tape import Tape
from streamnb.samples.tokens import GROWTH, spell_tokens

# A token belongs to a column, which is `field * CHANNELS + channel`.
WORD, VALUE, COARSE, FINE = range(4)
CHANNELS = 4

# How a path is read.
UNUSED, UNDECLARED, NUMBER, CATEGORY, TEXT = range(5)

# Why a row could not be read, beside the reasons in `leaves`.
NOT_A_NUMBER, REPEATED_FIELD = 5, 6

MAX_VALUE_BYTES = 64
"""An undeclared string that is longer is only text, and no category."""

CODES = (128, 100_000)
"""Whole numbers in this range may be codes. Below it, the fine histogram tells them apart."""

NO_SPELLING, MAX_SHOWN = -1, 128
_BOOLEANS = np.frombuffer(b"falsetrue", np.uint8)


class Tokens(NamedTuple):
    starts: Ints  # [rows + 1]
    columns: Int32s  # [tokens]; those of one column lie together in a row
    hashes: Hashes


class Numbers(NamedTuple):
    starts: Ints  # [rows + 1]
    fields: Int32s  # [numbers]
    values: Floats


class Spellings(NamedTuple):
    starts: Int32s  # [tokens] in `text`, where a zero byte ends each
    text: Bytes

    def of_each(self, tokens: Ints) -> list[str | None]:
        """None for the token -1, and for one that stands for a number."""
        starts = np.full(tokens.size, NO_SPELLING)
        starts[tokens >= 0] = self.starts[tokens[tokens >= 0]]
        text = self.text[: starts.max(initial=0) + MAX_SHOWN].tobytes()
        return [None if at == NO_SPELLING else _shown(text[at : at + MAX_SHOWN]) for at in starts.tolist()]


def _shown(text: bytes) -> str:
    return unicodedata.normalize("NFC", text.partition(b"\0")[0].decode(errors="ignore"))


class Routes(NamedTuple):
    """Where the leaves of each path go."""

    roles: Bytes  # [paths]
    fields: Int32s  # [paths]
    slots: Int32s  # [paths] the column of `captured` that wants the leaf, or -1
    seeds: Hashes  # [fields]


class Evidence(NamedTuple):
    tokens: Tokens
    spellings: Spellings
    numbers: Numbers
    captured: Int32s  # [slots, rows] a leaf, or -1
    field_counts: Int32s  # [rows] how many fields have a value
    faulty_fields: Int32s  # [rows]
    last_rows: Int32s  # [fields] one more than the last row that has the field, or 0


class _Scratch(NamedTuple):
    seen: Int32s  # a hash table of token numbers plus one; those before the current field are stale
    codes: Int32s


class Extractor:
    """With `blended`, numbers also give histograms, and undeclared strings their whole value."""

    def __init__(self, *, blended: bool, distinct: bool, max_fields: int) -> None:
        self._options = blended, distinct, max_fields
        self._alphabet = alphabet()
        self._tokens_per_byte, self._text_per_byte = 0.3, 1.2

    def extract(self, tape: Tape, flat: Flat, routes: Routes, slots: int) -> Evidence:
        """Guesses how much room it needs, and starts again with more when that was too little."""
        size, longest = tape.data.size, flat.longest_row
        tokens, text = int(self._tokens_per_byte * size), int(self._text_per_byte * size)
        while True:
            found = _empty_evidence(
                flat, routes, slots, tokens + 2 * longest + 64, text + GROWTH * longest + 256
            )
            scratch = _Scratch(
                np.zeros(max(512, 2 << longest.bit_length()), np.int32),
                np.empty(2 * longest, np.int32),
            )
            used = _extract(
                tape.data, flat.leaves, routes, self._alphabet, *self._options, scratch, found, flat.faults
            )
            if used >= 0:
                self._tokens_per_byte = 0.05 + 1.2 * int(found.tokens.starts[-1]) / size
                self._text_per_byte = 0.2 + 1.2 * used / size
                return found
            tokens, text = 3 * tokens + 64, 3 * text + 64


def _empty_evidence(flat: Flat, routes: Routes, slots: int, tokens: int, text: int) -> Evidence:
    rows, leaves = flat.faults.size, flat.leaves.row_starts[-1]
    return Evidence(
        Tokens(np.empty(rows + 1, np.int64), np.empty(tokens, np.int32), np.empty(tokens, np.uint64)),
        Spellings(np.empty(tokens, np.int32), np.empty(text, np.uint8)),
        Numbers(np.empty(rows + 1, np.int64), np.empty(leaves, np.int32), np.empty(leaves)),
        np.empty((slots, rows), np.int32),
        np.empty(rows, np.int32),
        np.empty(rows, np.int32),
        np.zeros(routes.seeds.size, np.int32),
    )


@kernel
def _extract(
    tape: Bytes,
    leaves: Leaves,
    routes: Routes,
    letters: Alphabet,
    blended: bool,
    distinct: bool,
    max_fields: int,
    scratch: _Scratch,
    out: Evidence,
    faults: Bytes,
) -> int:
    """Fills `out`, and adds to `faults`. Returns the bytes of text written, or -1 for lack of room."""
    tokens = numbers = to = 0
    for row in range(faults.size):
        out.tokens.starts[row], out.numbers.starts[row] = tokens, numbers
        for slot in range(out.captured.shape[0]):
            out.captured[slot, row] = -1
        field_count, run = 0, tokens
        for leaf in range(leaves.row_starts[row], leaves.row_starts[row + 1]):
            path, kind, value = leaves.paths[leaf], leaves.kinds[leaf], leaves.values[leaf]
            if routes.slots[path] >= 0 and kind != ITEM and kind != NOTHING:
                out.captured[routes.slots[path], row] = leaf
            role, field = routes.roles[path], routes.fields[path]
            if role == UNUSED or _is_missing(kind, value):
                continue

            size = value if kind >= STRING else LONGEST_NUMERAL
            if (
                tokens + 2 * size + 4 > out.tokens.hashes.size
                or to + GROWTH * size + 200 > out.spellings.text.size
            ):
                return -1
            if out.last_rows[field] <= row:
                out.last_rows[field], field_count, run = row + 1, field_count + 1, tokens
            elif kind != ITEM or role == NUMBER:
                faults[row], out.faulty_fields[row] = REPEATED_FIELD, field
                continue

            number = _number(tape, leaves, leaf, role)
            column, seed = field * CHANNELS, routes.seeds[field]
            if not np.isnan(number):
                out.numbers.fields[numbers], out.numbers.values[numbers] = field, number
                numbers += 1
                if blended:
                    tokens = _add_histograms(out, tokens, column, seed, number)
            elif role == NUMBER:
                faults[row], out.faulty_fields[row] = NOT_A_NUMBER, field
            else:
                text, is_text = out.spellings.text, role == TEXT or (role == UNDECLARED and kind == STRING)
                if kind == STRING or (kind == ITEM and is_text):
                    end = leaves.ends[leaf]
                    words_end = (
                        spell_tokens(tape, end - value, end, letters, scratch.codes, text, to)
                        if is_text
                        else to
                    )
                    tokens = _add_words(out, tokens, run, distinct, scratch.seen, column, seed, to, words_end)
                    to = words_end + 1
                    if role == TEXT or (is_text and not (blended and size <= MAX_VALUE_BYTES)):
                        continue
                is_word = role == TEXT or (role == UNDECLARED and kind == ITEM)
                channel, end = WORD if is_word else VALUE, _spell_whole(tape, leaves, leaf, text, to)
                token = (
                    hash_spelling(text, to, seed + U64(channel) * GOLDEN)
                    if end > to
                    else mix(seed ^ U64(value))
                )
                if (
                    (is_word and not distinct)
                    or kind != ITEM
                    or _is_new(scratch.seen, out.tokens, run, tokens, token)
                ):
                    tokens = _add(out, tokens, column + channel, token, to)
                to = end + 1
        out.field_counts[row] = field_count
        if field_count > max_fields:
            faults[row] = TOO_MANY_FIELDS
    out.tokens.starts[faults.size], out.numbers.starts[faults.size] = tokens, numbers
    return to


@inlined
def _is_missing(kind: int, value: int) -> bool:
    return (
        kind >= NOTHING
        or (kind >= STRING and value == 0)
        or (kind == FLOAT and np.isnan(bits_float(U64(value))))
    )


@inlined
def _number(tape: Bytes, leaves: Leaves, leaf: int, role: int) -> float:
    """NaN unless the leaf is to be read as a number."""
    kind, value = leaves.kinds[leaf], leaves.values[leaf]
    if role > NUMBER:
        return np.nan
    if kind <= FLOAT:
        return bits_float(U64(value)) if kind == FLOAT else float(value)
    if kind == STRING:
        return parse_number(tape, leaves.ends[leaf] - value, leaves.ends[leaf], role == NUMBER)
    return float(U64(value)) if kind == UNSIGNED else np.nan


@inlined
def _add(out: Evidence, count: int, column: int, token: U64, spelling: int) -> int:
    at = U64(count)
    out.tokens.columns[at], out.tokens.hashes[at], out.spellings.starts[at] = column, token, spelling
    return count + 1


@inlined
def _add_histograms(out: Evidence, count: int, column: int, seed: U64, number: float) -> int:
    """A bucket is a float's sign, exponent and first 2 or 6 bits: it has no edges to choose."""
    bits = float_bits(number + 0.0)  # Makes -0.0 the same as 0.0.
    count = _add(
        out, count, column + COARSE, mix(seed + U64(COARSE) * GOLDEN + (bits >> U64(50))), NO_SPELLING
    )
    count = _add(out, count, column + FINE, mix(seed + U64(FINE) * GOLDEN + (bits >> U64(46))), NO_SPELLING)
    if (CODES[0] <= number) & (number < CODES[1]) & (number == np.floor(number)):
        count = _add(out, count, column + VALUE, mix(seed ^ bits), NO_SPELLING)
    return count


@inlined
def _is_new(seen: Int32s, tokens: Tokens, run: int, count: int, token: U64) -> bool:
    """Whether no token from `run` on is `token`. If so, it is expected to become token `count`."""
    mask = U64(seen.size - 1)
    slot = token & mask
    while seen[slot] > run:
        if tokens.hashes[seen[slot] - 1] == token:
            return False
        slot = (slot + ONE) & mask
    seen[slot] = count + 1
    return True


@inlined
def _add_words(
    out: Evidence,
    count: int,
    run: int,
    distinct: bool,
    seen: Int32s,
    column: int,
    seed: U64,
    start: int,
    end: int,
) -> int:
    """Adds each run of non-zero bytes in the text from `start` to `end`, finding 64 bytes' at once."""
    text, carry = out.spellings.text, U64(0)
    text[end] = 0
    for block in range(start, end, 64):
        inside = nonzero_bits(text, block) & (~U64(0) >> U64(max(block + 64 - end, 0)))
        beginnings, carry = inside & ~(inside << ONE | carry), inside >> U64(63)
        while beginnings:
            word = block + lowest_bit(beginnings)
            beginnings &= beginnings - ONE
            token = hash_spelling(text, word, seed)
            if not distinct or _is_new(seen, out.tokens, run, count, token):
                count = _add(out, count, column, token, word)
    return count


@inlined
def _spell_whole(tape: Bytes, leaves: Leaves, leaf: int, text: Bytes, to: int) -> int:
    """Writes a value as text, so that 1, 1.0 and "1" agree. A float of many digits gets none."""
    kind, value = leaves.kinds[leaf], leaves.values[leaf]
    if STRING <= kind <= BINARY:
        end = copy_bytes(text, to, tape, leaves.ends[leaf] - value, value)
    elif kind == BOOLEAN:
        end = copy_bytes(text, to, _BOOLEANS, 5 * value, 5 - value)
    elif kind == INTEGER:
        end = write_integer(text, to, value)
    elif kind == UNSIGNED:
        end = write_digits(text, to, U64(value), 1)
    else:
        end = write_decimal(text, to, bits_float(U64(value)))
    text[end] = 0
    return end
