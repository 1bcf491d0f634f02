"""How `max_memory` is shared among the parts of a model."""

from typing import NamedTuple, Self

SHARES = {
    "tokens": 0.41,
    "keys": 0.36,
    "fields": 0.06,
    "pool": 0.05,
    "covariance": 0.04,
    "cache": 0.04,
    "margins": 0.02,
    "window": 0.02,
}


class Budget(NamedTuple):
    """In bytes."""

    tokens: int
    keys: int
    fields: int
    covariance: int
    cache: int
    pool: int
    margins: int
    window: int

    @classmethod
    def of(cls, max_bytes: int) -> Self:
        return cls(**{part: int(share * max_bytes) for part, share in SHARES.items()})
