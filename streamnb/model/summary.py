"""What a model has learned, for people to read."""

from typing import NamedTuple

import numpy as np

from streamnb.arrays.jit import Flags, Floats
from streamnb.arrays.ragged import places_in_run
from streamnb.model.learning.state import LearnedState
from streamnb.model.numbering import NOWHERE
from streamnb.model.statistics import Statistics
from streamnb.model.statistics.eviction import evidence_of_pairs
from streamnb.model.statistics.token_table import Entries
from streamnb.model.statistics.units import units_of
from streamnb.model.statistics.vector_sums import VectorSums
from streamnb.model.views.densities import SHRUNK, densities_of
from streamnb.model.views.vectors.whitening import Whitening, center_of
from streamnb.samples.channels import VALUE, WORD, by_field, field_of

SHORT_VALUES = 3
"""A string field with fewer words than this to a sample reads best as a category, unless they
combine into many more values than there are words."""


class FieldSummary(NamedTuple):
    """How a field is read, and how much it tells."""

    name: str
    kinds: list[str]
    samples: float
    distinct: int
    """Words or categories; 0 for a number."""
    worth: float
    """What the field alone tells of the class, from 0 (nothing) to 1 (all)."""


class TellingToken(NamedTuple):
    """A word or category that speaks for a class."""

    field: str
    token: str
    score: float


class Description(NamedTuple):
    """The classes with their weights, the fields by worth, and each class's most telling tokens."""

    classes: dict[str, float]
    fields: list[FieldSummary]
    telling: dict[str, list[TellingToken]]


def describe(learned: LearnedState, tokens: int) -> Description:
    classes = learned.class_weights()
    if not classes:
        return Description({}, [], {})
    is_shown = _shown_columns(learned.statistics)
    fields = sorted(_fields(learned, is_shown), key=lambda field: (-field.worth, field.name))
    telling = {name: found for name, found in _telling(learned, is_shown, tokens).items() if name in classes}
    return Description(classes, fields, telling)


def _is_spelled(entries: Entries) -> Flags:
    """[tokens] False for one that stands for a number."""
    return np.diff(entries.spelling_ends, prepend=0) > 0


def _shown_columns(statistics: Statistics) -> Flags:
    """[fields, channels] whether a column has spelled tokens, and no other column says the same better."""
    entries = statistics.counts.entries()
    distinct = by_field(statistics.counts.totals.distinct)
    spelled_counts = entries.counts * _is_spelled(entries)[entries.tokens]
    amounts = by_field(np.bincount(entries.columns[entries.tokens], spelled_counts, distinct.size))
    values_repeat = distinct[:, VALUE] <= np.maximum(distinct[:, WORD], 1) * 1.2
    is_short = amounts[:, WORD] < SHORT_VALUES * amounts[:, VALUE]
    is_category = is_short & (values_repeat | (amounts[:, WORD] == 0))
    is_shown = amounts > 0
    is_shown[is_category, WORD] = False
    is_shown[~is_category, VALUE] = False
    return is_shown


def _fields(learned: LearnedState, is_shown: Flags) -> list[FieldSummary]:
    statistics = learned.statistics
    distinct = (by_field(statistics.counts.totals.distinct) * is_shown).sum(axis=1)
    weights = statistics.field_weights()
    worths = _worths(learned, is_shown)
    has_vectors = statistics.vectors.field_weights() > 0
    has_numbers = (statistics.moments.dims != NOWHERE) & ~has_vectors  # A vector's length is no number to its sender.
    is_kind = {"text": is_shown[:, WORD], "category": is_shown[:, VALUE], "number": has_numbers, "vector": has_vectors}
    return [
        FieldSummary(
            name=learned.fields.names[field],
            kinds=[kind for kind, flags in is_kind.items() if flags[field]],
            samples=float(weights[field]),
            distinct=int(distinct[field]),
            worth=float(worths[field]),
        )
        for field in weights.nonzero()[0].tolist()
    ]


