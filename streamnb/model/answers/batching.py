"""Bounds the memory that answers take, since a request of a few bytes can ask for a long one."""

from collections.abc import Callable, Iterator

import numpy as np

from streamnb.arrays.jit import Ints
from streamnb.model.answers.json import plain_bytes
from streamnb.samples.batch import Samples

MAX_BATCH_BYTES = 8 * 2**20
"""About the most that one batch's answers may take."""

_CAUSE_BYTES = 400
"""What one item of an explanation takes as objects, beside its field's name."""


def affordable_batches(samples: Samples, classes: list[str], max_rows: Callable[[], float]) -> Iterator[Samples]:
    """The requests in order, in batches of up to `max_rows()` whose answers fit in MAX_BATCH_BYTES."""
    settings = samples.settings.predictions
    plain = plain_bytes(classes, min(settings.top, len(classes)))
    is_plain = samples.explain is None and not settings.explain
    if samples.size == 0 or (is_plain and samples.size <= min(MAX_BATCH_BYTES // plain, max_rows())):
        yield samples
        return
    causes = np.minimum(settings.explain if samples.explain is None else samples.explain, _most_causes(samples))
    longest_name = max(map(len, samples.plan.fields), default=0)
    ends = np.cumsum(plain + causes * (_CAUSE_BYTES + longest_name))
    first = 0
    while first < samples.size:
        affordable = int(ends.searchsorted(ends[first] + MAX_BATCH_BYTES))
        stop = int(min(affordable, first + max_rows()))
        yield samples if stop - first == samples.size else samples.take(np.arange(first, stop))
        first = stop


def _most_causes(samples: Samples) -> Ints:
    """For each row: its tokens, its numbers, and the numbers together."""
    counts: Ints = np.diff(samples.evidence.tokens.starts) + np.diff(samples.evidence.numbers.starts) + 1
    return counts
