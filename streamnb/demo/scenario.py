"""What the demo does to its worker: steady traffic, a wrong label and its correction, then drift."""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec.structs import replace

from streamnb.settings import SampleSettings, Settings
from streamnb.testing.local import LocalWorker
from streamnb.testing.traffic import Tickets

LONGEST = 24.0
"""The seconds that the scenario takes when it has time."""

_LABEL_COUNT = 12_000
_REQUESTS_PER_SECOND = 2000
_HISTORY_STEP = 0.25  # seconds
_LARGEST_SEND = 2000
_MAX_UNANSWERED = 5 * _LARGEST_SEND
_SHOW_EVERY = 331  # answers
_ODD_TICKET = {"text": "webhook signature mismatch"}
_ODD_COUNT = 5
_PROBE = "probe"
"""The id of the requests that watch for a change in the odd ticket's answer."""


class Event(NamedTuple):
    """A step of the scenario, or the worker's reaction to one."""

    seconds: float
    kind: str
    message: str


class ShownAnswer(NamedTuple):
    """One of the few answers that the view shows as examples."""

    text: str
    label: str | None
    confidence: float
    truth: str


class RunningTotals(NamedTuple):
    """The counts up to one time. `scored` are the predictions whose truth is known."""

    seconds: float = 0.0
    learned: int = 0
    predictions: int = 0
    scored: int = 0
    right: int = 0

    def accuracy_since(self, earlier: "RunningTotals") -> float | None:
        scored = self.scored - earlier.scored
        return (self.right - earlier.right) / scored if scored else None


class _ScriptStep(NamedTuple):
    """An action, and the share of the scenario's length at which it is due."""

    due: float
    act: Callable[[], None]


def demo_settings(settings: Settings) -> Settings:
    """Resets the settings that, if made for other data, could leave the tickets unlearned or unanswered."""
    return replace(
        settings,
        samples=SampleSettings(),
        predictions=replace(settings.predictions, min_learned=0),
        snapshots=replace(settings.snapshots, seed=""),
    )


class Scenario:
    """Plays the traffic and the script to a worker, and keeps the totals, examples and events for a view."""

    def __init__(self, worker: LocalWorker, seconds: float) -> None:
        self._worker = worker
        self._tickets = Tickets()
        self._length = min(seconds, LONGEST)
        self._labels_sent = 0
        self._requests_sent = 0
        self._asked: dict[str, dict[str, Any]] = {}
        self._script = deque(
            [_ScriptStep(0.15, self._mislabel), _ScriptStep(0.3, self._correct), _ScriptStep(0.5, self._drift)]
        )
        self._probing_for: str | None = None
        self._before_drift: float | None = None
        self._lowest = 1.0
        self.now = RunningTotals()
        self.history = deque([self.now], maxlen=400)
        self.latest: deque[ShownAnswer] = deque(maxlen=6)
        self.events: list[Event] = []

    def begin(self) -> None:
        """Warms the worker up until it answers, so that the scenario's clock need not wait for it."""
        self._worker.learn(self._tickets.take(20))
        self._worker.predict([{"id": _PROBE}])

    def advance(self, seconds: float) -> None:
        """Sends what is due by then, and takes the answers that come within a moment."""
        self.now = self.now._replace(seconds=seconds)
        if self._script and seconds >= self._script[0].due * self._length:
            self._script.popleft().act()
        self._send_labels(int(seconds / self._length * _LABEL_COUNT) - self._labels_sent)
        self._send_requests(int(seconds * _REQUESTS_PER_SECOND) - self._requests_sent)
        for answer in self._worker.answers(timeout=0.05):
            self._count_answer(answer)
        if seconds >= self.history[-1].seconds + _HISTORY_STEP:
            self.history.append(self.now)
            self._watch_recovery()

    def lately(self) -> RunningTotals:
        """Returns the totals of about a second ago."""
        return self.history[max(0, len(self.history) - 5)]

    def _send_labels(self, count: int) -> None:
        self._labels_sent += count
        self._worker.send_labels(self._tickets.take(min(count, _LARGEST_SEND)))

    def _send_requests(self, count: int) -> None:
        self._requests_sent += count
        room = min(_MAX_UNANSWERED - len(self._asked), _LARGEST_SEND)
        tickets = self._tickets.take(max(0, min(count, room)))
        self._asked |= {ticket["id"]: ticket for ticket in tickets}
        requests = [{key: value for key, value in ticket.items() if key != "label"} for ticket in tickets]
        if self._probing_for:
            requests.append(_ODD_TICKET | {"id": _PROBE})
        self._worker.send_requests(requests)

    def _count_answer(self, answer: dict[str, Any]) -> None:
        now = self.now
        scored = now.scored
        right = now.right
        id = str(answer.get("id"))
        label = answer["label"]
        if ticket := self._asked.pop(id, None):  # Anyone may send requests to the demo's broker.
            scored += 1
            right += label == ticket["label"]
            if scored % _SHOW_EVERY == 1:
                self.latest.appendleft(ShownAnswer(ticket["text"], label, answer["confidence"] or 0, ticket["label"]))
        elif id == _PROBE and label and label == self._probing_for:
            kind = "corrected" if label == "bug" else "mistaken"
            self._announce(kind, f"Asked the same, the worker now answers {label} ({answer['confidence']:.0%}).")
            self._probing_for = None
        learned = max(now.learned, answer["learned"])
        self.now = RunningTotals(now.seconds, learned, now.predictions + 1, scored, right)

    def _mislabel(self) -> None:
        self._announce("mislabel", f'By mistake, {_ODD_COUNT} tickets "{_ODD_TICKET["text"]}" go to sales.')
        self._teach_odd_ticket("sales")

    def _correct(self) -> None:
        self._announce("correction", "They are sent again as bug, each under its own _key.")
        self._teach_odd_ticket("bug")

    def _teach_odd_ticket(self, label: str) -> None:
        self._worker.send_labels([_ODD_TICKET | {"_key": key, "label": label} for key in range(_ODD_COUNT)])
        self._probing_for = label

    def _drift(self) -> None:
        self._announce("drift", "The teams reorganise: renewals go to sales, and logins to account.")
        self._tickets.drifted = True
        self._before_drift = self.now.accuracy_since(self.lately())

    def _watch_recovery(self) -> None:
        """Announces, once, that accuracy has fallen after the drift and come back."""
        accuracy = self.now.accuracy_since(self.history[-2])
        if self._before_drift is None or accuracy is None:
            return
        self._lowest = min(self._lowest, accuracy)
        if self._lowest < self._before_drift - 0.1 and accuracy > self._before_drift - 0.03:
            self._announce("recovered", f"Accuracy fell to {self._lowest:.0%} and is back at {accuracy:.0%}, unaided.")
            self._before_drift = None

    def _announce(self, kind: str, message: str) -> None:
        self.events.append(Event(round(self.now.seconds, 1), kind, message))
