"""What a view is. docs/architecture.md shows how to add one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np

from streamnb.arrays.jit import Flags, Floats, Int32s, Ints, Singles
from streamnb.model.numbering import NOWHERE, Kept, Renumbering, Shape, numbers_after
from streamnb.model.rows import Rows
from streamnb.model.saved import Saved, State
from streamnb.model.statistics import Statistics
from streamnb.model.views.estimates import Estimates, Query, Scores
from streamnb.samples.channels import CHANNEL_COUNT, channel_of, field_of

NUMBERS = CHANNEL_COUNT
"""As a view's channel: a field's number, and none of its tokens."""

VECTORS = NUMBERS + 1
"""The same, for its vector."""

LONG_TEXT = 3
"""A field that averages this many words is a text, with weights of its own. Shorter ones share theirs."""


class Makeup(NamedTuple):
    """How many fields of each kind a typical sample has."""

    texts: float = 1
    categories: float = 1
    numbers: float = 1


class Parameters:
    """What a view fits for itself, beside its weights. It never changes, and this base class holds nothing."""

    takes_from_tokens = False
    """Whether its memory comes out of the tokens' share, and not that of the views' parameters."""

    @property
    def nbytes(self) -> int:
        return 0

    def reindexed(self, kept: Kept) -> "Parameters":
        """For the model after classes or fields have gone. Others may have come since the fit."""
        return self

    def merged(self, other: Self, renumbering: Renumbering, shape: Shape, share: float) -> "Parameters":
        """For a merged model of this `shape`, in which the other has `share` of the samples."""
        return self

    def state(self) -> State:
        return {}

    def loaded(self, saved: Saved, shape: Shape) -> "Parameters":
        """The parameters that `state` saved."""
        return self


class TrainingSet(NamedTuple):
    """The pool's rows, for a view to fit its parameters on."""

    rows: Rows
    order: Ints  # [rows] a shuffle that depends on nothing but what they hold
    is_long_text: Flags  # [fields]
    is_common: Flags  # [fields]
    classes: int
    max_bytes: int  # for the parameters
    baseline: Callable[[Ints], Singles] | None = None
    """For a Corrector: [the classes given, rows] the scores to add to, each row's as if that had not been learned."""


Trainer = Callable[[Floats, Statistics], Parameters]
"""Takes each row's importance, which is 0 for one held out, and the statistics that the result will be used with."""


class ViewWeights(NamedTuple):
    """How a view counts. The arrays are [fields] if the view has a channel, and otherwise [1]."""

    values: Floats
    slots: Int32s  # where in the Scores each goes, or NOWHERE to leave it out
    parameters: Parameters


class Effects(NamedTuple):
    """Parts of the log odds of each row's answer over its rival. Those with the same row and cause add up."""

    rows: Ints
    causes: Ints  # a word's hash, or else the field
    amounts: Floats
    fields: Ints  # NOWHERE from a view that has no channel
    tokens: Ints  # the row's token that spells the value, or NOWHERE


class View(ABC):
    """One kind of evidence. A view keeps no state: it is given all that it reads."""

    name: str
    """Its key in snapshots. Without a channel, explanations also show it, as "(the name)"."""

    channel: int | None = None
    """What it reads of each field, each of which can have its own weight. With None it has one weight."""

    @property
    def unfitted(self) -> Parameters:
        """Its parameters before any fit."""
        return Parameters()

    def starting_weight(self, makeup: Makeup) -> float:
        """Its weight before a fit, which a fit is also pulled towards."""
        return 0.0

    def is_usable(self, estimates: Estimates) -> bool:
        return True

    @abstractmethod
    def score(self, query: Query, weights: ViewWeights, scores: Scores) -> None:
        """Adds its weighted log likelihoods, and marks the rows that gave it evidence."""

    def fit(self, pool: TrainingSet) -> Trainer | None:
        """Prepares what the folds of a fit share, if there is anything to train.

        The trainer is called for some folds, and then for all rows.
        """
        return None

    def explain(self, query: Query, weights: ViewWeights, rivals: Int32s) -> Iterator[Effects]:
        """What each field adds to the first of a row's `rivals` [rows, 2] over the second."""
        if self.channel is None:
            fields = np.array([NOWHERE])
        else:
            fields = _fields_with(query.rows, self.channel)
            weights = weights._replace(slots=numbers_after(fields, weights.slots.size))
        if fields.size == 0:
            return
        for span, part in query.estimates.queries(query.rows, fields.size):
            scores = Scores.of(part, fields.size)
            self.score(part, weights, scores)
            amounts = log_odds(scores, rivals[span])
            rows, slots = amounts.nonzero()
            no_tokens = np.full(rows.size, NOWHERE)
            yield Effects(span.start + rows, fields[slots], amounts[rows, slots], fields[slots], no_tokens)


class Corrector(View):
    """A view that is fitted after the others, on what their blend gets wrong, and is left out if it gains nothing.

    In the rows that it judges, it takes over a share of the other views' say.
    """

    @abstractmethod
    def judges(self, query: Query, parameters: Parameters) -> Flags:
        """[rows] whether it adds anything to each."""

    @abstractmethod
    def has_met(self, estimates: Estimates, parameters: Parameters) -> Flags:
        """[classes] It gives any other class its best score, and that class keeps its odds against the best met."""


def log_odds(scores: Scores, rivals: Int32s) -> Floats:
    """[rows, slots] the score of each row's first rival, less that of its second."""
    rows = np.arange(len(rivals))
    odds: Floats = scores.values[rows, :, rivals[:, 0]] - scores.values[rows, :, rivals[:, 1]]
    return odds


def _fields_with(rows: Rows, channel: int) -> Ints:
    """The fields that have something in this channel in any row."""
    if channel == NUMBERS:
        fields = rows.numbers.fields[rows.numbers.starts[0] : rows.numbers.starts[-1]]
    elif channel == VECTORS:
        fields = (
            rows.vectors.fields[rows.vectors.starts[0] : rows.vectors.starts[-1]] if rows.vectors else rows.labels[:0]
        )
    else:
        columns = rows.tokens.columns[rows.tokens.starts[0] : rows.tokens.starts[-1]]
        fields = field_of(columns[channel_of(columns) == channel])
    return np.flatnonzero(np.bincount(fields[fields != NOWHERE]))
