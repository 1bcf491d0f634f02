"""Faults that stay in force for a number of requests, or until they are cleared."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, Self

Kind = Literal["delay", "lose", "refuse"]


@dataclass
class Fault:
    """An injected fault. `hits` counts the requests that it has affected.

    As a context manager it ends with the block.
    """

    kind: Kind
    api: str | None
    topic: str | None
    times: int | None
    seconds: float = 0.0
    error: type[Exception] = Exception
    hits: int = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def clear(self) -> None:
        self.times = 0

    def applies_to(self, api: str, topics: Collection[str]) -> bool:
        in_force = self.times is None or self.hits < self.times
        return in_force and self.api in (None, api) and (self.topic is None or self.topic in topics)


class Faults(list[Fault]):
    """The injected faults, oldest first."""

    def trigger(self, kind: Kind, api: str, topics: Collection[str]) -> Fault | None:
        """Returns the first fault of this kind that applies to a request, and counts the hit."""
        for fault in self:
            if fault.kind == kind and fault.applies_to(api, topics):
                fault.hits += 1
                return fault
        return None
