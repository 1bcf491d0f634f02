"""Turns leaves into evidence: each value becomes a number, a time, words, a category, or several of these."""

from typing import NamedTuple

import numpy as np

from streamnb.arrays.hashing import GOLDEN, ONE, U64, empty_slots, hash_bytes, hash_spelling, mix
from streamnb.arrays.jit import (
    Bytes,
    Flags,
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
    wide,
)
from streamnb.arrays.numerals import LONGEST_NUMERAL, parse_number, write_decimal, write_digits, write_integer
from streamnb.arrays.texts import constant
from streamnb.samples.channels import COARSE, FINE, SALTS, VALUE, WORD, column_of
from streamnb.samples.evidence import NO_SPELLING, Evidence, Numbers, Spellings, Tokens, is_new
from streamnb.samples.faults import NOT_A_NUMBER, TOO_MANY_FIELDS
from streamnb.samples.flatten import FlatPart, Leaves
from streamnb.samples.odd_values import is_placeholder, spells_no_number
from streamnb.samples.packed_items import BINARY, BOOLEAN, FLOAT, INTEGER, ITEM, NOTHING, STRING, TIMESTAMP, UNSIGNED
from streamnb.samples.repeats import join_repeats
from streamnb.samples.times import (
    DAY,
    HOUR,
    may_be_duration,
    may_have_date,
    parse_clock,
    parse_duration,
    parse_time,
    time_of,
)
from streamnb.samples.tokenizer.alphabet import Alphabet, alphabet
from streamnb.samples.tokenizer.splitting import CODES_PER_BYTE, GROWTH, spell_tokens, spell_value, trimmed

# A path's role: how its leaves are read. PLAIN is UNDECLARED without times. Those after NUMBER are never numbers.
UNUSED, UNDECLARED, PLAIN, VECTOR, NUMBER, TIME, CATEGORY, TEXT, HTML = range(9)

TIME_PARTS = ("hour", "weekday")
"""A time in the field `at` is the categories `at.hour` and `at.weekday`. The instant itself is no evidence."""

NO_FIELD = -1

MAX_VALUE_BYTES = 64
"""An undeclared string that is longer is only text, and no category."""

# Whole numbers in this range may be codes, and so are categories too. Below it, the fine histogram tells them apart.
CODES_FROM = 128
CODES_BELOW = 100_000

_BOOLEANS = constant("falsetrue")
_WEEKDAYS = constant("ThuFriSatSunMonTueWed")  # From the first of 1970 on.
_OUT_OF_ROOM = -1
_NO_CELLS = np.empty((0, 2), np.int64)


class Routes(NamedTuple):
    """Where the leaves of each path go."""

    roles: Bytes  # [paths]
    fields: Int32s  # [paths]
    slots: Int32s  # [paths] the row of `Evidence.captured` that wants the leaf, or -1
    seeds: Hashes  # [fields] the hash of the name
    time_parts: Int32s  # [fields, TIME_PARTS] their fields, or NO_FIELD


class Extraction(NamedTuple):
    """A part's evidence, and what else reading it showed."""

    evidence: Evidence
    has_times: Flags  # [fields]
    unchanged: Ints  # [cells, 2] the row and field of each value that only says that it has not changed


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

    def extract(self, part: FlatPart, routes: Routes, slots: int) -> Extraction:
        """Extracts a part's evidence, and adds to its faults. Starts again with more room if it had too little."""
        size = part.packed.data.size
        longest = part.longest_row
        token_room = int(self._tokens_per_byte * size)
        text_room = int(self._text_per_byte * size)
        while True:
            out = _empty(
                part, routes, slots, token_room + CODES_PER_BYTE * (longest + 40), text_room + GROWTH * longest + 640
            )
            text_bytes, unchanged, has_repeats = self._fill(out, part, routes)
            if text_bytes != _OUT_OF_ROOM:
                break
            token_room = 3 * token_room + 64
            text_room = 3 * text_room + 64
        self._tokens_per_byte = 0.05 + 1.2 * int(out.evidence.tokens.starts[-1]) / size
        self._text_per_byte = 0.2 + 1.2 * text_bytes / size
        if has_repeats:
            join_repeats(out.evidence)
        return Extraction(out.evidence, out.has_times, out.unchanged[:unchanged].copy() if unchanged else _NO_CELLS)

    def _fill(self, out: Extraction, part: FlatPart, routes: Routes) -> tuple[int, int, bool]:
        seen = empty_slots(max(512, part.longest_row))
        codes = np.empty(CODES_PER_BYTE * part.longest_row, np.int32)
        options = (self._blended, self._distinct, self._max_fields)
        return _extract(part.packed.data, part.leaves, routes, self._letters, *options, seen, codes, *out, part.faults)


