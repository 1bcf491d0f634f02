"""Labels as text, so that one is the same class from JSON, a table and a frame."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

_RESPELLED = re.compile(r"(True|TRUE|False|FALSE)|(0|-?[1-9][0-9]*)\.0+")


def as_text(value: str | bool | int | float) -> str:
    """A scalar as a label: 1, 1.0 and " 1" are all "1"."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        return str(int(value))
    if isinstance(value, float) and abs(value) < 1e30 and value == float(np.float32(value)):
        return repr(float(str(np.float32(value))))  # A 32-bit 0.1 is not 0.10000000149.
    return str(value).strip()


def scalar_text(value: Any) -> str | None:
    """Any value `as_text`, or None if it is NaN or no scalar."""
    return as_text(value) if isinstance(value, str | int | float) and value == value else None


def class_name(text: str) -> str:
    """The class that a label's text stands for. TRUE and 1.0 are how spreadsheets and frames save true and 1."""
    found = _RESPELLED.fullmatch(text)
    return (found[2] or text.lower()) if found else text


def by_class(setting: dict[str, float], classes: Sequence[str]) -> dict[str, float]:
    """A setting's values by their classes, which it may spell as a label may."""
    return {name if name in classes else class_name(name): value for name, value in setting.items()}


def spellings_of(classes: Sequence[str]) -> dict[str, str]:
    """The class for each label that would otherwise miss one of these, which have their own spellings."""
    own = {name: name for name in classes if class_name(name) != name}
    return own | {class_name(name): name for name in own if class_name(name) not in classes}


def as_spelt_in(classes: Sequence[str], others: Sequence[str]) -> list[str]:
    """Another model's classes, each in the spelling that it has among `classes`. No two become one."""
    spellings = {class_name(name): name for name in classes if name not in others}
    return [name if name in classes else spellings.pop(class_name(name), name) for name in others]
