"""Predictions as CSV in which a spreadsheet finds no formula."""

import codecs
import csv
import io
import re
from collections.abc import Iterable
from typing import Any

import msgspec

from streamnb import members
from streamnb.arrays.jit import Ints
from streamnb.model import Answers, Model
from streamnb.model.answers.json import DECIMALS, extras_of
from streamnb.model.answers.prediction import Prediction, predictions_of
from streamnb.samples.batch import Samples
from streamnb.samples.paths import FROM_TOP
from streamnb.text import printable

# Where semicolons separate the cells, a spreadsheet starts one after each, whatever the quotes say.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@＝＋－＠])")
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")


class Spreadsheet:
    """Writes a row for each prediction, with a pair of columns for each of its likeliest classes."""

    def __init__(self, model: Model, unit: str) -> None:
        settings = model.settings.predictions
        self._ranks = min(settings.top, model.class_count)
        self._extras = [name.removeprefix(FROM_TOP) for name in settings.echo]
        self._extras += [members.EXPLANATION] * bool(settings.explain)
        self._unit = unit

    def header(self) -> bytes:
        """The first line, after a byte-order mark, without which Excel does not read UTF-8."""
        ranks = [f"{column}_{rank + 1}" for rank in range(self._ranks) for column in ("class", "probability")]
        answer = [members.ID, members.LABEL, members.CONFIDENCE, members.REASON]
        names = [self._unit, *answer, *ranks, *self._extras, members.FAMILIARITY]
        return codecs.BOM_UTF8 + _as_csv([names])

    def rows(self, samples: Samples, answers: Answers, lines: Ints) -> bytes:
        """A line for each sample that was not skipped. `lines` says where each one is in its file."""
        capture = samples.capture(samples.settings.samples.id)
        ids = capture.values() if capture else [None] * samples.size
        extras = extras_of(samples, answers) or [{}] * samples.size
        rows = zip(lines.tolist(), ids, predictions_of(samples, answers), extras, samples.skipped.tolist(), strict=True)
        return _as_csv(
            [line, id, *self._cells(prediction), *map(extra.get, self._extras), round(prediction.familiarity, DECIMALS)]
            for line, id, prediction, extra, is_skipped in rows
            if not is_skipped
        )

    def _cells(self, prediction: Prediction) -> list[Any]:
        ranked = [cell for name, share in prediction.probabilities.items() for cell in (name, round(share, DECIMALS))]
        blanks = [None] * (2 * self._ranks - len(ranked))
        return [prediction.label, round(prediction.confidence, DECIMALS), prediction.reason, *ranked, *blanks]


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
