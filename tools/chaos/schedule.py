"""The faults of a trial. A seed fixes them, though not where in a worker's loop each one lands."""

import random
from typing import NamedTuple

KINDS = ("kill", "pause", "lose_disk", "restart", "join", "restart_broker", "kill_broker")
SHARES = (3, 2, 2, 1, 1, 1, 1)


class Fault(NamedTuple):
    """One fault: its kind, which replica or broker it hits, and for how long."""

    kind: str
    target: int = 0
    seconds: float = 0.0
    settle: bool = True
    """Whether the workers recover before the next fault. If not, it hits them while they try."""

    def __str__(self) -> str:
        return f"{self.kind} {self.target} for {self.seconds:.1f} s"


def schedule(seed: int, count: int, session: float) -> list[Fault]:
    """Draws faults, each kind as often as its share says. Pauses fall on both sides of the `session` timeout."""
    chance = random.Random(seed)
    kinds = list[str]()
    while len(kinds) < count:
        kinds += chance.sample(KINDS, sum(SHARES), counts=SHARES)
    return [
        Fault(
            kind,
            target=chance.randrange(3),
            seconds=chance.uniform(0, session * (2 if kind == "pause" else 0.5)),
            settle=chance.random() < 0.6,
        )
        for kind in kinds[:count]
    ]
