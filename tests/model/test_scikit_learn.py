"""Textbook scoring agrees with independent implementations of the same models."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB

from tests.model.support import learned, table, tickets

TRAIN = tickets(400, classes=4)
TEST = tickets(150, seed=1, classes=4)
LABELS = [sample["label"] for sample in TRAIN]
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, len(TRAIN))


def ours(only, weights=WEIGHTS, asked=TEST, **settings):
    weighted = [sample | {"_weight": weight} for sample, weight in zip(TRAIN, weights, strict=True)]
    return table(learned(weighted, scoring="textbook", prior="empirical", only=only, **settings), asked)


def points(samples):
    return np.array([[sample["x"], sample["y"]] for sample in samples])


@pytest.mark.parametrize("alpha", [1.0, 0.05])
@pytest.mark.parametrize(
    ("text", "peer"),
    [
        ("multinomial", MultinomialNB),
        ("binary", MultinomialNB),
        ("bernoulli", BernoulliNB),
        ("complement", ComplementNB),
    ],
)
def test_text(text, peer, alpha):
    words = CountVectorizer(binary=text == "binary")
    model = peer(alpha=alpha).fit(words.fit_transform(sample["text"] for sample in TRAIN), LABELS, WEIGHTS)
    expected = model.predict_proba(words.transform(sample["text"] for sample in TEST))
    assert ours(["text"], text=text, alpha=alpha) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("declared", "values"), [("category", 5), ([f"p{n}" for n in range(8)], 8)])
def test_categories(declared, values):
    train, test = ([[int(sample["plan"][1])] for sample in samples] for samples in (TRAIN, TEST))
    expected = CategoricalNB(min_categories=values).fit(train, LABELS, WEIGHTS).predict_proba(test)
    assert ours(["plan"], fields={"plan": declared}) == pytest.approx(expected, abs=1e-9)


def test_diagonal_covariance():
    expected = GaussianNB(var_smoothing=0).fit(points(TRAIN), LABELS, WEIGHTS).predict_proba(points(TEST))
    assert ours(["x", "y"]) == pytest.approx(expected, abs=1e-9)


def test_shared_covariance():
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(points(TRAIN), LABELS).predict_proba(points(TEST))
    assert ours(["x", "y"], np.ones(len(TRAIN)), covariance="shared") == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("present", [list(range(11)), [0, 3, 4, 7, 8, 9, 10], [5]])
def test_full_covariance_of_the_numbers_that_are_present(present):
    random = np.random.default_rng(0)
    classes = [random.normal(size=(200, 11)) @ random.normal(size=(11, 11)) for _ in range(3)]
    samples = [{"label": label, "x": row.tolist()} for label, rows in enumerate(classes) for row in rows]
    asked = 2 * random.normal(size=(300, len(present)))
    normals = [multivariate_normal(rows[:, present].mean(0), np.cov(rows[:, present].T, bias=True)) for rows in classes]
    found = table(
        learned(samples, scoring="textbook", covariance="full"),
        [{f"x.{dim}": value for dim, value in zip(present, row, strict=True)} for row in asked.tolist()],
    )
    assert found == pytest.approx(softmax([normal.logpdf(asked) for normal in normals], axis=0).T, abs=1e-7)


def test_the_kinds_of_a_mixed_sample_multiply():
    prior = ours(["text"], asked=[{}])
    expected = ours(["text"]) * ours(["x", "y"]) / prior
    assert ours(["text", "x", "y"]) == pytest.approx(expected / expected.sum(axis=1, keepdims=True), abs=1e-9)
