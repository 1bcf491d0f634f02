"""Takes the sign and the unit off an amount such as -3,13 €, ($12) or 12 %."""

import re
import unicodedata
from typing import NamedTuple

_SIGNS = r"[$¢-¥֏؋৳฿៛\u20a0-\u20c1円元원]"
_COUNTRIES = "A|AR|AU|C|CA|CL|CN|CO|E|HK|JP|MX|NT|NZ|R|RD|S|SG|US"
_CODES = (
    "AED|ARS|AUD|BDT|BGN|BRL|CAD|CHF|CLP|CNY|CZK|DKK|EGP|EUR|GBP|GHS|HKD|HUF|IDR|ILS|INR|ISK|JPY|KES|KRW|KWD|KZT|"
    "LKR|MXN|MYR|NGN|NOK|NZD|PKR|PLN|QAR|RMB|RSD|RUB|SAR|SEK|SGD|THB|TWD|UAH|USD|VND|XAF|XOF|ZAR"
)
_SHORT_NAMES = r"(?:[Kk]r|Fr|Rs|Rp|zł|Kč|Ft|lei|TL|руб|грн|лв)\.?"
_ALSO_WORDS = "COP|MAD|PEN|PHP|RM|RON|TRY|R"
"""Currencies whose names are too common to go by alone."""

UNIT = re.compile(rf"%|(?:{_COUNTRIES})?{_SIGNS}(?: ?(?:{_COUNTRIES}))?|{_CODES}|{_SHORT_NAMES}|{_ALSO_WORDS}")

_AMOUNT = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<before>{UNIT.pattern})?(?P<gap> *)"
    rf"(?P<figure>[-+(]?[.,]?\d[\d.,' ]*?(?:[eE][-+]?\d+)?[-)]?) *(?P<after>{UNIT.pattern})?"
)
_NOTHING_TO_SPLIT = re.compile(r".{60,}|-?[0-9.]+|.*[a-z]{4}.*", re.DOTALL)
"""A plain number, or text. Most cells are one or the other."""
_PLAIN = str.maketrans("\u2212–—’", "---'", "\u200e\u200f\u061c")
_NO_CENTS = re.compile(r"(?<=\d[.,])--?")
_CENTS = re.compile(r"[.,]\d\d\b")
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")


class Amount(NamedTuple):
    """A cell's figure, with ordinary digits and any minus in front, and its unit if it has one."""

    figure: str
    unit: str = ""


def amount_in(cell: str) -> Amount:
    """Splits a cell. If it is no amount, the figure is no number."""
    if _NOTHING_TO_SPLIT.fullmatch(cell):
        return Amount(cell)
    text = unicodedata.normalize("NFKC", cell).translate(_PLAIN)
    text = _minus_first(_NO_CENTS.sub("00", text))
    parts = _AMOUNT.fullmatch(text)
    unit = parts and (parts["before"] or parts["after"])
    if not parts or not unit or _is_code(parts, unit):
        return Amount(text)
    figure = re.sub(r"^(-?)(?=[.,])", r"\g<1>0", _minus_first(parts["figure"]))
    return Amount(parts["sign"].strip("+") + figure, unit)


def _minus_first(text: str) -> str:
    """Respells (5) and 5- as -5."""
    negative = _NEGATIVE.fullmatch(text)
    return f"-{negative[1] or negative[2]}" if negative else text


def _is_code(parts: re.Match[str], unit: str) -> bool:
    """Whether what looks like an amount is a code or a name, as CAD1204, EUR-12, SEK 007 and PHP 8 are."""
    figure = parts["figure"]
    if re.match(r"0\d", figure):
        return True
    if _CENTS.search(figure):
        return False
    is_joined = bool(parts["before"]) and not parts["gap"] and unit.isupper() and unit.isalpha()
    return is_joined or bool(re.fullmatch(_ALSO_WORDS, unit))
