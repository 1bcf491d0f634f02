"""Which likelihoods share a fitted weight."""

from typing import NamedTuple, Self

import numpy as np

from streamnb.jit import Floats, Int32s
from streamnb.model.blend import NUMBER, START_JOINT, Blend, starting_weights
from streamnb.model.rows import NOWHERE
from streamnb.model.statistics import Statistics
from streamnb.model.token_scores import WORD_VIEWS
from streamnb.samples.cells import CHANNELS, VALUE, WORD

MAX_VIEWS, MAX_OWN_TEXTS = 128, 12
LONG_TEXT = 3
"""A field that averages this many words has views of its own. Shorter ones share theirs."""


class Layout(NamedTuple):
    views: Int32s  # in the shape of Blend.fields: the view that each weight belongs to, or NOWHERE
    start: Floats  # [views] the last is that of the numbers together
    newcomer: Floats

    @classmethod
    def of(cls, statistics: Statistics) -> Self:
        totals, moments = statistics.counts.totals, statistics.moments
        amounts = np.zeros((len(totals.samples), CHANNELS + 1))
        amounts[:, :CHANNELS] = totals.tokens.sum(axis=1).reshape(-1, CHANNELS)
        numeric = moments.dims != NOWHERE
        amounts[numeric, NUMBER] = moments.alone.counts.sum(axis=0)[moments.dims[numeric]]
        samples = totals.samples.sum(axis=1)
        presence = np.minimum(amounts, samples[:, None]) / statistics.classes.sum()

        own = presence > 0
        if np.count_nonzero(own[:, VALUE:]) > MAX_VIEWS:
            own[:] = False
        is_long = (amounts[:, WORD] >= LONG_TEXT * samples) & (samples > 0)
        own[:, WORD] = is_long & (np.argsort(np.argsort(-presence[:, WORD] * is_long)) < MAX_OWN_TEXTS)
        texts = presence[own[:, WORD], WORD].sum() + min(presence[~own[:, WORD], WORD].sum(), 1)
        newcomer = starting_weights(texts, presence[:, VALUE:NUMBER].sum(), presence[:, NUMBER].sum())

        # Number the weights by owner, where owner 0 is all the fields that share.
        owners = np.where(own, np.arange(1, len(own) + 1)[:, None], 0)
        places = np.arange(newcomer.size).reshape(newcomer.shape)
        used = (presence > 0)[:, :, None] & ((places // WORD_VIEWS == WORD) | (places % WORD_VIEWS == 0))
        distinct, numbers = np.unique(
            (owners[:, :, None] * newcomer.size + places)[used], return_inverse=True
        )
        views = np.full(used.shape, NOWHERE, np.int32)
        views[used] = numbers
        return cls(views, np.append(newcomer.ravel()[distinct % newcomer.size], START_JOINT), newcomer)

    def blend(self, weights: Floats, bias: Floats) -> Blend:
        fields = np.where(self.views == NOWHERE, self.newcomer, weights[self.views])
        return Blend(fields, self.newcomer, float(weights[-1]), bias)
