"""Applies `labeled_when`, `unlabeled_when` and `retract_when` to a batch, and takes tombstones as retractions."""

import numpy as np

from streamnb.arrays.jit import Flags
from streamnb.samples.batch import Samples
from streamnb.samples.labels import as_text, scalar_text
from streamnb.samples.paths import RECORD_KEY, key_names
from streamnb.settings.learning import Filter


def apply_filters(samples: Samples, *, labeled: bool) -> Flags | None:
    """Skips the rows that are not for this topic's job. Returns those that retract their key, if any can."""
    settings = samples.settings.samples
    wanted = settings.labeled_when if labeled else settings.unlabeled_when
    retracted = _retractions(samples)
    if wanted:
        samples.skipped |= ~_matches(samples, wanted, in_doubt=list(samples.problems))
    if retracted is not None:
        samples.skipped[retracted] = not labeled
    if samples.problems:
        samples.problems = {row: problem for row, problem in samples.problems.items() if not samples.skipped[row]}
    return retracted


def _retractions(samples: Samples) -> Flags | None:
    settings = samples.settings.samples
    retracted = _matches(samples, settings.retract_when, in_doubt=[]) if settings.retract_when else None
    tombstones = samples.packed.tombstones
    if tombstones and RECORD_KEY in key_names(settings):
        retracted = np.zeros(samples.size, np.bool_) if retracted is None else retracted
        retracted[tombstones] = True
    return retracted


def _matches(samples: Samples, conditions: Filter, in_doubt: list[int]) -> Flags:
    """Which rows have, at every name in the filter, one of the values that it allows.

    The rows `in_doubt` could not be read whole, so a value that they lack may have been the right one.
    """
    matches = np.ones(samples.size, np.bool_)
    for name, wanted in conditions.items():
        choices = wanted if isinstance(wanted, list) else [wanted]
        allowed = {as_text(value) for value in choices}
        codes, texts = samples.interpret(name, scalar_text) or samples.all_missing()
        is_allowed = np.array([text in allowed for text in texts], np.bool_)[codes]
        is_allowed[[row for row in in_doubt if texts[codes[row]] is None]] = True
        matches &= is_allowed
    return matches
