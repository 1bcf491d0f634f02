"""Views that score each token by itself. However many there are, a request's tokens are walked once."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from streamnb.arrays.jit import Flags, Floats, Hashes, Int32s, Ints, Singles, kernel
from streamnb.arrays.logarithm import fast_log
from streamnb.arrays.ragged import for_each_cell, rows_of_cells
from streamnb.model.numbering import NOWHERE
from streamnb.model.views.estimates import Estimates, KnownTokens, Query, Scores
from streamnb.model.views.known_tokens import commonness_of, find_known, gather_counts, sum_profiles
from streamnb.model.views.spelled import SpelledWords, spell_cells
from streamnb.model.views.unknown_words import UnknownWords, find_unknown
from streamnb.model.views.view import Effects, View, ViewWeights, log_odds
from streamnb.samples.channels import WORD, by_field, channel_of, column_count, field_of
from streamnb.samples.evidence import Tokens

_MAX_GATHERED = 2**16
"""How many counts to gather at once, so that they stay in the processor's cache."""

_NEWCOMER = 5
"""A class of fewer samples, and of under a hundredth of all, has had no say in the weights."""

_MAX_SPELLED = 2**12
"""How many unknown words to read at once, so that their parts take bounded memory."""


class CountedTokens(NamedTuple):
    """Some tokens of one channel, with their counts."""

    hashes: Hashes  # [tokens]
    fields: Int32s  # [tokens]
    counts: Floats  # [tokens, classes]
    totals: Floats  # [tokens] over the classes
    shares: Floats  # [fields, classes] each class's smoothed share of a field's tokens


class TokenView(View):
    """A view that says what one token adds to each class. Terms that are the same for every class can be left out."""

    channel: int
    damps_words = True
    """Whether a text's words together count as the root of their number."""

    @abstractmethod
    def add_profiles(self, tokens: CountedTokens, estimates: Estimates, weights: ViewWeights, profiles: Floats) -> None:
        """Adds its weighted scores to `profiles` [tokens, classes]."""

    def reads_spellings(self, weights: ViewWeights) -> bool:
        """Whether `add_unknown` has anything to say."""
        return False

    def add_unknown(self, words: UnknownWords, spelled: SpelledWords, weights: ViewWeights, scores: Scores) -> None:
        """Adds its weighted scores of words that have no count, and marks the rows that they gave evidence."""

    def score(self, query: Query, weights: ViewWeights, scores: Scores) -> None:
        FusedTokenViews(query.estimates, {self: weights}).score(query, scores)


