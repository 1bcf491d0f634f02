"""Turns the pool's texts into a matrix of words and their parts, once for all the folds of a fit."""

from typing import NamedTuple

import numpy as np

from streamnb.arrays.hashing import U64, HashIndex
from streamnb.arrays.jit import Flags, Floats, Hashes, Int32s, Ints, Singles, inlined, kernel
from streamnb.arrays.ragged import for_each_cell, rows_of_cells, take_rows
from streamnb.arrays.vectors import WIDTH
from streamnb.model.numbering import NOWHERE, numbers_after
from streamnb.model.statistics.token_table import Vocabulary
from streamnb.model.views.linear.margins import part_bytes, word_bytes
from streamnb.model.views.linear.parts import parts_of
from streamnb.model.views.linear.svm import SparseRows
from streamnb.model.views.spelled import spell_by_vocabulary
from streamnb.model.views.view import TrainingSet
from streamnb.samples.channels import WORD, channel_of, field_of

LEAST_COUNT = 2
"""A rarer word or part gets no margin."""

RARITY_POWER = 0.75
"""A feature's value is its inverse document frequency to this power."""

MAX_LETTERS = 400_000
"""Only so many bytes of distinct words are split into parts, the commonest first."""

MAX_CELLS = 3_000_000
MAX_WORK = 20_000_000
"""The most cells in the matrix, and the most cells times groups of classes. Past either, it has fewer rows."""


class _Texts(NamedTuple):
    """The words of the pool's long texts, with the rows in their shuffled order."""

    starts: Ints  # [rows + 1]
    words: Int32s  # [cells] numbered as they first appear
    factors: Floats  # [cells] one over the root of the words in its text, as when a request is scored


class _Tally(NamedTuple):
    """Distinct words or parts."""

    hashes: Hashes
    counts: Floats  # how often the texts have each
    first_rows: Ints


class Lists(NamedTuple):
    """Some numbers for each word."""

    starts: Ints  # [words + 1]
    items: Int32s


class TextFeatures(NamedTuple):
    """The features are the words that get a margin, then the parts that get one, and last the intercept."""

    words: HashIndex
    parts: HashIndex
    word_parts: Lists  # those of each of `words`, by their place in `parts`
    scales: Singles  # [features] a feature's value in a text of one word
    matrix: SparseRows
    rows: Ints  # the pool's row for each of the matrix's


