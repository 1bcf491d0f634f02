"""Reads the reserved values, which are no evidence: a sample's label, key, weight and time, and `_explain`.

Each `read_` function gives one column of a batch, and refuses the rows whose value is bad. Behind it, a function of
one value gives its meaning, None if it is missing, or a Problem. An id has no meaning, and is only sent back.
"""

import math
import reprlib
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec
import numpy as np

from streamnb.arrays.jit import Flags, Floats, Hashes, Int32s, Ints
from streamnb.samples.batch import Samples
from streamnb.samples.capture import ABSENT
from streamnb.samples.packed import Problem
from streamnb.samples.paths import EXPLAIN, WEIGHT
from streamnb.settings.learning import MAX_EXPLAIN

MAX_WEIGHT = 1e9
MAX_LABEL = 256

_EXPLAIN_IF_TRUE = 5
_MAX_UNIX_SECONDS = 1e11  # A later time is in milliseconds.
_MAX_UNIX_TIME = 1e15


def as_text(value: str | bool | int | float) -> str:
    """A scalar as a label: 1, 1.0 and " 1" are all "1"."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        return str(int(value))
    return str(value).strip()


def scalar_text(value: Any) -> str | None:
    """Any value `as_text`, or None if it is NaN or no scalar."""
    return as_text(value) if isinstance(value, str | int | float) and value == value else None


def read_labels(samples: Samples, needs_label: Flags) -> tuple[Int32s, list[str]]:
    """Each row's index into the distinct labels, or -1; and those labels."""
    name = samples.settings.samples.label
    codes, labels = samples.interpret(name, _label) or samples.all_missing()
    distinct = [label for label in dict.fromkeys(labels) if label]
    numbers = {label: number for number, label in enumerate(distinct)}
    by_row = np.array([numbers.get(label, -1) for label in labels], np.int32)[codes]
    if None in labels:
        message = f"the sample has no {name!r}: add it, or name the right field in samples.label"
        samples.refuse(needs_label & (by_row < 0), Problem("no_label", message))
    return by_row, distinct


def _label(value: Any) -> str | Problem | None:
    if isinstance(value, list | dict | bytes):
        return Problem("wrong_type", f"the label is {reprlib.repr(value)}: send one word or number")
    text = scalar_text(value) or ""
    if len(text) > MAX_LABEL:
        return Problem("wrong_type", f"the label has over {MAX_LABEL} characters: check samples.label")
    return unicodedata.normalize("NFC", text) or None


def read_keys(samples: Samples, names: list[str]) -> Hashes | None:
    """The hash of each row's first value at any of `names`, or ABSENT. None if the batch has none of them."""
    keys = None
    for name in names:
        if capture := samples.capture(name):
            hashes = capture.hashes()
            keys = hashes if keys is None else np.where(keys == ABSENT, hashes, keys)
    return keys


def read_weights(samples: Samples) -> Floats | None:
    """Each row's weight, which is 1 unless it says otherwise. None if no row does."""
    return samples.numbers_at(WEIGHT, _weight, 1.0)


def _weight(value: Any) -> float | Problem | None:
    weight = _number(value)
    if weight is None or 0 <= weight <= MAX_WEIGHT:
        return weight
    return Problem("bad_weight", f"{WEIGHT} is {reprlib.repr(value)}: send a number from 0 to {MAX_WEIGHT:,.0f}")


def read_times(samples: Samples) -> Floats | None:
    """Each row's own time in milliseconds, or NaN. None if no row has one."""
    return samples.numbers_at(samples.settings.samples.time, _milliseconds, math.nan)


def _milliseconds(value: Any) -> float | Problem | None:
    """Reads Unix seconds, Unix milliseconds or RFC 3339 text, which is in UTC unless it says otherwise."""
    time = _number(value)
    if time is None:
        return None
    if abs(time) < _MAX_UNIX_TIME:
        return time if time > _MAX_UNIX_SECONDS else 1000 * time
    with suppress(msgspec.ValidationError):
        moment = msgspec.convert(value, datetime)
        return 1000 * moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return Problem("wrong_type", f"the time is {reprlib.repr(value)}: send Unix seconds or RFC 3339 text")


def read_explain(samples: Samples) -> Ints | None:
    """How many reasons each request wants, which is `predictions.explain` unless it says. None if no row does."""
    counts = samples.numbers_at(EXPLAIN, _reason_count, samples.settings.predictions.explain)
    return None if counts is None else counts.astype(np.int64)


def _reason_count(value: Any) -> float | Problem | None:
    count = _EXPLAIN_IF_TRUE * value if isinstance(value, bool) else _number(value)
    if count is None or 0 <= count <= MAX_EXPLAIN:
        return count
    return Problem("wrong_type", f"{EXPLAIN} is {reprlib.repr(value)}: send a number from 0 to {MAX_EXPLAIN}")


def _number(value: Any) -> float | None:
    """A value as a number: None if it is missing, and infinity if it is no number."""
    if value is None or value == "" or value != value:
        return None
    with suppress(msgspec.ValidationError):
        return msgspec.convert(value, float, strict=False)
    return math.inf
