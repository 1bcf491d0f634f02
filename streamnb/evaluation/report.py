"""An evaluation as one HTML page that needs no other file, no network and no script."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from streamnb.evaluation import charts
from streamnb.evaluation.details import CurvePoint, Details
from streamnb.evaluation.scores import Scorecard, ratio
from streamnb.files import SampleFile
from streamnb.model import Model
from streamnb.samples.packed import pack_rows
from streamnb.samples.reader import SampleReader
from streamnb.text import printable

MAX_CLASSES = 100
"""The matrix and the cards show the commonest so many."""

CONFUSIONS = 15
SHOWN_VALUES = 100
MIN_CONFIDENCES = (0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
MIN_FAMILIARITIES = (0, 0.01, 0.02, 0.05, 0.1, 0.2)
THRESHOLDS = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9)


class Card(NamedTuple):
    """What the page shows of one class."""

    name: str
    scores: dict[str, float]
    chart: str
    thresholds: list[CurvePoint]
    telling: Sequence[Any]


def page(file: SampleFile, model: Model, scores: Scorecard, details: Details, notes: Sequence[str]) -> str:
    """Renders the report. `notes` are shown at its top."""
    summary = scores.summary()
    description = model.describe()
    classes = dict(islice(summary["classes"].items(), MAX_CLASSES))
    confidence = details.confidence_curve()
    reader = SampleReader(file.settings)
    return _template().render(
        file=file,
        title=Path(file.name).name,
        notes=notes,
        summary=summary,
        learned=model.learned,
        learning=charts.learning(*details.learning(), summary["baseline"]),
        calibration=charts.calibration(*scores.calibration),
        coverage=charts.coverage(confidence),
        min_confidences=confidence.points(MIN_CONFIDENCES),
        min_familiarities=details.familiarity_curve().points(MIN_FAMILIARITIES),
        classes=classes,
        matrix=_matrix(scores, classes),
        confusions=_confusions(scores),
        cards=[_card(name, each, details, description.telling.get(name, [])) for name, each in classes.items()],
        fields=sorted(description.fields, key=lambda field: -field.worth),
        mistakes=[(mistake, _fields_of(mistake.row, reader)) for mistake in details.mistakes],
    )


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("streamnb.evaluation", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": "{:.1%}".format, "count": "{:,.0f}".format}
    return environment.get_template("report.html")


def _card(name: str, scores: dict[str, float], details: Details, telling: Sequence[Any]) -> Card:
    curve = details.class_curve(name, scores["support"])
    return Card(name, scores, charts.precision_recall(curve), curve.points(THRESHOLDS), telling)


def _matrix(scores: Scorecard, classes: dict[str, dict[str, float]]) -> dict[str, list[tuple[str, float, float]]]:
    """Lists, for each true class, every answer with its weight and its share of the class."""

    def cell(truth: str, answer: str) -> tuple[str, float, float]:
        weight = scores.confusion.get((truth, answer), 0)
        return answer, weight, ratio(weight, classes[truth]["support"])

    return {truth: [cell(truth, answer) for answer in classes] for truth in classes}


def _confusions(scores: Scorecard) -> list[tuple[str, str | None, float]]:
    """Lists the commonest kinds of mistake, each as its truth, answer and weight."""
    wrong = {(truth, answer): weight for (truth, answer), weight in scores.confusion.items() if truth != answer}
    commonest = sorted(wrong, key=wrong.__getitem__, reverse=True)[:CONFUSIONS]
    return [(truth, answer, wrong[truth, answer]) for truth, answer in commonest]


def _fields_of(row: Any, reader: SampleReader) -> list[tuple[str, Any]]:
    """Lists only the id and what the model saw: an ignored field may be one that should not be passed around."""
    samples = next(reader.read(pack_rows([row]), labeled=False))
    name = samples.settings.samples.id
    id = samples.capture(name)
    return [*([(name, id.values()[0])] if id else []), *samples.field_values(SHOWN_VALUES)]
