"""What a model takes beside its parts must not grow with `max_memory`."""

import sys

import numpy as np
import pytest

from streamnb import Classifier
from streamnb.arrays.growing import grown
from streamnb.model.budget import COVERED_BYTES, Budget
from streamnb.model.learning.keys import KeyedSamples
from streamnb.model.learning.provenance import Identities, Stamps
from streamnb.model.numbering import Shape
from streamnb.model.rows import Rows
from streamnb.model.statistics.eviction import evict
from streamnb.model.statistics.token_counts import TokenCounts
from streamnb.samples.evidence import Numbers, Tokens
from tests.internals import learned_state, model_of, resident_bytes
from tests.model.support import learned, table, tickets

MB = 2**20
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only there are pages given back")


def rows_of_new_words(count, words):
    cells = count * words
    tokens = Tokens(np.arange(0, cells + 1, words), np.zeros(cells, np.int32), np.arange(cells, dtype=np.uint64))
    numbers = Numbers(np.zeros(count + 1, np.int64), np.empty(0, np.int32), np.empty(0))
    return Rows(tokens, numbers, np.arange(count, dtype=np.int32) % 2, np.ones(count))


def counts_of(rows):
    counts = TokenCounts()
    counts.resize(Shape(classes=2, fields=1))
    counts.add(rows)
    return counts


def keyed_samples_of(rows):
    keys = np.arange(1, rows.size + 1, dtype=np.uint64)
    keyed = KeyedSamples(COVERED_BYTES)
    keyed.resolve(rows, Identities(keys, keys, np.zeros(rows.size)), Stamps(np.arange(rows.size), np.arange(rows.size)))
    return keyed


@on_linux
def test_a_growing_array_is_not_held_twice():
    array = np.arange(8 * MB)[3:]
    before = resident_bytes()
    larger = grown(array, array.size + 1)
    assert resident_bytes() - before < array.nbytes / 4
    assert (larger[: array.size] == np.arange(3, 8 * MB)).all()


@on_linux
def test_evicted_tokens_give_their_memory_back():
    evict(counts_of(rows_of_new_words(10, 10)), 1000, 1.0)  # Compiling takes memory too.
    counts = counts_of(rows_of_new_words(1000, 1000))
    size = counts.nbytes
    before = resident_bytes()
    evict(counts, size // 10, 1.0)
    assert before - resident_bytes() > 0.6 * size


@on_linux
def test_keys_are_settled_in_small_parts_and_give_their_memory_back():
    keyed_samples_of(rows_of_new_words(10, 10)).shed(1000, lambda _: None)
    keyed = keyed_samples_of(rows_of_new_words(6000, 1000))
    parts = []
    before = resident_bytes()
    keyed.shed(8 * MB, lambda rows: parts.append(rows.size))
    assert before - resident_bytes() > 40 * MB
    assert keyed.size + sum(parts) == 6000 and max(parts) < 1500


def test_the_rarest_tokens_go_first_and_the_oldest_among_equals():
    weights = np.random.default_rng(0).choice([1e-30, 0.5, 1.0, 1e20], 500)
    counts = counts_of(rows_of_new_words(500, 1)._replace(labels=np.zeros(500, np.int32), weights=weights))
    evicted = evict(counts, counts.nbytes // 2, 1.0)
    assert counts.entries().hashes.tolist() == sorted(weights.argsort(kind="stable")[evicted:])


@pytest.mark.parametrize("times", [0.01, 1, 3, 8, 100])
def test_a_full_model_and_its_copies_pass_max_memory_by_no_more_than_the_default_does(times):
    budget = Budget.of(int(times * COVERED_BYTES))
    others = budget.tokens + budget.fields + budget.pool + budget.covariance + budget.recent
    copies = 0.35 * sum(budget)
    keys = budget.room_for_keys(others, int(copies))
    assert budget.keys - keys >= copies - 0.35 * COVERED_BYTES - 2
    assert times > 1 or keys == budget.keys
    assert budget.room_for_keys(budget.tokens, budget.fields) == budget.keys


def test_keys_make_way_for_copies_while_learning_and_not_on_loading(monkeypatch):
    def teach(model, first, stop):
        for start in range(first, stop, 200):
            rows = range(start, min(start + 200, stop))
            model.learn([{"_key": n, "label": n % 20, "text": f"a{n} b{n}", "x": [n % 7] * 25} for n in rows])

    roomy = Classifier(max_memory="1MB")
    teach(roomy, 0, 4000)
    keys = model_of(roomy).gauges().keys
    monkeypatch.setattr("streamnb.model.budget.COVERED_BYTES", 100_000)
    monkeypatch.setattr("streamnb.model.learning.state._COVERED_KEYS", 36_000)
    assert model_of(roomy).copy().gauges().keys == keys
    tight = Classifier(max_memory="1MB")
    teach(tight, 0, 4000)
    assert 0 < model_of(tight).gauges().keys < 0.7 * keys
    requests = [{"text": f"a{n}", "x": [n % 7] * 25} for n in range(3900, 4000)]
    assert table(tight, requests) == pytest.approx(table(roomy, requests), abs=1e-4)
    assert learned_state(tight).fitted_count_bytes > 0


def test_the_serials_of_profiles_start_again(monkeypatch):
    samples = tickets(300)
    expected = table(learned(samples, max_memory="200KB"), samples)
    monkeypatch.setattr("streamnb.model.views.profiles._LAST_SERIAL", 50)
    assert (table(learned(samples, max_memory="200KB"), samples) == expected).all()
