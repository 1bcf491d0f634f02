"""How `max_memory` is shared among the parts of a model."""

from typing import NamedTuple, Self

COVERED_BYTES = 256 * 2**20
"""What a process may take beside `max_memory` has room for the working copies of a model of this size."""

_DENSE_COPIES = 7
"""A fit copies the dense statistics and keeps a restore point. Fits, answers and snapshots derive arrays from them."""

_SAMPLE_COPIES = 2
"""Fits, reviews and snapshots copy the pool or the recent samples."""

_VECTOR_COPIES = 3
"""Each fold of a fit has moments of its own for a while, and keeps what it made of them."""

_COUNT_COPIES = 2
"""A fit copies the counts of the pool's tokens, keeps a restore point, and gathers them for the margins."""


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

    @property
    def vectors(self) -> int:
        """For the vectors' moments. It is part of the tokens' share."""
        return self.tokens // 3

    def beside_vectors(self, moments: int, pooled: int) -> Self:
        """What is left of each share. `pooled` is what the pool's vectors take beyond its own.

        The tokens make way for what is kept, of which a fit's part is half the moments, and the keys for the copies.
        """
        copies = _VECTOR_COPIES * moments + _SAMPLE_COPIES * pooled
        return self._replace(
            tokens=self.tokens - 3 * moments // 2 - pooled, keys=max(self.keys - copies, self.keys // 4)
        )

    def room_for_keys(self, others: int, copies: int) -> int:
        """The keys' share, less what a larger model than COVERED_BYTES needs for its working `copies`.

        Those go first into what the `others`, the learned parts beside the keys, leave unused. Only then do old keys
        make way, since their samples stay learned. The keys never have less room than in the smaller model.
        """
        covered = min(COVERED_BYTES / sum(self), 1)
        left = sum(self) - self.cache - self.view_parameters - others - (1 - covered) * copies
        return int(min(max(left, covered * self.keys), self.keys))


def working_copies(dense: int, samples: int, fitted_counts: int) -> int:
    """About the most that fits, reviews, answers and snapshots take beside parts of so many bytes."""
    return _DENSE_COPIES * dense + _SAMPLE_COPIES * samples + _COUNT_COPIES * fitted_counts
