"""JSON as mainstream serializers write it, which is more than its standard allows."""

import json
import re
from typing import Any

import msgspec

_strictly = msgspec.json.Decoder().decode
_ESCAPE = re.compile(r"\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)", re.IGNORECASE)
"""Any escape. Its group is half of a surrogate pair, as is left where a text was cut inside an emoji."""

_MOST_DIGITS = 400

_TOKEN = re.compile(rb'"((?:[^"\\]++|\\.)*+)"?(\s*:\s*)?|([{\[])|[}\]]', re.DOTALL)
_SCALAR = re.compile(rb'"(?:[^"\\]|\\.){0,1024}+"|-?[0-9][-+.eE0-9]{0,64}+(?=[\s,}])')
_MOST_TOKENS = 20_000


def parse_json(value: bytes | memoryview) -> Any:
    """Also reads NaN, infinities, any integer, a byte-order mark, raw control characters and broken surrogates.

    Raises ValueError or RecursionError.
    """
    try:
        return _strictly(value)
    except msgspec.DecodeError:
        text = _ESCAPE.sub(lambda escape: "\ufffd" if escape[1] else escape[0], str(value, "utf-8-sig"))
        return json.loads(text, strict=False, parse_int=_integer)


def _integer(digits: str) -> int | None:
    return int(digits) if len(digits) <= _MOST_DIGITS else None


def scalar_at(value: bytes | memoryview, path: str) -> Any:
    """Finds the text or number at a path in JSON that cannot be read whole, or else None. It gives up early."""
    wanted = path.encode()
    longest = len(wanted) + 1
    containers: list[bytes] = []  # the path of each that is open, with a dot after it
    key = b""
    for _, token in zip(range(_MOST_TOKENS), _TOKEN.finditer(value), strict=False):
        text, colon, opening = token.groups()
        if colon and containers:
            key = containers[-1] + text[:longest]
            if key == wanted:
                return _scalar(value, token.end())
        elif opening:
            containers.append((key + b".")[:longest] if containers else b"")
        elif text is None and containers:
            key = containers.pop()
    return None


def _scalar(value: bytes | memoryview, at: int) -> Any:
    found = _SCALAR.match(value, at)
    try:
        return found and parse_json(found[0])
    except ValueError:
        return None
