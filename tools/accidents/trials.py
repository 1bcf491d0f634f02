"""Teaches a model a stream with one accident in it, and compares it with a model of the clean stream."""

from collections.abc import Callable
from itertools import pairwise
from random import Random
from typing import NamedTuple

from streamnb import Classifier
from tools.accidents.kinds import ACCIDENTS, Record, fields_of, is_number

SHARE = 0.01
"""Of the records, the most that an accident touches."""

TOLERANCE = 2.0
"""The points of accuracy that it may cost."""


class Outcome(NamedTuple):
    story: str
    loss: float
    """In points of accuracy."""


class Trials:
    """A stream, split into records to learn and records to test on."""

    def __init__(self, past: list[Record], test: list[Record]) -> None:
        self._past = past
        self._test = test
        self._clean = self._accuracy(past)

    def run(self, seed: int) -> Outcome:
        """Each accident comes in turn as the seed rises, and then twice another order."""
        dice = Random(seed)
        turn = seed % (len(ACCIDENTS) + 2)
        story, records = self._spoiled(turn, dice) if turn < len(ACCIDENTS) else self._reordered(dice)
        return Outcome(story, self._clean - self._accuracy(records))

    def _spoiled(self, turn: int, dice: Random) -> tuple[str, list[Record]]:
        accident = ACCIDENTS[turn]
        size = len(self._past)
        count = max(round(size * SHARE * dice.choice([0, 0.3, 1, 1])), 1)
        place, rows = dice.choice(
            [
                ("first", range(count)),
                ("last", range(size - count, size)),
                ("halfway", range(size // 2, size // 2 + count)),
                ("anywhere", dice.sample(range(size), count)),
            ]
        )
        spoiled = accident([self._past[row] for row in rows], dice)
        if dice.random() < 0.3:
            place += ", in one class"
            spoiled = [record | {"label": spoiled[0]["label"]} for record in spoiled]
        by_row = dict(zip(rows, spoiled, strict=True))
        story = f"{accident.__name__} in {count} records, {place}"
        return story, [by_row.get(row, record) for row, record in enumerate(self._past)]

    def _reordered(self, dice: Random) -> tuple[str, list[Record]]:
        field = dice.choice(fields_of(self._past[0]))
        names = dice.choice([[field], [field], ["label"], ["label", field]])
        ordered = sorted(self._past, key=_by(names), reverse=dice.random() < 0.5)
        parts = dice.choice([1, 1, 3])
        story = f"sorted by {' and '.join(names)}, in {parts} parts"
        return story, [record for first in range(parts) for record in ordered[first::parts]]

    def _accuracy(self, records: list[Record]) -> float:
        """As in a worker, requests come between the labels. The last batches are small, so no fit need follow them."""
        model = Classifier()
        size = len(records)
        ends = {0, 5, 30, *(size * tenths // 10 for tenths in (1, 3, 6, 9)), size - 200, size - 100, size}
        for start, end in pairwise(sorted(ends)):
            model.learn(records[start:end], skip_bad=True)
            model.predict({})
        answers = zip(model.predict(self._test), self._test, strict=True)
        return 100 * sum(answer.label == str(record["label"]) for answer, record in answers) / len(self._test)


def _by(names: list[str]) -> Callable[[Record], list[tuple[float, str]]]:
    """A key for sorting that takes gaps and mixed types."""
    return lambda record: [(value, "") if is_number(value) else (0, str(value)) for value in map(record.get, names)]