class FusedTokenViews:
    """Scores by several token views at once. Those of one channel must agree on their slots."""

    def __init__(self, estimates: Estimates, views: Mapping[TokenView, ViewWeights]) -> None:
        self._statistics = estimates.statistics
        self._identity = object()
        self._damps_words = any(view.damps_words for view in views)
        self._by_channel: dict[int, dict[TokenView, ViewWeights]] = {}
        for view, weights in views.items():
            self._by_channel.setdefault(view.channel, {})[view] = weights
        self._spelling_readers = {view: weights for view, weights in views.items() if view.reads_spellings(weights)}
        self._slots = np.full(column_count(self._statistics.shape.fields), NOWHERE, np.int32)
        for channel, own in self._by_channel.items():
            by_field(self._slots)[:, channel] = next(iter(own.values())).slots

    def score(self, query: Query, scores: Scores) -> None:
        known = find_known(self._statistics.counts, query.rows.tokens, self._slots, self._damps_words, scores)
        self._add_known(query, known, scores)
        scores.known = known
        for unknown in self._unknown_words(query, known, scores, _MAX_SPELLED):
            self._add_unknown(query, unknown, scores)

    def explain(self, query: Query, rivals: Int32s) -> Iterator[Effects]:
        """What each token adds. A word is a cause of its own, unless it is its field's only word."""
        tokens = query.rows.tokens
        amounts = self._token_odds(query, rivals)
        cells = amounts.nonzero()[0]
        fields = field_of(tokens.columns[cells]).astype(np.int64)
        causes = np.where(_is_in_text(tokens)[cells], tokens.hashes[cells].view(np.int64), fields)
        yield Effects(rows_of_cells(tokens.starts)[cells], causes, amounts[cells], fields, cells)

    def _token_odds(self, query: Query, rivals: Int32s) -> Floats:
        """Scores each token as a row of its own."""
        tokens = query.rows.tokens
        found = Scores(query.rows.size, slots=0, classes=0)
        known = find_known(self._statistics.counts, tokens, self._slots, self._damps_words, found)
        known_rivals = for_each_cell(rivals, known.starts)
        odds = np.zeros(tokens.starts[-1])
        step = query.estimates.rows_at_once()
        for first in range(0, len(known_rivals), step):
            stop = min(first + step, len(known_rivals))
            scores = Scores(stop - first, 1, query.estimates.classes)
            self._add_known(query, known._replace(starts=np.arange(first, stop + 1)), scores)
            odds[known.cells[first:stop]] = log_odds(scores, known_rivals[first:stop])[:, 0]
        for unknown in self._unknown_words(query, known, found, min(step, _MAX_SPELLED)):
            scores = Scores(unknown.rows.size, 1, query.estimates.classes)
            self._add_unknown(query, unknown._replace(rows=np.arange(unknown.rows.size, dtype=np.int32)), scores)
            odds[unknown.cells] = log_odds(scores, rivals[unknown.rows])[:, 0]
        return odds

    def _unknown_words(self, query: Query, known: KnownTokens, found: Scores, step: int) -> Iterator[UnknownWords]:
        """The words that are not `known`, `step` at a time, if any view reads them. `found` has their number."""
        count = found.words - found.known_words
        if count and self._spelling_readers:
            unknown = find_unknown(query.rows.tokens, known, self._slots, count)
            for first in range(0, count, step):
                yield unknown.between(first, first + step)

    def _add_unknown(self, query: Query, unknown: UnknownWords, scores: Scores) -> None:
        spelled = spell_cells(self._statistics.counts.vocabulary, query.rows, unknown.cells)
        for view, weights in self._spelling_readers.items():
            view.add_unknown(unknown, spelled, weights, scores)

    def _add_known(self, query: Query, known: KnownTokens, scores: Scores) -> None:
        """Sums the tokens' profiles, in more than one go if the cache cannot hold them all."""
        cache = query.estimates.cache
        place = cache.admit(self._identity, query.estimates.version, self._statistics.counts)
        columns = query.rows.tokens.columns
        rows = np.empty(known.tokens.size, np.int32)
        start = int(known.starts[0])
        end = int(known.starts[-1])
        while start < end:
            done, missing = cache.assign(place, known.tokens[start:end], rows[start:])
            if missing.size:
                new = slice(cache.used - missing.size, cache.used)
                self._derive(query.estimates, missing, cache.rows[new], cache.commonness[new])
            sum_profiles(
                known, start, start + done, cache.rows, cache.commonness, rows, columns, self._slots, scores.padded
            )
            start += done
            if start < end:
                cache.clear()

    def _derive(self, estimates: Estimates, tokens: Int32s, profiles: Floats, commonness: Singles) -> None:
        """Writes the tokens' `profiles` [tokens, padded classes] and `commonness` [tokens]."""
        vocabulary = self._statistics.counts.vocabulary
        step = max(_MAX_GATHERED // estimates.classes, 1)
        for first in range(0, tokens.size, step):
            own = tokens[first : first + step]
            channels = channel_of(vocabulary.columns[own])
            order = channels.argsort(kind="stable")
            sums = np.zeros((own.size, estimates.classes))
            for channel, span, counted in _counted_by_channel(estimates, own[order], np.bincount(channels).tolist()):
                for view, weights in self._by_channel[channel].items():
                    view.add_profiles(counted, estimates, weights, sums[span])
                _hold_back(estimates.derive(_newcomers), counted, sums[span])
                commonness[first + order[span]] = commonness_of(vocabulary, own[order[span]], counted.totals)
            profiles[first + order, : estimates.classes] = sums


def _newcomers(estimates: Estimates) -> Ints:
    statistics = estimates.statistics
    if statistics.settings.scoring != "auto":
        return np.empty(0, np.int64)
    weights = statistics.class_weights()
    return np.flatnonzero((weights < _NEWCOMER) & (weights < 0.01 * weights.sum()))


def _hold_back(newcomers: Ints, tokens: CountedTokens, profiles: Floats) -> None:
    """A token that a newcomer lacks does not speak for it, as it would under a weight that is negative."""
    if newcomers.size:
        usual = np.einsum("tc,tc->t", profiles, tokens.shares[tokens.fields])[:, None]
        own = profiles[:, newcomers]
        profiles[:, newcomers] = np.where(tokens.counts[:, newcomers] > 0, own, np.minimum(own, usual))


def _counted_by_channel(
    estimates: Estimates, tokens: Int32s, sizes: list[int]
) -> Iterator[tuple[int, slice, CountedTokens]]:
    """Gathers the counts of tokens that are in order of channel. `sizes` says how many each channel has."""
    table = estimates.statistics.counts
    counts = np.zeros((tokens.size, estimates.classes))
    totals = np.zeros(tokens.size)
    gather_counts(table.vocabulary, table.pairs, estimates.statistics.decay, tokens, counts, totals)
    hashes = table.vocabulary.hashes[tokens]
    fields = field_of(table.vocabulary.columns[tokens])
    shares = estimates.derive(_shares)
    start = 0
    for channel, size in enumerate(sizes):
        span = slice(start, start + size)
        start += size
        if size:
            yield channel, span, CountedTokens(hashes[span], fields[span], counts[span], totals[span], shares[channel])


def token_totals(estimates: Estimates, channel: int) -> Floats:
    """[fields, classes] the present weight of a channel's tokens."""
    return estimates.statistics.decay * by_field(estimates.statistics.counts.totals.tokens)[:, channel]


def scored_classes(estimates: Estimates) -> int:
    """Over how many classes a count is smoothed."""
    return max(estimates.statistics.live_classes, 2)


def _shares(estimates: Estimates) -> Floats:
    """[channels, fields, classes] each class's smoothed share of a column's tokens."""
    totals = estimates.statistics.decay * estimates.statistics.counts.totals.tokens
    shares = (totals + 1) / (totals.sum(axis=1, keepdims=True) + scored_classes(estimates))
    return np.ascontiguousarray(by_field(shares).swapaxes(0, 1))


def _is_in_text(tokens: Tokens) -> Flags:
    """For each token, whether it is a word beside another word of its field."""
    columns = tokens.columns[: tokens.starts[-1]]
    joins = (np.diff(columns) == 0) & (np.diff(rows_of_cells(tokens.starts)) == 0)
    has_neighbour = (np.append(joins, False) | np.append(False, joins))[: columns.size]
    is_in_text: Flags = (channel_of(columns) == WORD) & has_neighbour
    return is_in_text


@kernel
def add_likelihoods(tokens: CountedTokens, smoothing: float, weights: Floats, profiles: Floats) -> None:
    """Adds ln(1 + count / (smoothing * share)): the log likelihood, given `smoothing` made-up occurrences."""
    for token in range(tokens.fields.size):
        field = tokens.fields[token]
        for label in range(profiles.shape[1]):
            count = tokens.counts[token, label]
            if count > 0:
                profiles[token, label] += weights[field] * fast_log(
                    1 + count / (smoothing * tokens.shares[field, label])
                )
