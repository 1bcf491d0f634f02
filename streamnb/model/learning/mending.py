"""Sets the fences by the pool, and takes a class's moments again from it if they no longer describe that class.

So neither a wild value that came before there were fences, nor fences that have since moved, nor a flood of fields
that once crowded out the covariances does lasting harm.
"""

import numpy as np

from streamnb.arrays.jit import Flags, Ints
from streamnb.model.learning.common_fields import FEW_ROWS, common_fields
from streamnb.model.learning.corrections import Corrections
from streamnb.model.learning.pool import Draw
from streamnb.model.numbering import NOWHERE
from streamnb.model.rows import Rows
from streamnb.model.statistics import Statistics
from streamnb.model.statistics.fences import Fences
from streamnb.model.statistics.moments import Moments
from streamnb.model.statistics.units import TINY, units_of

LEEWAY = 0.5
CHANCE = 30
"""A class's moments stay unless they are off by LEEWAY of its variance, plus CHANCE / its rows of the field's."""


def mend(statistics: Statistics, corrections: Corrections, draw: Draw) -> None:
    weights = statistics.classes.weights
    is_whole = np.bincount(draw.rows.labels, draw.rows.weights, weights.size) >= (1 - 1e-6) * weights
    is_sampled = is_whole | draw.is_thinned  # The others were learned by a model that was saved without its samples.
    fences = fences_for(draw.rows, statistics.shape.fields)
    if statistics.fences and not is_sampled.all():
        fences = fences.joined(statistics.fences, np.arange(fences.low.size, dtype=np.int32))
    rows = fences.applied_to(corrections.settled_part(draw))
    mended = Moments.empty(statistics.settings)
    mended.resize(statistics.shape)
    mended.place(fences.is_admitted)
    mended.add(rows)
    if not is_whole.all():
        sizes = np.bincount(rows.labels[rows.is_labeled], minlength=weights.size)
        stays = ~is_sampled | (~is_whole & _agree(corrections.settled, mended, sizes))
        mended.adopt(corrections.settled, stays.nonzero()[0])
    statistics.fences = fences
    corrections.rebuild(mended)


def fences_for(rows: Rows, fields: int) -> Fences:
    """Fences that suit these rows. They admit no uncommon field, which could cost the others their covariances."""
    if not rows.has_numbers:
        return Fences.closed(fields)
    return Fences.around(rows.numbers, common_fields(rows, fields, spare=0))


def _agree(learned: Moments, sampled: Moments, sizes: Ints) -> Flags:
    """[classes] whether what was learned is like the sample, of `sizes` [classes] rows, in every field of that."""
    counts, means, squares = (learned.by_field(sums)[:, sampled.dims != NOWHERE] for sums in learned.alone)
    own = sampled.alone
    variances = own.squares / np.maximum(own.counts, TINY)
    gaps = np.abs(squares / np.maximum(counts, TINY) - variances) + (means - own.means) ** 2
    rows = sizes[:, None] * own.counts / np.maximum(own.counts.max(axis=1, keepdims=True, initial=0), TINY)
    allowed = LEEWAY * variances + CHANCE / np.maximum(rows, 1) * units_of(sampled).spreads ** 2
    is_alike = np.where(counts > 0, (gaps <= allowed) | (own.counts == 0), rows < FEW_ROWS)
    agree: Flags = is_alike.all(axis=1)
    return agree