def _empty(part: FlatPart, routes: Routes, slots: int, tokens: int, text: int) -> Extraction:
    rows = part.faults.size
    leaves = part.leaves.row_starts[-1]
    evidence = Evidence(
        tokens=Tokens(np.empty(rows + 1, np.int64), np.empty(tokens, np.int32), np.empty(tokens, np.uint64)),
        spellings=Spellings(np.empty(tokens, np.int32), np.empty(text, np.uint8)),
        numbers=Numbers(np.empty(rows + 1, np.int64), np.empty(leaves, np.int32), np.empty(leaves)),
        captured=np.empty((slots, rows), np.int32),
        field_counts=np.empty(rows, np.int32),
        faulty_fields=np.empty(rows, np.int32),
        last_rows=np.zeros(routes.seeds.size, np.int32),
    )
    return Extraction(
        evidence,
        np.zeros(routes.seeds.size, np.bool_),
        np.empty((min(leaves, part.packed.data.size // 16), 2), np.int64),
    )


class _Field(NamedTuple):
    """The field of the current row that is being read."""

    id: int
    seed: U64
    first_token: int  # of the row
    seen: Int32s  # as in `is_new`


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
    has_times: Flags,
    unchanged: Ints,
    faults: Bytes,
) -> tuple[int, int, bool]:
    """Fills the parts of an `Extraction` from the leaves, and adds to `faults` [rows].

    `seen`, a hash table, and `codes` are scratch for the longest row. Returns the bytes of text written or
    _OUT_OF_ROOM, how many values are `unchanged`, and whether a row has a field twice.
    """
    text = out.spellings.text
    tokens = wide(0)  # how many so far
    numbers = 0  # the same
    placeholders = 0  # the same
    to = wide(0)  # in `text`
    has_repeats = False
    for row in range(faults.size):
        out.tokens.starts[row] = tokens
        out.numbers.starts[row] = numbers
        for slot in range(out.captured.shape[0]):
            out.captured[slot, row] = -1
        field_count = 0
        first_token = tokens
        open_array = NO_FIELD  # whose strings have come one after another
        for leaf in range(U64(leaves.row_starts[row]), U64(leaves.row_starts[row + 1])):
            path = np.uint32(leaves.paths[leaf])
            kind = wide(leaves.kinds[leaf])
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
                if start == end or (role == NUMBER and spells_no_number(packed, start, end)):
                    continue
                if is_placeholder(packed, start, end):
                    unchanged[placeholders, 0] = row
                    unchanged[placeholders, 1] = field_id
                    placeholders += 1
                    field_count += 1
                    continue
            size = max(end - start, LONGEST_NUMERAL)
            if tokens + CODES_PER_BYTE * size + 4 > out.tokens.hashes.size or to + GROWTH * size + 200 > text.size:
                return _OUT_OF_ROOM, 0, False

            may_be_time = role == TIME or (role == UNDECLARED and kind >= TIMESTAMP)
            time = _as_time(packed, kind, value, start, end, role) if may_be_time else np.nan
            if not np.isnan(time):
                has_times[field_id] = True
                is_first, tokens, to = _add_time(out, tokens, to, row, routes, wide(field_id), time)
                field_count += is_first
                has_repeats |= not is_first
                continue

            if out.last_rows[field_id] <= row:
                out.last_rows[field_id] = row + 1
                field_count += 1
            elif kind != ITEM or field_id != open_array:
                has_repeats = True
            open_array = wide(field_id) if kind == ITEM and role != NUMBER else NO_FIELD
            field = _Field(wide(field_id), routes.seeds[field_id], first_token, seen)
            kind = FLOAT if kind == TIMESTAMP else kind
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
            is_text = (kind == STRING and role != CATEGORY) or (kind == ITEM and role >= TEXT)
            if is_text:
                stop = spell_tokens(packed, start, end, letters, codes, text, to)
                tokens = _add_words(out, tokens, field, distinct, to, stop)
                to = stop + 1
            if not is_text or (blended and role < TEXT and size <= MAX_VALUE_BYTES):
                is_word = role >= TEXT or (role != CATEGORY and kind == ITEM)
                channel = WORD if is_word else VALUE
                stop = _spell_whole(packed, kind, value, start, end, letters, codes, text, to)
                salt = SALTS[channel] + U64(0 if stop > to else value)  # A float with no spelling goes by its bits.
                token = field.seed + hash_spelling(text, to, salt)
                if (
                    kind != ITEM
                    or (is_word and not distinct)
                    or is_new(seen, out.tokens.hashes, first_token, tokens, token)
                ):
                    tokens = _add_token(out, tokens, column_of(field.id, channel), token, to)
                to = stop + 1
        out.field_counts[row] = field_count
        faults[row] = TOO_MANY_FIELDS if field_count > max_fields else faults[row]
    out.tokens.starts[faults.size] = tokens
    out.numbers.starts[faults.size] = numbers
    return int(to), placeholders, has_repeats


@inlined
def _as_time(packed: Bytes, kind: int, value: int, start: int, end: int, role: int) -> float:
    """The leaf as a time, or NaN if it is not to be read as one."""
    if role == UNDECLARED and kind != TIMESTAMP:
        return parse_time(packed, start, end) if kind == STRING and may_have_date(packed, start, end) else np.nan
    time = time_of(packed, kind, value, start, end)
    return parse_clock(packed, start, end) if np.isnan(time) and start < end else time


@inlined
def _add_time(
    out: Evidence, count: int, to: int, row: int, routes: Routes, field: int, time: float
) -> tuple[bool, int, int]:
    """Adds a time's hour and weekday. Returns whether they are the row's first, the new count and the text's end."""
    text = out.spellings.text
    is_first = True
    for part in range(len(TIME_PARTS)):
        own = routes.time_parts[field, part]
        if own == NO_FIELD:
            continue
        is_first &= out.last_rows[own] <= row
        out.last_rows[own] = row + 1
        if part == 0:
            stop = write_digits(text, to, U64(time // HOUR % 24), 2)
        else:
            stop = copy_bytes(text, to, _WEEKDAYS, 3 * int(time // DAY % 7), 3)
        text[stop] = 0
        token = routes.seeds[own] + hash_spelling(text, to, SALTS[VALUE])
        count = _add_token(out, count, column_of(wide(own), VALUE), token, to)
        to = stop + 1
    return is_first, count, to


@inlined
def _as_number(packed: Bytes, kind: int, value: int, start: int, end: int, role: int) -> float:
    """The leaf as a number, or NaN if it is not to be read as one."""
    if role > NUMBER:
        return np.nan
    if kind <= FLOAT:
        return bits_float(U64(value)) if kind == FLOAT else float(value)
    if kind == STRING or (kind == ITEM and role == NUMBER):
        if role != PLAIN and may_be_duration(packed, start, end):
            return parse_duration(packed, start, end)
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
            if not distinct or is_new(field.seen, out.tokens.hashes, field.first_token, count, token):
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
