"""The two promises, checked by marks.

Labeled sample n carries the word `m<n>`, which no other does. So a model that has read N records is
right only if it holds N such words (none was lost) from N samples (none came twice): a loss and a repeat
cannot cancel out. Request n has the id n, which its answers echo.
"""

from collections import Counter
from typing import Any

from streamnb.model import Model

MARK = "mark"


def labeled_sample(number: int) -> dict[str, Any]:
    return {"label": f"class{number % 3}", MARK: f"m{number}", "hint": f"hint{number % 3}"}


def request(number: int) -> dict[str, Any]:
    return {"id": number, "hint": f"hint{number % 3}"}


def check_labels(model: Model, records: int, resent: int = 0) -> list[str]:
    """What is wrong with a model that has read this many records, of which `resent` repeat an earlier one."""
    marks = next((field for field in model.describe(tokens=0).fields if field.name == MARK), None)
    distinct = marks.distinct if marks else 0
    counted = round(marks.samples) if marks else 0
    return _findings(
        {
            "labels lost": max(records - resent - distinct, 0),
            "labels counted twice": max(counted - resent - distinct, 0),
            "labels learned beyond the saved offsets": max(distinct - records + resent, 0),
            "repeated labels skipped": max(distinct + resent - counted, 0),
        }
    )


def check_answers(ids: Counter[int], requests: int, *, exactly_once: bool, resent: int = 0) -> list[str]:
    asked = set(range(requests))
    return _findings(
        {
            "requests unanswered": len(asked - ids.keys()),
            "answers to no request": len(ids.keys() - asked),
            "answers repeated": max(repeats(ids) - resent, 0) if exactly_once else 0,
        }
    )


def repeats(ids: Counter[int]) -> int:
    return ids.total() - len(ids)


def _findings(counts: dict[str, int]) -> list[str]:
    return [f"{what}: {count}" for what, count in counts.items() if count]
