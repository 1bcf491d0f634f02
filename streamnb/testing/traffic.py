"""Made-up support tickets, for the demo and for tests."""

import random
from typing import Any, NamedTuple


class Subject(NamedTuple):
    """What a ticket is about. `things` and `troubles` are phrases between commas, and `seats` is a median."""

    team: str
    team_after_drift: str
    things: str
    troubles: str
    seats: float


_SUBJECTS = (
    Subject("billing", "billing", "invoice,receipt,card,payment", "charged twice,declined,overdue,is wrong", 12),
    Subject("billing", "sales", "renewal,subscription,contract", "costs more,cancel,discount,ends soon", 40),
    Subject("bug", "bug", "export,dashboard,search,app", "crashes,times out,is blank,shows an error", 15),
    Subject("bug", "account", "login,password reset,two-factor code", "fails,loops,never arrives", 8),
    Subject("sales", "sales", "quote,enterprise plan,trial", "for our team,pricing,extend,upgrade", 90),
    Subject("account", "account", "profile,email address,workspace", "rename,delete,transfer,is locked", 5),
)
_OPENINGS = ("hi, our", "my", "urgent:", "the", "hello, the", "help with")
_CLOSINGS = ("", "", "since Monday", "again", "please advise", "thanks", "today")
_OFF_SUBJECT_SHARE = 0.08
"""The share of phrases that belong to another subject, so that no model is always right."""


class Tickets:
    """Generates labeled tickets, the same ones for the same seed.

    Once `drifted` is set, two of the six subjects go to other teams.
    """

    def __init__(self, seed: int = 0) -> None:
        self.drifted = False
        self._random = random.Random(seed)
        self._count = 0

    def take(self, count: int) -> list[dict[str, Any]]:
        return [self._ticket(subject) for subject in self._random.choices(_SUBJECTS, k=count)]

    def _ticket(self, subject: Subject) -> dict[str, Any]:
        self._count += 1
        pick = self._random.choice
        things = self._usually(subject).things.split(",")
        troubles = self._usually(subject).troubles.split(",")
        words = pick(_OPENINGS), pick(things), pick(troubles), pick(_CLOSINGS)
        seats = 1 + int(subject.seats * self._random.lognormvariate(0, 0.8))
        return {
            "id": f"t-{self._count}",
            "label": subject.team_after_drift if self.drifted else subject.team,
            "text": " ".join(words).strip(),
            "plan": "free" if seats < 6 else pick(("pro", "pro", "business")),
            "seats": seats,
        }

    def _usually(self, subject: Subject) -> Subject:
        """Returns the subject, or now and then a random one."""
        return self._random.choice(_SUBJECTS) if self._random.random() < _OFF_SUBJECT_SHARE else subject
