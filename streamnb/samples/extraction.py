"""Turns leaves into evidence: each value becomes a number, words, a category, or several of these."""

from typing import NamedTuple

import numpy as np

from streamnb.arrays.hashing import (
    GOLDEN,
    ONE,
    U64,
    HashIndex,
    empty_slots,
    first_slot,
    hash_bytes,
    hash_spelling,
    mix,
    next_slot,
)
from streamnb.arrays.jit import (
    Bytes,
    Flags,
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
from streamnb.arrays.numerals import LONGEST_NUMERAL, parse_number, write_decimal, write_digits, write_integer
from streamnb.arrays.ragged import rows_of_cells
from streamnb.samples.channels import COARSE, FINE, SALTS, VALUE, WORD, column_of, field_of
from streamnb.samples.evidence import NO_SPELLING, Evidence, Numbers, Spellings, Tokens
from streamnb.samples.faults import NOT_A_NUMBER, REPEATED_FIELD, TOO_MANY_FIELDS
from streamnb.samples.flatten import FlatPart, Leaves
from streamnb.samples.packed_items import BINARY, BOOLEAN, FLOAT, INTEGER, ITEM, NOTHING, STRING, UNSIGNED
from streamnb.samples.tokenizer.alphabet import Alphabet, alphabet
from streamnb.samples.tokenizer.splitting import CODES_PER_BYTE, GROWTH, spell_tokens, spell_value, trimmed

# A path's role: how its leaves are read. Those after NUMBER are never numbers.
UNUSED, UNDECLARED, NUMBER, CATEGORY, TEXT = range(5)

MAX_VALUE_BYTES = 64
"""An undeclared string that is longer is only text, and no category."""

# Whole numbers in this range may be codes, and so are categories too. Below it, the fine histogram tells them apart.
CODES_FROM = 128
CODES_BELOW = 100_000

_BOOLEANS = np.frombuffer(b"falsetrue", np.uint8)
_OUT_OF_ROOM = -1


class Routes(NamedTuple):
    """Where the leaves of each path go."""

    roles: Bytes  # [paths]
    fields: Int32s  # [paths]
    slots: Int32s  # [paths] the row of `Evidence.captured` that wants the leaf, or -1
    seeds: Hashes  # [fields] the hash of the name


class Extractor:
    """Extracts evidence, with as much room as the last batch needed.

    With `blended`, numbers also give histograms, and undeclared strings their whole value.
    With `distinct`, a word counts once in each field of a sample.
    """

    def __init__(self, *, blended: bool, distinct: bool, max_fields: int) -> None:
        self._letters = alphabet()
        self._blended = blended
        self._distinct = distinct
        self._max_fields = max_fields
        self._tokens_per_byte = 0.3
        self._text_per_byte = 1.2

    def extract(self, part: FlatPart, routes: Routes, slots: int) -> Evidence:
        """Extracts a part's evidence, and adds to its faults. Starts again with more room if it had too little."""
        size = part.packed.data.size
        longest = part.longest_row
        token_room = int(self._tokens_per_byte * size)
        text_room = int(self._text_per_byte * size)
        while True:
            out = _empty_evidence(
                part, routes, slots, token_room + CODES_PER_BYTE * (longest + 40), text_room + GROWTH * longest + 640
            )
            text_bytes = self._fill(out, part, routes)
            if text_bytes != _OUT_OF_ROOM:
                self._tokens_per_byte = 0.05 + 1.2 * int(out.tokens.starts[-1]) / size
                self._text_per_byte = 0.2 + 1.2 * text_bytes / size
                return out
            token_room = 3 * token_room + 64
            text_room = 3 * text_room + 64

    def _fill(self, out: Evidence, part: FlatPart, routes: Routes) -> int:
        seen = empty_slots(max(512, part.longest_row))
        codes = np.empty(CODES_PER_BYTE * part.longest_row, np.int32)
        is_mingled = np.zeros(1, np.bool_)
        text_bytes = _extract(
            part.packed.data,
            part.leaves,
            routes,
            self._letters,
            self._blended,
            self._distinct,
            self._max_fields,
            seen,
            codes,
            out,
            part.faults,
            is_mingled,
        )
        if is_mingled[0] and text_bytes != _OUT_OF_ROOM:
            _regroup(out)
        return text_bytes


def _regroup(out: Evidence) -> None:
    """Brings each field's tokens together, where an array has numbers or objects between its strings."""
    starts, columns, hashes = out.tokens
    owners = (rows_of_cells(starts) << 32) + field_of(columns[: starts[-1]])
    order = HashIndex().number(owners.view(np.uint64) * GOLDEN)[0].argsort(kind="stable")
    for cells in (columns, hashes, out.spellings.starts):
        cells[: order.size] = cells[order]


def _empty_evidence(part: FlatPart, routes: Routes, slots: int, tokens: int, text: int) -> Evidence:
    rows = part.faults.size
    leaves = part.leaves.row_starts[-1]
    return Evidence(
        tokens=Tokens(np.empty(rows + 1, np.int64), np.empty(tokens, np.int32), np.empty(tokens, np.uint64)),
        spellings=Spellings(np.empty(tokens, np.int32), np.empty(text, np.uint8)),
        numbers=Numbers(np.empty(rows + 1, np.int64), np.empty(leaves, np.int32), np.empty(leaves)),
        captured=np.empty((slots, rows), np.int32),
        field_counts=np.empty(rows, np.int32),
        faulty_fields=np.empty(rows, np.int32),
        last_rows=np.zeros(routes.seeds.size, np.int32),
    )


class _Field(NamedTuple):
    """The field of the current row that is being read."""

    id: int
    seed: U64
    first_token: int  # of the row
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
    is_mingled: Flags,
) -> int:
    """Fills `out` from the leaves, and adds to `faults` [rows]. Returns the bytes of text written, or _OUT_OF_ROOM.

    `seen`, a hash table, and `codes` [2 * bytes in the longest row] are scratch. `is_mingled` [1] is set if a row
    comes back to a field.
    """
    text = out.spellings.text
    tokens = wide(0)  # how many so far
    numbers = 0  # the same
    to = wide(0)  # in `text`
    for row in range(faults.size):
        out.tokens.starts[row] = tokens
        out.numbers.starts[row] = numbers
        for slot in range(out.captured.shape[0]):
            out.captured[slot, row] = -1
        field_count = 0
        first_token = tokens
        newest_field = np.uint32(0)
        for leaf in range(U64(leaves.row_starts[row]), U64(leaves.row_starts[row + 1])):
            path = np.uint32(leaves.paths[leaf])
            kind = leaves.kinds[leaf]
            value = leaves.values[leaf]
            if routes.slots[path] >= 0 and kind != ITEM and kind != NOTHING:
                out.captured[np.uint32(routes.slots[path]), row] = leaf
            role = routes.roles[path]
            field_id = np.uint32(routes.fields[path])
            if role == UNUSED or kind >= NOTHING or (kind == FLOAT and np.isnan(bits_float(U64(value)))):
                continue
            end = wide(leaves.ends[leaf])
            start = end
            if kind >= STRING:
                start, end = trimmed(packed, end - value, end)
                if start == end:
                    continue
            size = max(end - start, LONGEST_NUMERAL)
            if tokens + CODES_PER_BYTE * size + 4 > out.tokens.hashes.size or to + GROWTH * size + 200 > text.size:
                return _OUT_OF_ROOM
            if out.last_rows[field_id] <= row:
                out.last_rows[field_id] = row + 1
                field_count += 1
                newest_field = field_id
            elif kind != ITEM or role == NUMBER:
                faults[row] = REPEATED_FIELD
                out.faulty_fields[row] = field_id
                continue
            is_mingled[0] |= field_id != newest_field

            field = _Field(wide(field_id), routes.seeds[field_id], first_token, seen)
            number = _as_number(packed, kind, value, start, end, role)
            if not np.isnan(number):
                out.numbers.fields[U64(numbers)] = field_id
                out.numbers.values[U64(numbers)] = number
                numbers += 1
                if blended:
                    tokens = _add_histograms(out, tokens, field, number)
                continue
            if role == NUMBER:
                faults[row] = NOT_A_NUMBER
                out.faulty_fields[row] = field_id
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
                salt = SALTS[channel] + U64(0 if stop > to else value)  # A float with no spelling goes by its bits.
                token = field.seed + hash_spelling(text, to, salt)
                if kind != ITEM or (is_word and not distinct) or _is_new(out.tokens, tokens, field, token):
                    tokens = _add_token(out, tokens, column_of(field.id, channel), token, to)
                to = stop + 1
        out.field_counts[row] = field_count
        faults[row] = TOO_MANY_FIELDS if field_count > max_fields else faults[row]
    out.tokens.starts[faults.size] = tokens
    out.numbers.starts[faults.size] = numbers
    return int(to)


