"""Which likelihoods share a fitted weight."""

from typing import NamedTuple, Self

import numpy as np

from streamnb.arrays.jit import Flags, Floats, Int32s, Ints
from streamnb.model.rows import NOWHERE
from streamnb.model.scoring.weights import NUMBER, START_JOINT, Blend, Fit, starting_weights
from streamnb.model.statistics.statistics import Statistics
from streamnb.model.views.profiles import WORD_VIEWS
from streamnb.samples.channels import CHANNEL_COUNT, VALUE, WORD

MAX_VIEWS = 128
MAX_OWN_TEXTS = 12
LONG_TEXT = 3
"""A field that averages this many words has views of its own. Shorter ones share theirs."""


class WeightLayout(NamedTuple):
    views: Int32s  # in the shape of Blend.fields: the view that each weight belongs to, or NOWHERE
    start: Floats  # [views] the last is that of the numbers together
    newcomer: Floats
    texts: Flags  # [fields] whether it is long text

    @classmethod
    def of(cls, statistics: Statistics) -> Self:
        amounts = _amounts(statistics)
        samples = statistics.counts.totals.samples.sum(axis=1)
        presence = np.minimum(amounts, samples[:, None]) / max(statistics.classes.sum(), np.finfo(float).tiny)
        is_long = (amounts[:, WORD] >= LONG_TEXT * samples) & (samples > 0)
        has_own = (presence > 0) & (np.count_nonzero(presence[:, VALUE:]) <= MAX_VIEWS)
        has_own[:, WORD] = is_long & (np.argsort(np.argsort(-presence[:, WORD] * is_long)) < MAX_OWN_TEXTS)
        texts = presence[has_own[:, WORD], WORD].sum() + min(presence[~has_own[:, WORD], WORD].sum(), 1)
        newcomer = starting_weights(texts, presence[:, VALUE:NUMBER].sum(), presence[:, NUMBER].sum())
        views, places = _number_views(presence > 0, has_own)
        return cls(views, np.append(newcomer.ravel()[places], START_JOINT), newcomer, is_long)

    def unfitted(self, classes: int) -> Fit:
        return Fit.of(self.blend(self.start, np.zeros(classes)))

    def blend(self, weights: Floats, bias: Floats, noise: float = 0.0) -> Blend:
        fields = np.where(self.views == NOWHERE, self.newcomer, weights[self.views])
        return Blend(fields, self.newcomer.copy(), float(weights[-1]), bias, noise)


def _amounts(statistics: Statistics) -> Floats:
    """[fields, CHANNEL_COUNT + 1] the weight of each channel's tokens, and of the numbers."""
    moments = statistics.moments
    numbers = np.append(moments.alone.counts.sum(axis=0), 0)[moments.dims]
    return np.column_stack([statistics.counts.totals.tokens.sum(axis=1).reshape(-1, CHANNEL_COUNT), numbers])


def _number_views(is_present: Flags, has_own: Flags) -> tuple[Int32s, Ints]:
    """Each weight's view, and each view's place among one field's weights."""
    places = np.arange((CHANNEL_COUNT + 1) * WORD_VIEWS).reshape(-1, WORD_VIEWS)
    used = is_present[:, :, None] & ((places // WORD_VIEWS == WORD) | (places % WORD_VIEWS == 0))
    owners = np.where(has_own, np.arange(1, len(has_own) + 1)[:, None], 0)  # 0 is all the fields that share.
    distinct, numbers = np.unique((owners[:, :, None] * places.size + places)[used], return_inverse=True)
    views = np.full(used.shape, NOWHERE, np.int32)
    views[used] = numbers
    return views, distinct % places.size
