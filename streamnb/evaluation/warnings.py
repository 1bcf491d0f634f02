"""Warnings about a labeled file: columns that give the label away, and classes that may be none."""

import shlex
import unicodedata
from collections import defaultdict

from streamnb.evaluation.leaks import leaking_columns
from streamnb.evaluation.survey import Survey
from streamnb.files.cells import MISSING
from streamnb.files.names import listed
from streamnb.model import Model


def file_warnings(survey: Survey, model: Model) -> list[str]:
    """Returns a message for each suspicion. `model` has learned the surveyed rows."""
    of_settings = [f"{sentence}." for sentence in (*survey.reader.unmet_names(model.classes), *survey.advice)]
    of_labels = [*_lookalike_classes(survey), *_stray_classes(survey), *_unique_labels(survey)]
    return [*of_settings, *_leaks(survey, model), *of_labels]


def _leaks(survey: Survey, model: Model) -> list[str]:
    return [
        f"The column {name!r} alone gives the label away. If it is a row number, a copy of the label or "
        "known only afterwards, the model will fail on new rows: "
        f"leave it out with --ignore {shlex.quote(name)}"
        for name in leaking_columns(survey.sample, survey.settings.samples)
        if name in model.field_names
    ]


def _lookalike_classes(survey: Survey) -> list[str]:
    spellings = defaultdict(list)
    for name in survey.classes:
        normalized = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        spellings[normalized].append(name)
    return [
        f"The labels {listed(names)} are separate classes: if they mean the same, spell them alike."
        for names in spellings.values()
        if len(names) > 1
    ]


def _stray_classes(survey: Survey) -> list[str]:
    """Points out labels that spell a missing value, or that occur once among large classes."""
    are_large = survey.rows >= 20 * len(survey.classes)
    strays = [name for name, each in survey.classes.items() if (each.rows == 1 and are_large) or name in MISSING]
    if not strays:
        return []
    return [
        f"{listed(strays, 10)} may be no class, but a typo, a missing label, a header or a total: "
        "if so, remove those rows."
    ]


def _unique_labels(survey: Survey) -> list[str]:
    unique = sum(each.rows == 1 for each in survey.classes.values())
    if unique < max(20, len(survey.classes) / 2):
        return []
    label = survey.settings.samples.label
    return [f"Most labels occur only once. If {label!r} is an id, text or amount, choose another --label."]
