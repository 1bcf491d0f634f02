"""Reads the reserved values, which are no evidence: a sample's label, tenant, key, weight and time, and `_explain`.

Each `read_` function gives one column of a batch, and refuses the rows whose value is bad. Behind it, a function of
one value gives its meaning, None if it is missing, or a Problem. An id has no meaning, and is only sent back.
"""

import math
import reprlib
import unicodedata
from collections.abc import Container
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
import numpy as np

from streamnb.arrays.jit import Flags, Floats, Hashes, Int32s, Ints
from streamnb.samples.batch import Samples
from streamnb.samples.capture import ABSENT
from streamnb.samples.labels import class_name, scalar_text
from streamnb.samples.packed import Problem
from streamnb.samples.paths import EXPLAIN, WEIGHT
from streamnb.settings.learning import MAX_EXPLAIN

MAX_WEIGHT = 1e9
MAX_LABEL = 256

_EXPLAIN_IF_TRUE = 5


def read_labels(samples: Samples, needs_label: Flags, spellings: dict[str, str]) -> tuple[Int32s, list[str]]:
    """Each row's index into the distinct labels, or -1; and those labels. `spellings` has their precedents."""
    name = samples.settings.samples.label
    codes, labels = samples.interpret(name, partial(_label, spellings)) or samples.all_missing()
    by_row, distinct = _numbered(codes, labels)
    if None in labels:
        message = f"the sample has no {name!r}: add it, or name the right field in samples.label"
        samples.refuse(needs_label & (by_row < 0), Problem("no_label", message))
    return by_row, distinct


def _label(spellings: dict[str, str], value: Any) -> str | Problem | None:
    if isinstance(value, list) and len(value) <= 1:
        value = value[0] if value else None
    if isinstance(value, list | dict | bytes):
        return Problem("wrong_type", f"the label is {reprlib.repr(value)}: send one word or number")
    text = scalar_text(value) or ""
    if len(text) > MAX_LABEL:
        return Problem("wrong_type", f"the label has over {MAX_LABEL} characters: check samples.label")
    text = unicodedata.normalize("NFC", text)
    name = class_name(text)
    return spellings.get(text) or spellings.get(name, name) or None


def read_tenants(samples: Samples, ignored: Container[str]) -> tuple[Int32s, list[str]]:
    """Each row's index into the distinct tenants, or -1; and those tenants. The rows of `ignored` ones are skipped."""
    codes, tenants = samples.interpret(samples.settings.samples.tenant, _tenant) or samples.all_missing()
    is_ignored = [tenant in ignored for tenant in tenants]
    if any(is_ignored):
        samples.skip(np.array(is_ignored)[codes])
    return _numbered(codes, [None if tenant in ignored else tenant for tenant in tenants])


def _tenant(value: Any) -> str | Problem | None:
    text = scalar_text(value) or ""
    if isinstance(value, list | dict | bytes) or len(text) > MAX_LABEL:
        message = f"the tenant is {reprlib.repr(value)}: send a number, or a name of up to {MAX_LABEL} characters"
        return Problem("wrong_type", message)
    return text or None


def _numbered(codes: Int32s, names: list[str | None]) -> tuple[Int32s, list[str]]:
    """Turns each row's index into `names` into one into the distinct names, or -1 for an empty name."""
    distinct = [name for name in dict.fromkeys(names) if name]
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(distinct)}
    return np.array([numbers.get(name, -1) for name in names], np.int32)[codes], distinct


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
    capture = samples.capture(samples.settings.samples.time)
    if capture is None:
        return None
    times = capture.times()
    unreadable = np.flatnonzero((times == np.inf) & ~samples.skipped)
    if unreadable.size:
        values = capture._replace(found=capture.found[unreadable]).values()
        for row, value in zip(unreadable.tolist(), values, strict=True):
            message = f"the time is {reprlib.repr(value)}: send a Unix time or RFC 3339 text"
            samples.problems.setdefault(row, Problem("wrong_type", message))
    times[times == np.inf] = np.nan
    return times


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
