"""The laws that every Statistic keeps."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb.model.numbering import Kept, Renumbering, Shape
from streamnb.model.rows import Rows
from streamnb.model.saved import Saved
from streamnb.model.statistics.class_weights import ClassWeights
from streamnb.model.statistics.moments import Moments
from streamnb.model.statistics.token_counts import TokenCounts
from streamnb.samples.channels import WORD, column_of
from streamnb.samples.evidence import Numbers, Tokens
from streamnb.settings import ModelSettings

SHAPE = Shape(classes=2, fields=3)
SAME = Renumbering(np.arange(2, dtype=np.int32), np.arange(3, dtype=np.int32))
KINDS = {
    "classes": (ClassWeights, lambda found: [found.weights]),
    "counts": (TokenCounts, lambda found: [*found.totals, pair_counts(found)]),
    "moments": (lambda: Moments.empty(ModelSettings()), lambda found: [*found.alone, *found.together]),
}

pytestmark = pytest.mark.parametrize("kind", KINDS)
seeds = given(st.integers(0, 2**32))


def pair_counts(counts):
    entries = counts.entries()
    return np.bincount(entries.hashes[entries.tokens].astype(int) * 2 + entries.labels, entries.counts, 30)


def random_rows(seed, size=12):
    """Each has one of five words and a number in every field."""
    random = np.random.default_rng(seed)
    starts = np.arange(0, 3 * size + 1, 3)
    fields = np.tile(np.arange(3, dtype=np.int32), size)
    hashes = (5 * fields + random.integers(5, size=3 * size)).astype(np.uint64)
    return Rows(
        Tokens(starts, column_of(fields, WORD), hashes),
        Numbers(starts, fields, random.normal(size=3 * size)),
        np.arange(size, dtype=np.int32) % 2,
        random.uniform(0.5, 2, size),
    )


def summed(kind, *batches, shape=SHAPE):
    statistic = KINDS[kind][0]()
    statistic.resize(shape)
    for rows in batches:
        statistic.add(rows)
    return statistic


def assert_same(kind, first, second):
    for mine, theirs in zip(*map(KINDS[kind][1], (first, second)), strict=True):
        assert mine == pytest.approx(theirs, abs=1e-9)


@settings(max_examples=10)
@seeds
def test_removing_undoes_adding_and_a_restore_point_undoes_that(kind, seed):
    kept = random_rows(seed)
    other = random_rows(seed + 1)
    statistic = summed(kind, kept, other)
    restore = statistic.restore_point()
    statistic.remove(other)
    assert_same(kind, statistic, summed(kind, kept))
    restore()
    assert_same(kind, statistic, summed(kind, kept, other))


@settings(max_examples=10)
@seeds
def test_scaling_and_merging_are_as_if_the_rows_had_been_added(kind, seed):
    mine = random_rows(seed)
    theirs = random_rows(seed + 1)
    swapped = Renumbering(SAME.classes[::-1].copy(), SAME.fields, factor=3.0)
    statistic = summed(kind, mine)
    statistic.scale(0.5)
    statistic.merge(summed(kind, theirs), swapped)
    assert_same(kind, statistic, summed(kind, mine._replace(weights=mine.weights / 2), theirs.renumbered(swapped)))


@settings(max_examples=10)
@seeds
def test_reindexing_is_as_if_a_class_and_a_field_had_never_come(kind, seed):
    rows = random_rows(seed)
    statistic = summed(kind, rows)
    statistic.reindex(Kept(classes=np.array([1]), fields=np.array([0, 2])))
    without = rows.renumbered(Renumbering(np.array([-1, 0], np.int32), np.array([0, -1, 1], np.int32)))
    assert_same(kind, statistic, summed(kind, without, shape=Shape(classes=1, fields=2)))


def test_the_state_holds_it_all(kind):
    statistic = summed(kind, random_rows(0))
    loaded = summed(kind)
    loaded.load(Saved(statistic.state()), SHAPE)
    assert_same(kind, loaded, statistic)
    assert loaded.nbytes == statistic.nbytes > 0
