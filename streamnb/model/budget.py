"""How `max_memory` is shared among the parts of a model."""

from typing import NamedTuple, Self

COVERED_BYTES = 256 * 2**20
"""What a process may take beside `max_memory` has room for the working copies of a model of this size."""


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

    def room_for_keys(self, others: int, copies: int) -> int:
        """The keys' share, less what a larger model than COVERED_BYTES needs for its working `copies`.

        Those go first into what the `others`, the learned parts beside the keys, leave unused. Only then do old keys
        make way, since their samples stay learned. The keys never have less room than in the smaller model.
        """
        covered = min(COVERED_BYTES / sum(self), 1)
        left = sum(self) - self.cache - self.view_parameters - others - (1 - covered) * copies
        return int(min(max(left, covered * self.keys), self.keys))
