"""Numbers to and from their decimal text, for kernels."""

import numpy as np

from streamnb.arrays.jit import Bytes, inlined

_POWERS_OF_TEN = np.array([float(f"1e{power}") for power in range(309)])
_WHOLE_POWERS = np.array([10**power for power in range(20)], np.uint64)
_TEN = np.uint64(10)

LONGEST_NUMERAL = 32
"""Room enough for any number that is written here."""


@inlined
def is_digit(byte: int) -> bool:
    return ord("0") <= byte <= ord("9")


@inlined
def parse_number(text: Bytes, at: int, end: int, allow_leading_zero: bool) -> float:
    """The finite number that `text[at:end]` spells, or else NaN. Exact to 15 digits, as JSON's are."""
    negative = at < end and text[at] == ord("-")
    at += negative
    if not allow_leading_zero and at + 1 < end and text[at] == ord("0") and is_digit(text[at + 1]):
        return np.nan
    mantissa = 0
    exponent = 0
    has_digits = False
    in_fraction = False
    while at < end and (is_digit(text[at]) or (text[at] == ord(".") and not in_fraction)):
        if text[at] == ord("."):
            in_fraction = True
        elif mantissa < 10**17:
            mantissa = 10 * mantissa + text[at] - ord("0")
            exponent -= in_fraction
            has_digits = True
        else:
            exponent += not in_fraction
        at += 1
    if has_digits and at + 1 < end and text[at] | 0x20 == ord("e"):
        power, at = _parse_exponent(text, at + 1, end)
        exponent += power
    if not has_digits or at != end or abs(exponent) > 308:
        return np.nan
    value = mantissa * _POWERS_OF_TEN[exponent] if exponent >= 0 else mantissa / _POWERS_OF_TEN[-exponent]
    return np.nan if value == np.inf else float(-value if negative else value)


@inlined
def _parse_exponent(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """The signed power of ten that starts at `text[at]`, and where it ends."""
    sign = -1 if text[at] == ord("-") else 1
    if at + 1 < end and (text[at] == ord("-") or text[at] == ord("+")):
        at += 1
    power = 0
    while at < end and is_digit(text[at]) and power < 1000:
        power = 10 * power + text[at] - ord("0")
        at += 1
    return sign * power, at


@inlined
def write_digits(text: Bytes, to: int, value: np.uint64, at_least: int) -> int:
    """Writes a whole number, padded with zeros to `at_least` digits, and returns where it ends."""
    size = at_least
    while size < _WHOLE_POWERS.size and value >= _WHOLE_POWERS[size]:
        size += 1
    for place in range(to + size - 1, to - 1, -1):
        text[np.uint64(place)] = np.uint64(ord("0")) + value % _TEN
        value = value // _TEN
    return to + size


@inlined
def write_integer(text: Bytes, to: int, bits: int, is_signed: bool) -> int:
    """Writes 64 bits as a signed or an unsigned integer, and returns where it ends."""
    is_negative = is_signed and bits < 0
    text[to] = ord("-")  # Overwritten if there is no sign.
    return write_digits(text, to + is_negative, np.uint64(-bits if is_negative else bits), 1)


@inlined
def write_decimal(text: Bytes, to: int, value: float) -> int:
    """Writes a number as people do (2, 0.25), if 15 digits spell it, or else nothing. Returns where it ends."""
    for places in range(16):
        scaled = np.rint(abs(value) * _POWERS_OF_TEN[places])
        if scaled < 2.0**53 and scaled / _POWERS_OF_TEN[places] == abs(value):
            unit = np.uint64(_POWERS_OF_TEN[places])
            digits = np.uint64(scaled)
            text[to] = ord("-")
            to = write_digits(text, to + (value < 0), digits // unit, 1)
            text[to] = ord(".")
            return write_digits(text, to + 1, digits % unit, places) if places else to
    return to