def _worths(learned: LearnedState, is_shown: Flags) -> Floats:
    """Each field's mutual information with the class, less what chance gives, as a share of the classes' entropy.

    A text's words are taken as independent, each leaving its share of what the others left unknown.
    """
    statistics = learned.statistics
    entries = statistics.counts.entries()
    weights = statistics.classes.weights
    shares = weights[weights > 0] / weights.sum()
    entropy = max(float(-shares @ np.log(shares)), 1e-12)
    evidence = by_field(np.bincount(entries.columns[entries.tokens], _held_out_evidence(statistics), is_shown.size))
    samples = statistics.decay * statistics.counts.totals.samples.sum(axis=1)
    told = np.maximum(evidence, 0) / np.maximum(samples, 1e-12)[:, None] / entropy
    told[:, WORD] = -np.expm1(-told[:, WORD])
    told[:, [WORD, VALUE]] *= is_shown[:, [WORD, VALUE]]
    worths: Floats = told.max(axis=1, initial=0)
    if not learned.is_auto:  # Its numbers have no histograms.
        worths = np.maximum(worths, _number_information(statistics) / entropy)
    for space, sums in statistics.vectors.spaces.items():
        worths[space.field] = max(
            worths[space.field], -np.expm1(-_vector_information(sums, statistics.decay) / entropy)
        )
    return worths.clip(0, 1)


def _vector_information(sums: VectorSums, decay: float) -> float:
    """About what a vector tells if its classes are normal, less what chance gives, from the spread of their means."""
    counts = decay * sums.weights
    means = Whitening.of(sums, decay).applied_to((sums.means - center_of(sums)).astype(np.float32))
    spreads = np.linalg.svd(means * np.sqrt(counts / counts.sum())[:, None], compute_uv=False) ** 2
    return float(np.log1p(np.maximum(spreads - means.shape[1] / counts.sum(), 0)).sum() / 2)


def _held_out_evidence(statistics: Statistics) -> Floats:
    """Each pair's log likelihood ratio with one of its counts left out, so that an id is worth nothing."""
    entries = statistics.counts.entries()
    totals = statistics.decay * statistics.counts.totals.tokens + 1
    shares = (totals / totals.sum(axis=1, keepdims=True))[entries.columns[entries.tokens], entries.labels]
    counts = statistics.decay * entries.counts
    others_in_class = np.maximum(counts - 1, 0)
    all_others = np.maximum(np.bincount(entries.tokens, counts)[entries.tokens] - 1, 0)
    evidence: Floats = counts * np.log((others_in_class / shares + 2) / (all_others + 2))
    return evidence


def _number_information(statistics: Statistics) -> Floats:
    """What each number tells if its classes are normal: how much narrower they are than the whole."""
    densities = densities_of(statistics, units_of(statistics.moments), SHRUNK)
    shares = statistics.classes.weights / statistics.classes.weights.sum()
    information = np.zeros(statistics.shape.fields)
    information[densities.fields] = -0.5 * np.log(shares @ densities.deviations**2)
    return information


def _telling(learned: LearnedState, is_shown: Flags, limit: int) -> dict[str, list[TellingToken]]:
    statistics = learned.statistics
    entries = statistics.counts.entries()
    evidence = statistics.decay * evidence_of_pairs(statistics.counts)
    is_readable = _is_spelled(entries) & is_shown.ravel()[entries.columns]
    pairs = np.flatnonzero((evidence > 0) & is_readable[entries.tokens])
    pairs = pairs[np.lexsort((-evidence[pairs], entries.labels[pairs]))]
    telling: dict[str, list[TellingToken]] = {name: [] for name in learned.classes.names}
    for pair in pairs[places_in_run(entries.labels[pairs]) < limit].tolist():
        token = entries.tokens[pair]
        field = learned.fields.names[field_of(entries.columns[token])]
        name = learned.classes.names[entries.labels[pair]]
        telling[name].append(TellingToken(field, entries.spelling(token), float(evidence[pair])))
    return telling
