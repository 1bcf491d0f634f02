"""Questions about a few bytes of text, for kernels."""

import numpy as np

from streamnb.arrays.jit import Bytes, inlined


def constant(text: str) -> Bytes:
    """A text in the form that a kernel can hold."""
    return np.frombuffer(text.encode(), np.uint8)


@inlined
def spells(text: Bytes, start: int, end: int, wanted: Bytes) -> bool:
    """Whether `text[start:end]` is `wanted`, if ASCII capitals are taken for small letters."""
    if end - start != wanted.size:
        return False
    same = 0
    while same < wanted.size and text[start + same] | 0x20 == wanted[same] | 0x20:
        same += 1
    return same == wanted.size


@inlined
def is_utf8(text: Bytes, at: int, end: int) -> bool:
    """Whether `text[at:end]` is well formed, by table 3-7 of the Unicode standard."""
    while at < end:
        lead = text[at]
        at += 1
        if lead < 0x80:
            continue
        following = 1 + (lead >= 0xE0) + (lead >= 0xF0)
        if not 0xC2 <= lead <= 0xF4 or at + following > end:
            return False
        low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
        high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
        if not low <= text[at] <= high:
            return False
        for offset in range(1, following):
            if text[at + offset] & 0xC0 != 0x80:
                return False
        at += following
    return True
