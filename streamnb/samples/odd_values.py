"""Strings that senders write in place of a value, for kernels."""

from base64 import b64encode

from streamnb.arrays.jit import Bytes, inlined, kernel
from streamnb.arrays.texts import constant, spells

PLACEHOLDER = "__debezium_unavailable_value"
"""What Debezium sends for a large column that an update left as it was. JSON has a binary column's in base64."""

_PLACEHOLDER = constant(PLACEHOLDER)
_BINARY_PLACEHOLDER = constant(b64encode(PLACEHOLDER.encode()).decode())
_NAN = constant("nan")
_INF = constant("inf")
_INFINITY = constant("infinity")


@inlined
def is_placeholder(text: Bytes, start: int, end: int) -> bool:
    return end - start in (_PLACEHOLDER.size, _BINARY_PLACEHOLDER.size) and _spells_placeholder(text, start, end)


@kernel
def _spells_placeholder(text: Bytes, start: int, end: int) -> bool:
    return spells(text, start, end, _PLACEHOLDER) or spells(text, start, end, _BINARY_PLACEHOLDER)


@kernel
def spells_no_number(text: Bytes, start: int, end: int) -> bool:
    """Whether it is NaN or an infinity, which Java's and Go's serializers put in quotes."""
    start += text[start] == ord("-") or text[start] == ord("+")
    return spells(text, start, end, _NAN) or spells(text, start, end, _INF) or spells(text, start, end, _INFINITY)
