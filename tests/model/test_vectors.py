import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from streamnb import Classifier
from streamnb.model.statistics.vector_sums import VectorSums, folded, signs
from streamnb.model.views.vectors.whitening import Whitening
from tests.internals import learned_state
from tests.model.support import accuracy, learned, table


def embeddings(count, size=96, classes=4, seed=0):
    """Each class is two clusters, under noise that is strong in a few directions."""
    layout = np.random.default_rng(0)
    centers = layout.normal(size=(classes, 2, size)) * 2.5 / np.sqrt(size)
    nuisance = layout.normal(size=(5, size))
    random = np.random.default_rng(seed + 1)
    labels = random.integers(classes, size=count)
    vectors = centers[labels, random.integers(2, size=count)] + random.normal(size=(count, size))
    vectors += 0.5 * random.normal(size=(count, 5)) @ nuisance
    return [{"label": label, "v": vector} for label, vector in zip(labels.tolist(), vectors, strict=True)]


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.sampled_from([12, 600]), st.integers(1, 30))
def test_sums_that_add_subtract_and_merge_are_those_of_what_is_left(seed, size, cut):
    random = np.random.default_rng(seed)
    vectors = random.normal(size=(40, size)).astype(np.float32)
    labels = random.integers(3, size=40).astype(np.int32)
    weights = random.uniform(0.5, 2, 40)
    empty = VectorSums.empty(3, size)
    first, second = (empty.plus(vectors[part], labels[part], weights[part]) for part in (slice(35), slice(35, None)))
    sums = first.merged(second, np.arange(3)).plus(vectors[:cut], labels[:cut], -weights[:cut])
    vectors, labels, weights = vectors[cut:], labels[cut:], weights[cut:]
    means = np.zeros((3, size))
    for label in set(labels):
        means[label] = np.average(vectors[labels == label], axis=0, weights=weights[labels == label])
    scatter = (vectors - means[labels]).T * weights @ (vectors - means[labels])
    assert np.allclose(sums.means, means)
    assert np.allclose(sums.squares, scatter.diagonal())
    assert np.allclose(sums.scatter, folded(scatter * signs(size), sums.rank))


@pytest.mark.parametrize("size", [64, 700])
def test_whitening_flattens_the_strong_directions(size):
    vectors = np.array([sample["v"] for sample in embeddings(6000, size, classes=1)], np.float32)
    sums = VectorSums.empty(1, size).plus(vectors, np.zeros(6000, np.int32), np.ones(6000))
    before, after = (
        np.linalg.eigvalsh(np.cov(each.T)) for each in (vectors, Whitening.of(sums, 1).applied_to(vectors))
    )
    assert before.max() > 8 * before.mean()
    assert after.max() < 3 and after.mean() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("size", "max_memory"), [(96, "256MB"), (1536, "256MB"), (1536, "16MB")])
def test_it_is_as_accurate_as_a_logistic_regression_and_keeps_to_its_memory(size, max_memory):
    taught, asked = embeddings(1500, size), embeddings(2500, size, seed=1)
    model = learned(taught, max_memory=max_memory)
    inputs, tests = (np.array([sample["v"] for sample in samples]) / np.sqrt(size) for samples in (taught, asked))
    peer = LogisticRegression(C=3).fit(inputs, [sample["label"] for sample in taught])
    assert accuracy(model, asked) > peer.score(tests, [sample["label"] for sample in asked]) - 0.025
    assert model._model.gauges().bytes < model._model.settings.model.max_bytes
    assert [(field.name, field.kinds) for field in model.describe().fields] == [("v", ["vector"])]


def test_a_new_class_counts_from_its_first_label():
    model = learned(embeddings(1500))
    model.predict({})
    random = np.random.default_rng(5)
    first, second = 3 * random.normal(size=96) + random.normal(size=(2, 96))
    model.learn({"label": "new", "v": first})
    assert not model._model.needs_tuning
    assert model.predict({"v": second})[0].label == "new"


@pytest.mark.parametrize("scoring", ["auto", "textbook"])
def test_wild_vectors_and_those_of_other_sizes_do_no_harm_even_if_they_come_first(scoring):
    taught, asked = embeddings(800), embeddings(1000, seed=1)
    odd = [{"label": 0, "v": [1] * size} for size in range(64, 200, 4)] + [{"label": 1, "v": 1e30 * taught[0]["v"]}]
    model = Classifier(scoring=scoring)
    for samples in ([sample] for sample in odd[:-1] + odd[-1:] * (scoring == "auto")):
        model.learn(samples)
    model.learn(taught)
    assert accuracy(model, asked) > accuracy(learned(taught, scoring=scoring), asked) - 0.03


def test_drift_is_followed_and_not_imagined():
    model = Classifier()
    rotated = [sample | {"label": (sample["label"] + 1) % 4} for sample in embeddings(1800, seed=1)]
    for first, samples in enumerate(
        [*np.split(np.array(embeddings(3000)), 10), *np.split(np.array(rotated[:1200]), 6)]
    ):
        model.learn(list(samples))
        model.predict({})
        assert first >= 10 or model._model.gauges().drift == 0
    assert accuracy(model, rotated[1200:]) > accuracy(learned(rotated[:1000]), rotated[1200:]) - 0.06


def test_it_saves_merges_retracts_and_drops_a_field(tmp_path):
    taught = [sample | {"_key": key, "w": sample["v"][::-1]} for key, sample in enumerate(embeddings(400), 1)]
    asked = embeddings(30, seed=1)
    model = learned(taught[:300])
    expected = table(model, asked)
    model.save(tmp_path / "model")
    for copy in (Classifier.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert table(copy, asked) == pytest.approx(expected, abs=1e-6)
    merged = learned(taught[:100]).merge(learned(taught[100:]))
    merged.learn([{"_key": key, "_weight": 0} for key in range(301, 401)])
    assert table(merged, asked) == pytest.approx(expected, abs=0.01)
    narrowed = Classifier.load(tmp_path / "model", ignore=["v"])
    assert [space.field for space in learned_state(narrowed).statistics.vectors.spaces] == [0]
    assert (
        accuracy(narrowed, [{"label": each["label"], "w": each["v"][::-1]} for each in embeddings(300, seed=2)]) > 0.4
    )


def test_an_explanation_names_the_vector():
    answers = learned(embeddings(300), explain=2).predict(embeddings(10, seed=1))
    answer = max(answers, key=lambda answer: answer.confidence)
    assert [cause["field"] for cause in answer.explanation] == ["v"]
