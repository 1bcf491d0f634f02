"""How a model has read its data so far, where that is not how a new model would."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Literal, NamedTuple

from streamnb.samples.extraction import TIME_PARTS
from streamnb.samples.paths import starts_of

Kind = Literal["record", "plain"]
"""A record's every place is a field of its own, as when it is declared. In a plain field, no value is a time."""


class Precedents(NamedTuple):
    """What keeps a model from losing its evidence to a newer rule of reading. A declaration comes before them."""

    kinds: Mapping[str, Kind] = MappingProxyType({})
    classes: Sequence[str] = ()
    """They keep their spelling."""


NO_PRECEDENTS = Precedents()


def hidden_by(kinds: Mapping[str, Kind], fields: Sequence[str]) -> list[str]:
    """Those of a newer model's fields that would go by other names under these kinds."""
    hidden = []
    for field in fields:
        for parent in starts_of(field)[:-1]:
            step = field[len(parent) + 1 :].partition(".")[0]
            kind = kinds.get(parent)
            if (kind == "plain" and step in TIME_PARTS) or (kind == "record" and not step.isdigit()):
                hidden.append(field)
    return hidden
