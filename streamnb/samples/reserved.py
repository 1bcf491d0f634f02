"""What a label, a weight, a time or a count of explanations means: a value, None, or a Problem."""

import math
import reprlib
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec

from streamnb.samples.capture import as_text
from streamnb.samples.packed import Problem
from streamnb.samples.paths import EXPLAIN, WEIGHT
from streamnb.settings.learning import MAX_EXPLAIN

MAX_WEIGHT = 1e9
MAX_LABEL = 256


def read_scalar_text(value: Any) -> str | None:
    return as_text(value) if isinstance(value, str | int | float) and value == value else None


def read_label(value: Any) -> str | Problem | None:
    if isinstance(value, list | dict | bytes):
        return Problem("wrong_type", f"the label is {reprlib.repr(value)}: send one word or number")
    text = read_scalar_text(value) or ""
    if len(text) > MAX_LABEL:
        return Problem("wrong_type", f"the label has over {MAX_LABEL} characters: check samples.label")
    return unicodedata.normalize("NFC", text) or None


def _number(value: Any) -> float | None:
    """None for a missing value, and infinity for one that is no number."""
    if value is None or value == "" or value != value:
        return None
    with suppress(msgspec.ValidationError):
        return msgspec.convert(value, float, strict=False)
    return math.inf


def read_weight(value: Any) -> float | Problem | None:
    weight = _number(value)
    if weight is None or 0 <= weight <= MAX_WEIGHT:
        return weight
    return Problem("bad_weight", f"{WEIGHT} is {reprlib.repr(value)}: send a number from 0 to {MAX_WEIGHT:,.0f}")


def read_explain(value: Any) -> float | Problem | None:
    count = 5 * value if isinstance(value, bool) else _number(value)
    if count is None or 0 <= count <= MAX_EXPLAIN:
        return count
    return Problem("wrong_type", f"{EXPLAIN} is {reprlib.repr(value)}: send a number from 0 to {MAX_EXPLAIN}")


def read_milliseconds(value: Any) -> float | Problem | None:
    time = _number(value)
    if time is None or abs(time) < 1e15:
        return time if time is None or time > 1e11 else 1000 * time
    with suppress(msgspec.ValidationError):
        moment = msgspec.convert(value, datetime)
        return 1000 * moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return Problem("wrong_type", f"the time is {reprlib.repr(value)}: send Unix seconds or RFC 3339 text")
