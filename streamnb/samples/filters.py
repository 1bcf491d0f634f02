"""Applies `labeled_when`, `unlabeled_when` and `retract_when` to a batch."""

import numpy as np

from streamnb.arrays.jit import Flags
from streamnb.samples.batch import Samples
from streamnb.samples.reserved import as_text, scalar_text
from streamnb.settings.learning import Filter


def apply_filters(samples: Samples, *, labeled: bool) -> Flags | None:
    """Skips the rows that are not for this topic's job. Returns those that retract their key, if any can."""
    settings = samples.settings.samples
    wanted = settings.labeled_when if labeled else settings.unlabeled_when
    retracted = _matches(samples, settings.retract_when) if settings.retract_when else None
    if wanted:
        readable = np.diff(samples.leaves.row_starts) > 0
        samples.skipped |= readable & ~_matches(samples, wanted)
    if retracted is not None:
        samples.skipped[retracted] = not labeled
    return retracted


def _matches(samples: Samples, conditions: Filter) -> Flags:
    """Which rows have, at every name in the filter, one of the values that it allows."""
    matches = np.ones(samples.size, np.bool_)
    for name, wanted in conditions.items():
        choices = wanted if isinstance(wanted, list) else [wanted]
        allowed = {as_text(value) for value in choices}
        codes, texts = samples.interpret(name, scalar_text) or samples.all_missing()
        matches &= np.array([text in allowed for text in texts], np.bool_)[codes]
    return matches
