"""What a model has learned, for people to read."""

from typing import NamedTuple

import numpy as np

from streamnb.arrays.jit import Flags, Floats
from streamnb.model.learning.state import LearnedState
from streamnb.model.rows import NOWHERE
from streamnb.model.statistics.eviction import evidence_of_pairs
from streamnb.model.statistics.token_table import Entries
from streamnb.model.views.densities import densities_of, units_of
from streamnb.samples.channels import CHANNEL_COUNT, COARSE, VALUE, WORD, field_of

SHORT_VALUES = 3
"""A string field with fewer words than this to a sample reads best as a category, unless they
combine into many more values than there are words."""


class FieldSummary(NamedTuple):
    name: str
    kinds: list[str]
    samples: float
    distinct: int
    """Words or categories; 0 for a number."""
    worth: float
    """What the field alone tells of the class, from 0 (nothing) to 1 (all)."""


class TellingToken(NamedTuple):
    field: str
    token: str
    score: float


class Description(NamedTuple):
    classes: dict[str, float]
    fields: list[FieldSummary]
    telling: dict[str, list[TellingToken]]


def describe(knowledge: LearnedState, tokens: int) -> Description:
    statistics = knowledge.statistics
    classes = knowledge.class_weights()
    if not classes:
        return Description({}, [], {})
    evidence = statistics.scale * evidence_of_pairs(statistics.counts)
    shown = _shown_columns(knowledge)
    return Description(
        classes,
        sorted(_fields(knowledge, shown), key=lambda field: (-field.worth, field.name)),
        {name: found for name, found in _telling(knowledge, evidence, shown, tokens).items() if name in classes},
    )


def _is_spelled(entries: Entries) -> Flags:
    """False for a token that stands for a number."""
    return np.diff(entries.spelling_ends, prepend=0) > 0


def _shown_columns(knowledge: LearnedState) -> Floats:
    """[fields, CHANNEL_COUNT] how many tokens each column holds, or 0 where another column says the same better."""
    counts = knowledge.statistics.counts
    entries = counts.entries()
    amounts = counts.totals.tokens.sum(axis=1).reshape(-1, CHANNEL_COUNT)
    is_spelled = _is_spelled(entries)
    spelled = np.bincount(entries.columns[entries.tokens], entries.counts * is_spelled[entries.tokens], amounts.size)
    shown = spelled.reshape(amounts.shape).astype(float)
    distinct = counts.totals.distinct.reshape(amounts.shape)
    repeats = distinct[:, VALUE] <= np.maximum(distinct[:, WORD], 1) * 1.2
    is_category = (shown[:, WORD] < SHORT_VALUES * shown[:, VALUE]) & (repeats | (shown[:, WORD] == 0))
    shown[is_category, WORD] = shown[~is_category, VALUE] = 0
    return shown


def _fields(knowledge: LearnedState, shown: Floats) -> list[FieldSummary]:
    statistics = knowledge.statistics
    distinct = statistics.counts.totals.distinct.reshape(-1, CHANNEL_COUNT)
    weights = statistics.field_weights()
    worths = _worths(knowledge, shown)
    is_number = statistics.moments.dims != NOWHERE
    summaries = []
    for field in weights.nonzero()[0].tolist():
        found = {"text": shown[field, WORD], "category": shown[field, VALUE], "number": is_number[field]}
        kinds = [kind for kind, amount in found.items() if amount]
        count = int(distinct[field] @ (shown[field] > 0))
        summaries.append(
            FieldSummary(str(knowledge.fields.names[field]), kinds, float(weights[field]), count, float(worths[field]))
        )
    return summaries


def _worths(knowledge: LearnedState, shown: Floats) -> Floats:
    """Mutual information with the class, less what chance gives, as a share of the classes' entropy.

    A text's words are taken as independent, each leaving its share of what the others left unknown.
    """
    statistics = knowledge.statistics
    counts = statistics.counts
    entries = statistics.counts.entries()
    columns = entries.columns[entries.tokens]
    size = shown.size
    shares = statistics.classes[statistics.classes > 0] / statistics.classes.sum()
    entropy = max(float(-shares @ np.log(shares)), 1e-12)
    evidence = np.bincount(columns, _held_out_evidence(knowledge), size).reshape(shown.shape)
    samples = statistics.scale * counts.totals.samples.sum(axis=1)
    told = np.maximum(evidence, 0) / np.maximum(samples, 1e-12)[:, None] / entropy
    told[:, WORD] = -np.expm1(-told[:, WORD])
    told[:, :COARSE] *= shown[:, :COARSE] > 0
    worths: Floats = np.maximum(told.max(axis=1, initial=0), _number_worths(knowledge) / entropy).clip(0, 1)
    return worths


def _held_out_evidence(knowledge: LearnedState) -> Floats:
    """Each pair's log likelihood ratio with one of its counts left out, so that an id is worth nothing."""
    counts = knowledge.statistics.counts
    scale = knowledge.statistics.scale
    entries = counts.entries()
    totals = scale * counts.totals.tokens + 1
    shares = (totals / totals.sum(axis=1, keepdims=True))[entries.columns[entries.tokens], entries.labels]
    own = scale * entries.counts
    others = np.maximum(own - 1, 0)
    everything = np.maximum(np.bincount(entries.tokens, own)[entries.tokens] - 1, 0)
    evidence: Floats = own * np.log((others / shares + 2) / (everything + 2))
    return evidence


def _number_worths(knowledge: LearnedState) -> Floats:
    """For normal classes, the information is how much narrower they are than the whole."""
    statistics = knowledge.statistics
    worths = np.zeros(len(knowledge.fields.names))
    if not knowledge.is_blended:
        densities = densities_of(statistics.moments, units_of(statistics.moments), statistics.scale, blended=True)
        shares = statistics.classes / statistics.classes.sum()
        worths[densities.fields] = -0.5 * np.log(shares @ densities.deviations**2)
    return worths


def _telling(knowledge: LearnedState, evidence: Floats, shown: Floats, limit: int) -> dict[str, list[TellingToken]]:
    entries = knowledge.statistics.counts.entries()
    names = knowledge.fields.names
    is_spelled = _is_spelled(entries)
    pairs = ((evidence > 0) & (is_spelled & (shown.ravel()[entries.columns] > 0))[entries.tokens]).nonzero()[0]
    pairs = pairs[np.lexsort((-evidence[pairs], entries.labels[pairs]))]
    labels = entries.labels[pairs]
    telling: dict[str, list[TellingToken]] = {name: [] for name in knowledge.classes}
    for pair in pairs[np.arange(pairs.size) - np.searchsorted(labels, labels) < limit].tolist():
        token = entries.tokens[pair]
        field = str(names[field_of(entries.columns[token])])
        spelling = entries.spelling(token)
        telling[knowledge.classes[entries.labels[pair]]].append(TellingToken(field, spelling, float(evidence[pair])))
    return telling
