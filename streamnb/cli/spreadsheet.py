"""Predictions as CSV in which a spreadsheet finds no formula."""

import codecs
import csv
import io
import re
from collections.abc import Iterable
from typing import Any

import msgspec

from streamnb.arrays.jit import Ints
from streamnb.arrays.slices import Slices
from streamnb.model import Model
from streamnb.samples.paths import FROM_TOP
from streamnb.text import printable

# Where semicolons separate the cells, a spreadsheet starts one after each, whatever the quotes say.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@＝＋－＠])")
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")


class Spreadsheet:
    def __init__(self, model: Model, unit: str) -> None:
        settings = model.settings.predictions
        self._ranks = min(settings.top, model.class_count)
        self._extras = [name.removeprefix(FROM_TOP) for name in settings.echo]
        self._extras += ["explanation"] * bool(settings.explain)
        self._unit = unit

    def header(self) -> bytes:
        """It starts with a byte-order mark, without which Excel does not read UTF-8."""
        ranks = [f"{column}_{rank + 1}" for rank in range(self._ranks) for column in ("class", "probability")]
        names = [self._unit, "id", "label", "confidence", "reason", *ranks, *self._extras]
        return codecs.BOM_UTF8 + _as_csv([names])

    def rows(self, predictions: Slices, lines: Ints) -> bytes:
        answers = zip(lines.tolist(), predictions.items(), strict=True)
        return _as_csv([line, *self._cells(msgspec.json.decode(answer))] for line, answer in answers if answer)

    def _cells(self, answer: dict[str, Any]) -> list[Any]:
        ranked = [cell for pair in (answer.get("probabilities") or {}).items() for cell in pair]
        return [
            *map(answer.get, ("id", "label", "confidence", "reason")),
            *(ranked + [None] * 2 * self._ranks)[: 2 * self._ranks],
            *map(answer.get, self._extras),
        ]


def _as_csv(rows: Iterable[list[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_inert, row) for row in rows)
    return text.getvalue().encode()


def _inert(value: Any) -> Any:
    """Text on one line, with an apostrophe before whatever could start a formula."""
    if isinstance(value, dict | list):
        value = msgspec.json.encode(value).decode()
    if not isinstance(value, str) or _NUMBER.fullmatch(value):
        return value
    return _FORMULA.sub(r"\1'", printable(value))
