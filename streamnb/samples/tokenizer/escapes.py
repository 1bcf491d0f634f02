"""Finds the ends of a terminal's escape sequences (ECMA-48): colours, cursor moves, titles and links."""

from streamnb.arrays.jit import Bytes, inlined

ESCAPE = 0x1B
_BELL = 0x07


@inlined
def escape_end(source: Bytes, start: int, end: int) -> int:
    """Where the sequence that may begin at `source[start]` ends, or `start` if none does."""
    if source[start] != ESCAPE or start + 1 == end:
        return start
    kind = source[start + 1]
    if kind == ord("]") or kind == ord("P") or kind == ord("X") or kind == ord("^") or kind == ord("_"):
        return _string_end(source, start + 2, end)
    # A control sequence has parameters, such as "31;1", before its final byte. Any other has only punctuation.
    is_control = kind == ord("[")
    first_final = ord("@") if is_control else ord("0")
    at = start + 1 + is_control
    while at < end and ord("!") <= source[at] < first_final:
        at += 1
    if is_control and at < end and source[at] == ord(" "):
        at += 1
    return at + 1 if at < end and first_final <= source[at] <= ord("~") else start


@inlined
def _string_end(source: Bytes, start: int, end: int) -> int:
    """A string, such as a link's address, ends with a bell or before the next escape. If not, it is kept as text."""
    at = start
    while at < end and source[at] >= ord(" "):
        at += 1
    if at < end and source[at] == _BELL:
        return at + 1
    return at if at < end and source[at] == ESCAPE else start
