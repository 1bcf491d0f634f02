"""Times and durations in all their spellings, for kernels. A time is in milliseconds since 1970, in UTC.

Each reader takes where to start in a text that stops at `end`, and returns what it found and where that ends.
What it cannot read is NaN, which spoils any sum that it enters.
"""

import numpy as np

from streamnb.arrays.hashing import U64
from streamnb.arrays.jit import Bytes, bits_float, inlined, kernel
from streamnb.arrays.numerals import is_digit, parse_number
from streamnb.arrays.texts import constant, spells
from streamnb.samples.packed_items import BINARY, FLOAT, INTEGER, STRING, TIMESTAMP

HOUR = 3_600_000
DAY = 24 * HOUR

_LONGEST_SPELLING = 80
_LATEST = 1e14
"""Past the year 5000. A Unix time is taken in the largest unit that keeps it before this."""

_MONTHS = constant("janfebmaraprmayjunjulaugsepoctnovdec")
_UTC = constant("utc")
_GMT = constant("gmt")
_UNITS = constant("WDHMS")
_UNIT_SECONDS = np.array([604_800, 86_400, 3600, 60, 1], np.float64)


@inlined
def may_have_date(text: Bytes, start: int, end: int) -> bool:
    """A quick test that most words and numbers fail, and that every date passes."""
    if not 8 <= end - start <= _LONGEST_SPELLING:
        return False
    at = U64(start)
    return bool(is_digit(text[at]) or (text[at + U64(3)] == ord(",") and is_digit(text[at + U64(5)])))


@kernel
def time_of(packed: Bytes, kind: int, value: int, start: int, end: int) -> float:
    """A leaf as a time: a timestamp, a Unix time in any unit, or the text from `start` to `end`. Or else NaN."""
    if kind == TIMESTAMP:
        return 1000 * bits_float(U64(value))
    number = float(value) if kind == INTEGER else bits_float(U64(value)) if kind == FLOAT else np.nan
    if STRING <= kind < BINARY:
        number = parse_number(packed, start, end, True)
        if np.isnan(number):
            return parse_time(packed, start, end)
    for milliseconds in (1000 * number, number, number / 1e3, number / 1e6):
        if abs(milliseconds) <= _LATEST:
            return milliseconds
    return np.nan


@kernel
def parse_time(text: Bytes, start: int, end: int) -> float:
    """Reads ISO 8601, as databases and languages vary it, or the dates of mail and HTTP. A date alone is midnight."""
    days, at = _numeric_date(text, start, end)
    if np.isnan(days):
        days, at = _named_date(text, start, end)
    if at == end or np.isnan(days):
        return DAY * days
    if text[at] != ord(" ") and text[at] | 0x20 != ord("t"):
        return np.nan
    return DAY * days + parse_clock(text, at + 1, end)


@kernel
def parse_clock(text: Bytes, at: int, end: int) -> float:
    """Reads a time of day such as 09:30, 09:30:00.25+01:00 or 093000Z, as the milliseconds since midnight in UTC."""
    hour, at = _digits(text, at, end, 1, 2)
    minute, at = _digits(text, _after(text, at, end, ord(":")), end, 2, 2)
    second = 0.0
    if at < end and (text[at] == ord(":") or is_digit(text[at])):
        second, at = _decimal(text, _after(text, at, end, ord(":")), end)
    offset, at = _zone(text, _after(text, at, end, ord(" ")), end)
    if not (hour <= 24 and minute < 60 and second < 61 and _is_zone_name(text, at, end)):
        return np.nan
    return 60_000 * (60 * hour + minute - offset) + 1000 * second


@inlined
def _numeric_date(text: Bytes, at: int, end: int) -> tuple[float, int]:
    """Reads 2026-01-05, 2026/1/5, or 20260105 before a T, as the days since 1970."""
    year, at = _digits(text, at, end, 4, 4)
    mark = text[at]
    if mark != ord("-") and mark != ord("/"):
        month, at = _digits(text, at, end, 2, 2)
        day, at = _digits(text, at, end, 2, 2)
        return _days(year, month, day) if at < end and text[at] == ord("T") else np.nan, at
    fewest = 1 if mark == ord("/") else 2
    month, at = _digits(text, at + 1, end, fewest, 2)
    if text[at] != mark:
        return np.nan, at
    day, at = _digits(text, at + 1, end, fewest, 2)
    return _days(year, month, day), at


