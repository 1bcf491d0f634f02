"""Turns the words of a format 1 model into the tokens that today's tokenizer makes of them.

Several words may become one token (İptal, iptal), and one word several (환불을, 환불, 환). Each *piece* of a word gets
the word's count, and takes its place in the kept samples. So the counts are still the sums of the samples, and a
retraction still removes what its sample taught.
"""

from typing import NamedTuple

import numpy as np

from streamnb.arrays.hashing import EMPTY, HashIndex
from streamnb.arrays.jit import Flags, Floats, Hashes, Int32s, Ints
from streamnb.arrays.ragged import for_each_cell, rows_of_cells, take_rows
from streamnb.model.statistics.units import TINY
from streamnb.snapshots.old_words import CHANNELS, WORD, Part, Piece, changed_words, spelling_sizes


class _Expansion(NamedTuple):
    """Some tokens, with each changed word replaced by its pieces."""

    starts: Ints  # [old tokens + 1] in the new ones
    hashes: Hashes  # [new tokens]


class _Changes:
    """The pieces of each word that has changed."""

    def __init__(self, pieces: dict[int, list[Piece]]) -> None:
        """`pieces` is by the word's old hash."""
        every = [piece for own in pieces.values() for piece in own]
        self.spellings = dict(every)
        self._words = HashIndex(np.array(list(pieces), np.uint64))
        self._starts = np.cumsum([0, *map(len, pieces.values())])
        self._hashes = np.array([piece.hash for piece in every], np.uint64)

    def has(self, hashes: Hashes) -> Flags:
        is_changed: Flags = self._words.find(_checked(hashes)) != EMPTY
        return is_changed

    def expand(self, hashes: Hashes) -> _Expansion:
        words = self._words.find(_checked(hashes))
        is_changed = words != EMPTY
        starts, pieces = take_rows(self._starts, words[is_changed])
        sizes = np.ones(hashes.size, np.int64)
        sizes[is_changed] = np.diff(starts)
        expanded = hashes.repeat(sizes)
        expanded[is_changed.repeat(sizes)] = self._hashes[pieces]
        return _Expansion(np.append(0, sizes.cumsum()), expanded)


def _checked(hashes: Hashes) -> Hashes:
    """Nothing has checked the snapshot yet, and a kernel takes only what it was compiled for."""
    return hashes.astype(np.uint64, casting="no", copy=False).reshape(len(hashes))


def respell(model: Part) -> None:
    """Changes a model that came from format 1, and has format 2's keys by now."""
    learned = model["learned"]
    counts = learned["statistics"]["counts"]
    pieces = changed_words(counts["tokens"], learned["fields"], model["settings"])
    if not pieces:
        return
    changes = _Changes(pieces)
    if model["tuning"]:
        _respell_tuning(model["tuning"], counts, changes)
    _respell_counts(counts, changes)
    if samples := learned["samples"]:
        for kept in (samples["pool"], samples["recent"], samples["corrections"]["keyed"]):
            _respell_rows(kept["log"]["tokens"], changes)


def _respell_counts(counts: Part, changes: _Changes) -> None:
    tokens = counts["tokens"]
    pairs = counts["pairs"]
    expansion = changes.expand(tokens["hashes"])
    gains = pairs["counts"] * (np.diff(expansion.starts) - 1)[pairs["tokens"]]
    np.add.at(counts["token_totals"]["word"], (tokens["columns"][pairs["tokens"]] // CHANNELS, pairs["labels"]), gains)
    counts["tokens"], numbers = _respelled_vocabulary(tokens, expansion, changes)
    counts["pairs"] = _summed_pairs(pairs, expansion.starts, numbers)


def _respelled_vocabulary(tokens: Part, expansion: _Expansion, changes: _Changes) -> tuple[Part, Int32s]:
    """The tokens that stay and then the new ones, with the number among them of each token in the expansion."""
    stays = ~changes.has(tokens["hashes"])
    sizes = spelling_sizes(tokens)
    index = HashIndex(tokens["hashes"][stays])
    numbers, firsts = index.number(expansion.hashes)
    spellings = [changes.spellings[token] for token in expansion.hashes[firsts].tolist()]
    vocabulary = {
        "hashes": index.hashes,
        "columns": np.append(tokens["columns"][stays], for_each_cell(tokens["columns"], expansion.starts)[firsts]),
        "spelling_ends": np.append(sizes[stays], np.fromiter(map(len, spellings), np.int64)).cumsum(),
        "text": np.append(tokens["text"][stays.repeat(sizes)], np.frombuffer(b"".join(spellings), np.uint8)),
    }
    return vocabulary, numbers


def _summed_pairs(pairs: Part, starts: Ints, numbers: Int32s) -> Part:
    """Gives each old token's counts to its `numbers`, which lie at `starts` [old tokens + 1]."""
    pair_starts, cells = take_rows(starts, pairs["tokens"])
    keys = numbers[cells].astype(np.int64) << 32 | for_each_cell(pairs["labels"], pair_starts)
    keys, places = np.unique(keys, return_inverse=True)
    return {
        "tokens": (keys >> 32).astype(np.int32),
        "labels": keys.astype(np.int32),
        "counts": np.bincount(places, for_each_cell(pairs["counts"], pair_starts)).astype(np.float64),
    }


def _respell_rows(tokens: Part, changes: _Changes) -> None:
    """A row keeps its fingerprint, by which the pool and the keys find each other's."""
    starts, hashes = changes.expand(tokens["hashes"])
    tokens.update(starts=starts[tokens["starts"]], columns=for_each_cell(tokens["columns"], starts), hashes=hashes)


def _respell_tuning(tuning: Part, old_counts: Part, changes: _Changes) -> None:
    """The blend was fitted to the old words, so their share of all words counts towards the next fit."""
    tokens = old_counts["tokens"]
    totals = np.zeros(tokens["hashes"].size)
    np.add.at(totals, old_counts["pairs"]["tokens"], old_counts["pairs"]["counts"])
    share = totals[changes.has(tokens["hashes"])].sum() / (totals[tokens["columns"] % CHANNELS == WORD].sum() + TINY)
    tuning["changes"] += float(share * tuning["fitted_size"])

    margins = tuning["fit"]["parameters"]["linear words"]
    places = HashIndex(tokens["hashes"]).find(_checked(margins["hashes"]))
    _respell_margins(margins, np.append(totals, 0)[places], changes)
    if mixture := tuning["drift"]["mixture"]:
        for statistics in mixture["models"].values():
            _respell_counts(statistics["counts"], changes)
        for coverage in mixture["coverages"].values():
            coverage["tokens"] = np.unique(changes.expand(coverage["tokens"]).hashes)


def _respell_margins(margins: Part, totals: Floats, changes: _Changes) -> None:
    """A token gets the mean of its words' margins and spreads, weighted by their `totals` [words]."""
    starts, hashes = changes.expand(margins["hashes"])
    sources = rows_of_cells(starts)
    weights = totals[sources] + TINY
    index = HashIndex()
    numbers, _ = index.number(hashes)
    shares = weights / np.bincount(numbers, weights)[numbers]
    margins["hashes"] = index.hashes
    for name in ("margins", "spreads"):
        means = np.zeros((index.size, margins[name].shape[1]), np.float32)
        np.add.at(means, numbers, shares[:, None] * margins[name][sources])
        margins[name] = means