def text_features(pool: TrainingSet, vocabulary: Vocabulary, max_bytes: int) -> TextFeatures:
    """The commonest words and parts whose margins fit in `max_bytes`."""
    texts, words = _read_texts(pool)
    word_parts, parts = _split_words(words, vocabulary)
    kept_words, kept_parts = _choose(words, parts, pool.classes, max_bytes)
    word_parts = _renumbered(word_parts, numbers_after(kept_parts, parts.hashes.size))
    word_features = _with_own_feature(word_parts, kept_words)
    scales = _scales(np.append(words.counts[kept_words], parts.counts[kept_parts]), texts)
    matrix = _matrix(texts, word_features, scales, min(MAX_CELLS, MAX_WORK // -(-pool.classes // WIDTH)))
    starts, cells = take_rows(word_parts.starts, kept_words)
    return TextFeatures(
        words=HashIndex(words.hashes[kept_words]),
        parts=HashIndex(parts.hashes[kept_parts]),
        word_parts=Lists(starts, word_parts.items[cells]),
        scales=scales,
        matrix=matrix,
        rows=pool.order[: matrix.squares.size],
    )


def _read_texts(pool: TrainingSet) -> tuple[_Texts, _Tally]:
    starts, columns, hashes = pool.rows.take(pool.order).tokens
    columns = columns[: starts[-1]]
    cells = np.flatnonzero((columns != NOWHERE) & (channel_of(columns) == WORD) & pool.is_long_text[field_of(columns)])
    starts = np.searchsorted(cells, starts)
    index = HashIndex()
    words, firsts = index.number(hashes[cells])
    first_rows = np.searchsorted(starts, firsts, side="right") - 1
    tally = _Tally(index.hashes, np.bincount(words).astype(float), first_rows)
    return _Texts(starts, words, _factors(starts, columns[cells])), tally


def _factors(starts: Ints, columns: Int32s) -> Floats:
    """One over the root of the length of each cell's text, which is a run of one column within a row."""
    is_bound = np.ones(columns.size + 1, np.bool_)
    is_bound[1:-1] = columns[1:] != columns[:-1]
    is_bound[starts] = True
    bounds = np.flatnonzero(is_bound)
    return for_each_cell(1 / np.sqrt(np.diff(bounds)), bounds)


def _split_words(words: _Tally, vocabulary: Vocabulary) -> tuple[Lists, _Tally]:
    """Each word's parts, by their place in the tally."""
    spelled = spell_by_vocabulary(vocabulary, words.hashes)
    is_split = _commonest(words.counts, words.first_rows, spelled.stops - spelled.starts, MAX_LETTERS)
    starts, hashes, _ = parts_of(spelled._replace(stops=np.where(is_split, spelled.stops, spelled.starts)))
    index = HashIndex()
    parts, firsts = index.number(hashes)
    owners = rows_of_cells(starts)
    counts = np.bincount(parts, words.counts[owners]).astype(float)
    return Lists(starts, parts), _Tally(index.hashes, counts, words.first_rows[owners[firsts]])


def _choose(words: _Tally, parts: _Tally, classes: int, max_bytes: int) -> tuple[Ints, Ints]:
    """The words and the parts that get a margin."""
    counts = np.append(words.counts, parts.counts)
    sizes = np.repeat([word_bytes(classes), part_bytes(classes)], [words.hashes.size, parts.hashes.size])
    is_kept = _commonest(counts, np.append(words.first_rows, parts.first_rows), sizes, max_bytes)
    is_kept &= counts >= LEAST_COUNT
    return np.flatnonzero(is_kept[: words.hashes.size]), np.flatnonzero(is_kept[words.hashes.size :])


def _commonest(counts: Floats, first_rows: Ints, sizes: Ints, room: int) -> Flags:
    """Those whose `sizes` fit in the `room`. Ties go by first row and stay or go together, so no name decides."""
    if sizes.sum() <= room:
        return np.ones(sizes.size, np.bool_)
    ranks = first_rows - counts * (first_rows.max() + 1)
    order = ranks.argsort()
    first_out = order[np.searchsorted(sizes[order].cumsum(), room, side="right")]
    is_kept: Flags = ranks < ranks[first_out]
    return is_kept


def _renumbered(lists: Lists, numbers: Int32s) -> Lists:
    """Translates the items, and drops those that go NOWHERE."""
    items = numbers[lists.items]
    kept = np.flatnonzero(items != NOWHERE)
    return Lists(np.searchsorted(kept, lists.starts), items[kept])


def _with_own_feature(word_parts: Lists, kept_words: Ints) -> Lists:
    """Each word's features: its own, if it is kept, and then its parts."""
    items = np.insert(word_parts.items + kept_words.size, word_parts.starts[kept_words], np.arange(kept_words.size))
    return Lists(word_parts.starts + np.searchsorted(kept_words, np.arange(word_parts.starts.size)), items)


def _scales(counts: Floats, texts: _Texts) -> Singles:
    """A rare feature counts for more, and the mean text has about the length 1, as the intercept has."""
    rows = texts.starts.size - 1
    scales = (1 + np.log((1 + rows) / (1 + np.minimum(counts, rows)))) ** RARITY_POWER
    mean_square = np.sum(counts * scales**2) / max(texts.words.size, 1)
    return np.append(scales / np.sqrt(mean_square), 1).astype(np.float32)


def _matrix(texts: _Texts, word_features: Lists, scales: Singles, max_cells: int) -> SparseRows:
    """As many of the first rows as have `max_cells`."""
    cells_before = np.append(0, np.diff(word_features.starts)[texts.words].cumsum())[texts.starts]
    cells_before += np.arange(cells_before.size)  # The intercepts.
    rows = np.searchsorted(cells_before, max_cells, side="right") - 1
    room = cells_before[rows]
    matrix = SparseRows(
        np.zeros(rows + 1, np.int64), np.empty(room, np.int32), np.empty(room, np.float32), np.zeros(rows), scales.size
    )
    _fill(texts, word_features, scales, np.full(scales.size, NOWHERE), matrix)
    return matrix


@kernel
def _fill(texts: _Texts, word_features: Lists, scales: Singles, last_cells: Ints, out: SparseRows) -> None:
    """`last_cells` [features] says where each was last written, so that the words of a row share their parts' cells."""
    for row in range(out.squares.size):
        start = out.starts[row]
        out.features[start] = scales.size - 1
        out.values[start] = scales[-1]
        stop = start + 1
        for cell in range(U64(texts.starts[row]), U64(texts.starts[row + 1])):
            word = np.uint32(texts.words[cell])
            for at in range(U64(word_features.starts[word]), U64(word_features.starts[word + 1])):
                feature = np.uint32(word_features.items[at])
                value = texts.factors[cell] * scales[feature]
                if last_cells[feature] >= start:
                    out.values[last_cells[feature]] += value
                    continue
                last_cells[feature] = stop
                out.features[U64(stop)] = feature
                out.values[U64(stop)] = value
                stop += 1
        out.starts[row + 1] = stop
        out.squares[row] = _sum_of_squares(out.values[start:stop])


@inlined
def _sum_of_squares(values: Singles) -> float:
    total = 0.0
    for value in values:
        total += value * value
    return total
