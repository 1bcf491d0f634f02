"""Adds up the profiles of each row's tokens."""

import math
from typing import NamedTuple

import numpy as np

from streamnb.arrays.hashing import EMPTY, U64, find_slot
from streamnb.arrays.jit import Floats, Int32s, Ints, inlined, kernel, wide
from streamnb.model.rows import NOWHERE
from streamnb.model.statistics.token_counts import Counts
from streamnb.model.statistics.token_table import Pairs, Totals, Vocabulary, has_count
from streamnb.model.views.profiles import BLENDED, FIRST, LANES, NEXT, Formula, Profiles, derive
from streamnb.samples.channels import WORD, channel_of, field_of
from streamnb.samples.evidence import Tokens


class Scores(NamedTuple):
    """What scoring a batch of rows yields."""

    scores: Floats  # [rows, views, padded classes]
    known: Int32s  # [rows] how many tokens and numbers told anything
    words: Ints  # how many words there were, and how many of them were known


class Known(NamedTuple):
    """The tokens of some rows that the model knows and that have a view."""

    starts: Ints  # [rows + 1]
    tokens: Int32s  # their numbers in the vocabulary
    cells: Int32s  # where each is in the rows' Tokens
    factors: Floats  # how much each counts


def find_known(counts: Counts, tokens: Tokens, views: Int32s, formula: Formula, tally: Scores) -> Known:
    """Also counts them in `tally`."""
    room = tokens.starts[-1] - tokens.starts[0] + 1
    known = Known(np.empty_like(tokens.starts), np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room))
    _find_known(
        counts.vocabulary, counts.pairs, counts.has_removed, formula.kind == BLENDED, tokens, views, known, tally
    )
    return known


@kernel
def _find_known(
    words: Vocabulary,
    pairs: Pairs,
    has_removed: bool,
    blended: bool,
    tokens: Tokens,
    views: Int32s,
    out: Known,
    tally: Scores,
) -> None:
    count = all_words = known_words = U64(0)
    for row in range(tally.known.size):
        out.starts[row] = count
        stop = U64(tokens.starts[row + 1])
        run = count
        for cell in range(U64(tokens.starts[row]), stop):
            column = tokens.columns[cell]
            if column == NOWHERE or views[np.uint32(column)] == NOWHERE:
                continue
            token = words.slots[find_slot(words.slots, words.hashes, tokens.hashes[cell])]
            if has_removed and token != EMPTY and not has_count(words, pairs, wide(token)):
                token = EMPTY
            out.tokens[count] = token
            out.cells[count] = cell
            out.factors[count] = 1.0
            count += U64(token != EMPTY)
            if channel_of(column) != WORD:
                run = count
                continue
            all_words = all_words + U64(1)
            known_words = known_words + U64(token != EMPTY)
            if cell + U64(1) == stop or tokens.columns[cell + U64(1)] != column:
                # A text's words repeat each other's evidence, so together they count as the root of their number.
                if blended and count > run + U64(1):
                    factor = 1 / math.sqrt(count - run)
                    for word in range(run, count):
                        out.factors[word] = factor
                run = count
        tally.known[row] += wide(count) - out.starts[row]
    out.starts[tally.known.size] = count
    tally.words[0] = all_words
    tally.words[1] = known_words


@kernel
def add_profiles(
    words: Vocabulary,
    pairs: Pairs,
    totals: Totals,
    formula: Formula,
    cache: Profiles,
    known: Known,
    views: Int32s,
    scores: Floats,
    rows: Int32s,
) -> None:
    """Adds each token to its column's view in `scores`. `rows` [known tokens] is scratch for their profiles."""
    one_view = scores.shape[1] == 1
    for row in range(scores.shape[0]):
        start = U64(known.starts[row])
        view = np.int32(0)
        for at in range(start, U64(known.starts[row + 1])):
            token = np.uint32(known.tokens[at])
            profile = cache.serials[token] - cache.span[FIRST]
            own_view = view if one_view else views[words.columns[token]]
            if profile < 0 or own_view != view:
                is_full = profile < 0 and cache.span[NEXT] - cache.span[FIRST] == cache.rows.shape[0]
                if is_full or own_view != view:
                    _accumulate(scores[row, view], cache.rows, rows, known.factors, start, U64(at))
                    start = U64(at)
                    view = own_view
                if is_full:
                    cache.span[FIRST] = cache.span[NEXT]
                if profile < 0:
                    profile = derive(words, pairs, totals, formula, cache, wide(token))
            rows[at] = profile
        _accumulate(scores[row, view], cache.rows, rows, known.factors, start, U64(known.starts[row + 1]))


@inlined
def _accumulate(scores: Floats, profiles: Floats, rows: Int32s, factors: Floats, start: U64, stop: U64) -> None:
    for lane in range(0, scores.size, LANES):
        first = U64(lane)
        second = U64(lane + 1)
        third = U64(lane + 2)
        fourth = U64(lane + 3)
        a = scores[first]
        b = scores[second]
        c = scores[third]
        d = scores[fourth]
        for at in range(start, stop):
            row = np.uint32(rows[at])
            factor = factors[at]
            a = a + factor * profiles[row, first]
            b = b + factor * profiles[row, second]
            c = c + factor * profiles[row, third]
            d = d + factor * profiles[row, fourth]
        scores[first] = a
        scores[second] = b
        scores[third] = c
        scores[fourth] = d


def add_absences(tokens: Tokens, formula: Formula, tally: Scores) -> None:
    """Under Bernoulli, each text also tells by the words that it lacks."""
    columns = tokens.columns[tokens.starts[0] : tokens.starts[-1]]
    rows = np.arange(tally.known.size).repeat(np.diff(tokens.starts))
    opens_run = (np.diff(columns, prepend=NOWHERE) != 0) | (np.diff(rows, prepend=NOWHERE) != 0)
    texts = opens_run & (channel_of(columns) == WORD) & (np.append(formula.values, 0)[columns] > 0)
    np.add.at(tally.scores[:, 0], rows[texts], formula.absent[field_of(columns[texts])])
    np.add.at(tally.known, rows[texts], 1)