@inlined
def _named_date(text: Bytes, at: int, end: int) -> tuple[float, int]:
    """Reads "Mon, 5 Jan 2026", with or without its weekday."""
    at += 5 * (at + 5 < end and text[at + 3] == ord(","))
    day, at = _digits(text, at, end, 1, 2)
    if at + 5 < end and text[at] == ord(" ") and text[at + 4] == ord(" "):
        for month in range(12):
            if spells(text, at + 1, at + 4, _MONTHS[3 * month : 3 * month + 3]):
                year, at = _digits(text, at + 5, end, 4, 4)
                return _days(year, month + 1.0, day), at
    return np.nan, at


@inlined
def _days(year: float, month: float, day: float) -> float:
    """The days since 1970. Years are counted from March, so that a leap day comes last."""
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return np.nan
    year -= month <= 2
    before_month = (153 * ((month + 9) % 12) + 2) // 5
    return 365 * year + year // 4 - year // 100 + year // 400 + before_month + day - 719_469


@inlined
def _zone(text: Bytes, at: int, end: int) -> tuple[float, int]:
    """Reads Z, +01, -0130, +01:00 or nothing, as the minutes ahead of UTC."""
    if at == end or (text[at] != ord("+") and text[at] != ord("-")):
        return 0.0, at + (at < end and text[at] | 0x20 == ord("z"))
    sign = 1 if text[at] == ord("+") else -1
    hours, at = _digits(text, at + 1, end, 2, 2)
    minutes, at = _digits(text, _after(text, at, end, ord(":")), end, 0, 2)
    return sign * (60 * hours + minutes), at


@inlined
def _is_zone_name(text: Bytes, at: int, end: int) -> bool:
    """Whether no more is left than UTC, GMT, or a zone that repeats the offset: [Europe/Paris] or (CET)."""
    if at >= end or (text[at] == ord("[") and text[at - 1] != ord(" ") and text[end - 1] == ord("]")):
        return True
    at = _after(text, at, end, ord(" "))
    is_remark = text[at] == ord("(") and text[end - 1] == ord(")") and end - at <= 6
    return bool(is_remark or spells(text, at, end, _UTC) or spells(text, at, end, _GMT))


@inlined
def may_be_duration(text: Bytes, start: int, end: int) -> bool:
    at = U64(start + (text[U64(start)] == ord("-")))
    return bool(
        text[at] == ord("P") and end - start >= 3 and (is_digit(text[at + U64(1)]) or text[at + U64(1)] == ord("T"))
    )


@kernel
def parse_duration(text: Bytes, at: int, end: int) -> float:
    """Reads an ISO 8601 duration such as P1DT2H30M as seconds. Months and years have no fixed length, and are NaN."""
    sign = -1 if text[at] == ord("-") else 1
    at += 1 + (sign < 0)
    seconds = 0.0
    in_clock = False
    for unit in range(_UNITS.size):
        if _UNITS[unit] == ord("H") and at + 1 < end and text[at] == ord("T"):
            in_clock = True
            at += 1
        digits = _after(text, at, end, ord("-"))  # Java puts the sign on each part.
        amount, stop = _decimal(text, digits, end)
        if stop < end and text[stop] == _UNITS[unit] and (in_clock or unit < 2):
            seconds += _UNIT_SECONDS[unit] * (amount if digits == at else -amount)
            at = stop + 1
    return sign * seconds if at == end else np.nan


@inlined
def _after(text: Bytes, at: int, end: int, byte: int) -> int:
    """Passes over one byte, if it is there."""
    return at + int(at < end and text[at] == byte)


@inlined
def _digits(text: Bytes, start: int, end: int, fewest: int, most: int) -> tuple[float, int]:
    number = 0.0
    at = start
    while at < min(end, start + most) and is_digit(text[at]):
        number = 10 * number + text[at] - ord("0")
        at += 1
    return number if at - start >= fewest else np.nan, at


@inlined
def _decimal(text: Bytes, at: int, end: int) -> tuple[float, int]:
    """Reads digits, with any fraction after a point or a comma."""
    whole, at = _digits(text, at, end, 1, 18)
    if at == end or (text[at] != ord(".") and text[at] != ord(",")):
        return whole, at
    fraction, stop = _digits(text, at + 1, end, 1, 18)
    return whole + fraction / 10.0 ** (stop - at - 1), stop
