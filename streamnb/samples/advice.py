"""Suggests settings, from the values in a batch that look misread."""

import re
from collections import defaultdict

import numpy as np

from streamnb.samples.batch import Samples
from streamnb.samples.html import looks_like_html

_MOST_VALUES = 10_000
_NAMED_AS_TIME = re.compile(r"(?i:time|date|created|(^|[._])(at|ts)($|_))|[a-z]At$")
_LONG_ARRAY = re.compile(r"\[(?:\s*[-+.\deE]+\s*,){16}")
_SHORT_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4}){0,3}(?:[A-Za-z0-9+/]{4}|[A-Za-z0-9+/]{3}=|[A-Za-z0-9+/]{2}==)")


def advice(samples: Samples) -> list[str]:
    """A sentence for each field that another setting would read better."""
    found = []
    for name, texts in _undeclared_strings(samples).items():
        if 10 * sum(map(looks_like_html, texts)) >= len(texts):
            found.append(f'{name!r} holds HTML, whose tags would count as words: declare it "html" in samples.fields')
        elif all(map(_LONG_ARRAY.match, texts)):
            found.append(f'{name!r} holds arrays of numbers as text: declare it "vector" in samples.fields')
        elif all(map(_SHORT_BASE64.fullmatch, texts)) and any(text.endswith("=") for text in texts):
            found.append(
                f"{name!r} looks like decimals in base64, whose size the model cannot see: give Debezium's connector "
                "decimal.handling.mode=double, or Kafka Connect's JsonConverter decimal.format=NUMERIC"
            )
    for name in _unix_times(samples):
        found.append(
            f'{name!r} looks like a Unix time: to learn from its hour and weekday, declare it "time" in samples.fields'
        )
    for field in np.unique(samples.unchanged[:, 1]).tolist():
        found.append(
            f"Debezium leaves {samples.plan.fields[field]!r} out of the updates that do not change it, so a row whose "
            "first label comes later is learned without it: set the table's REPLICA IDENTITY to FULL"
        )
    return found


def _unix_times(samples: Samples) -> list[str]:
    """The undeclared fields that are named as times are, and whose numbers all lie from 2001 to 2065 in some unit."""
    starts, fields, values = samples.evidence.numbers
    digits = np.log10(np.maximum(values[: starts[-1]], 1).clip(max=1e30))
    is_time = (digits >= 9) & (digits < 19) & (digits % 3 < 0.48)
    names = [samples.plan.fields[field] for field in np.setdiff1d(fields[: starts[-1]], fields[: starts[-1]][~is_time])]
    return [name for name in names if _NAMED_AS_TIME.search(name) and name not in samples.settings.samples.fields]


def _undeclared_strings(samples: Samples) -> dict[str, list[str]]:
    """The first strings of the batch, by their fields."""
    strings = defaultdict(list)
    for name, value in samples.field_values(_MOST_VALUES):
        if isinstance(value, str) and value and name not in samples.settings.samples.fields:
            strings[name].append(value)
    return strings
