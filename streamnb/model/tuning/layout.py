"""Which of the blend's weights are fitted as one."""

from typing import NamedTuple, Self

import numpy as np

from streamnb.arrays.jit import Flags, Floats, Int32s, Ints
from streamnb.model.numbering import NOWHERE
from streamnb.model.scoring.weights import Blend, Fit, starting_weights
from streamnb.model.statistics import Statistics
from streamnb.model.statistics.units import TINY
from streamnb.model.views.view import LONG_TEXT, NUMBERS, VECTORS, Corrector, Makeup, View
from streamnb.samples.channels import CHANNEL_COUNT, COARSE, WORD, by_field

MAX_OWN_WEIGHTS = 128
"""With more categories, histograms and numbers than this, each view has one weight for all its fields."""

MAX_OWN_TEXTS = 12

_CATEGORIES = [channel for channel in range(CHANNEL_COUNT) if channel != WORD]


class WeightLayout(NamedTuple):
    """Maps the blend's weights to the *slots* of the flat vector that is fitted."""

    views: tuple[View, ...]
    slots: Int32s  # [views, fields + 1] each weight's, or NOWHERE. The last column is the general weight's.
    starting: Floats  # [views]
    start: Floats  # [slots] the starting weight of each
    is_long_text: Flags  # [fields]

    @classmethod
    def of(cls, statistics: Statistics, views: tuple[View, ...], is_common: Flags | bool = True) -> Self:
        """Only the fields that are common can have weights of their own."""
        amounts = _amounts(statistics)
        samples = statistics.counts.totals.samples.sum(axis=1)
        presence = np.minimum(amounts, samples[:, None]) / max(statistics.classes.weights.sum(), TINY)
        is_long_text = (amounts[:, WORD] >= LONG_TEXT * samples) & (samples > 0)
        has_own = _has_own_weights(presence * np.reshape(is_common, (-1, 1)), is_long_text & is_common)
        starting = starting_weights(views, _makeup(presence, has_own[:, WORD]))
        slots, slot_views = _number_slots(views, presence > 0, has_own)
        return cls(views, slots, starting, starting[slot_views], is_long_text)

    def slots_of(self, index: int) -> Int32s:
        """The slots of one view, as its ViewWeights hold them."""
        return self.slots[index, -1:] if self.views[index].channel is None else self.slots[index, :-1]

    def blend(self, fitted: Floats, bias: Floats, noise: float = 0.0) -> Blend:
        """Spreads `fitted` [slots] over the views and fields. A weight with no slot stays as it starts."""
        weights = np.where(self.slots == NOWHERE, self.starting[:, None], fitted[self.slots])
        return Blend(weights[:, -1].copy(), weights[:, :-1].copy(), bias, noise)

    def unfitted(self, classes: int) -> Fit:
        return Fit.unfitted(self.views, self.blend(self.start, np.zeros(classes)))


def _amounts(statistics: Statistics) -> Floats:
    """[fields, channels and NUMBERS and VECTORS] the stored weight of each field's tokens, numbers and vectors."""
    tokens = by_field(statistics.counts.totals.tokens.sum(axis=1))
    # The moments may hold only a sample of the numbers, and each has a coarse bin.
    numbers = tokens[:, COARSE] * (statistics.moments.dims != NOWHERE)
    return np.column_stack([tokens, numbers, statistics.vectors.field_weights()])


def _has_own_weights(presence: Floats, is_long_text: Flags) -> Flags:
    """For each field and channel, whether its weights are fitted apart from the other fields'."""
    have_room = np.count_nonzero(presence[:, [*_CATEGORIES, NUMBERS]]) <= MAX_OWN_WEIGHTS
    has_own: Flags = (presence > 0) & have_room
    ranks = np.argsort(np.argsort(-presence[:, WORD] * is_long_text))
    has_own[:, WORD] = is_long_text & (ranks < MAX_OWN_TEXTS)
    has_own[:, VECTORS] = presence[:, VECTORS] > 0
    return has_own


def _makeup(presence: Floats, is_own_text: Flags) -> Makeup:
    """The texts that share their weights count as one at most."""
    texts = presence[is_own_text, WORD].sum() + min(presence[~is_own_text, WORD].sum(), 1)
    return Makeup(texts, presence[:, _CATEGORIES].sum(), presence[:, NUMBERS].sum())


def _number_slots(views: tuple[View, ...], is_present: Flags, has_own: Flags) -> tuple[Int32s, Ints]:
    """Each weight's slot, and each slot's view."""
    fields = len(has_own)
    owners = np.full((len(views), fields + 1), NOWHERE)
    for index, view in enumerate(views):
        if isinstance(view, Corrector):
            continue
        if view.channel is None:
            owners[index, -1] = fields + 1
        else:
            own_or_shared = np.where(has_own[:, view.channel], np.arange(1, fields + 1), 0)
            owners[index, :-1] = np.where(is_present[:, view.channel], own_or_shared, NOWHERE)
    is_used = owners != NOWHERE
    keys = owners * len(views) + np.arange(len(views))[:, None]
    distinct, numbers = np.unique(keys[is_used], return_inverse=True)
    slots = np.full(owners.shape, NOWHERE, np.int32)
    slots[is_used] = numbers
    return slots, distinct % len(views)