@inlined
def _as_number(packed: Bytes, kind: int, value: int, start: int, end: int, role: int) -> float:
    """The leaf as a number, or NaN if it is not to be read as one."""
    if role > NUMBER:
        return np.nan
    if kind <= FLOAT:
        return bits_float(U64(value)) if kind == FLOAT else float(value)
    if kind == STRING:
        return parse_number(packed, start, end, role == NUMBER)
    return float(U64(value)) if kind == UNSIGNED else np.nan


@inlined
def _add_token(out: Evidence, count: int, column: int, token: U64, spelling: int) -> int:
    """Writes token `count`, and returns the new count."""
    at = U64(count)
    out.tokens.columns[at] = column
    out.tokens.hashes[at] = token
    out.spellings.starts[at] = spelling
    return count + 1


@inlined
def bin_hash(channel: int, number: float) -> U64:
    """A COARSE or FINE bin is a float's sign, exponent and first 2 or 6 bits: it has no edges to choose."""
    bits = float_bits(number + 0.0)  # Makes -0.0 the same as 0.0.
    return mix(SALTS[channel] + (bits >> U64(50 if channel == COARSE else 46)))


@inlined
def _add_histograms(out: Evidence, count: int, field: _Field, number: float) -> int:
    """Adds a number's coarse and fine bins, and its value if it may be a code. Returns the new count.

    The value is always written and only sometimes counted, which saves a branch.
    """
    _add_token(out, count, column_of(field.id, COARSE), field.seed + bin_hash(COARSE, number), NO_SPELLING)
    _add_token(out, count + 1, column_of(field.id, FINE), field.seed + bin_hash(FINE, number), NO_SPELLING)
    _add_token(out, count + 2, column_of(field.id, VALUE), field.seed + mix(float_bits(number)), NO_SPELLING)
    return count + 2 + bool((number >= CODES_FROM) & (number < CODES_BELOW) & (number == np.floor(number)))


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
    """Adds each run of non-zero bytes in the text from `start` to `stop` as a word. Returns the new count.

    It finds where words begin 64 bytes at a time, as the bits of `beginnings`.
    """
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
                count = _add_token(out, count, column_of(field.id, WORD), token, word)
    return count


@inlined
def _spell_whole(
    packed: Bytes, kind: int, value: int, start: int, end: int, letters: Alphabet, codes: Int32s, text: Bytes, to: int
) -> int:
    """Writes a value as text, so that 1, 1.0 and "1" agree, and returns its end. A float of many digits gets none."""
    if STRING <= kind <= ITEM:
        stop = spell_value(packed, start, end, letters, codes, text, to)
    elif kind == BINARY:
        digest = hash_bytes(packed, start, end - start, GOLDEN)
        stop = write_digits(text, to, digest, 1)
    elif kind == BOOLEAN:
        stop = copy_bytes(text, to, _BOOLEANS, 5 * value, 5 - value)
    elif kind == FLOAT:
        stop = write_decimal(text, to, bits_float(U64(value)))
    else:
        stop = write_integer(text, to, value, kind == INTEGER)
    text[U64(stop)] = 0
    return stop
