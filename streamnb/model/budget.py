"""How `max_memory` is shared among the parts of a model."""

from typing import NamedTuple, Self


class Budget(NamedTuple):
    """The bytes that each part may take. A smaller share would make a full snapshot lose something on loading."""

    tokens: int
    keys: int
    fields: int
    pool: int
    covariance: int
    cache: int
    view_parameters: int
    recent: int

    @classmethod
    def of(cls, max_bytes: int) -> Self:
        return cls(
            tokens=int(0.41 * max_bytes),
            keys=int(0.36 * max_bytes),
            fields=int(0.06 * max_bytes),
            pool=int(0.05 * max_bytes),
            covariance=int(0.04 * max_bytes),
            cache=int(0.04 * max_bytes),
            view_parameters=int(0.02 * max_bytes),
            recent=int(0.02 * max_bytes),
        )
