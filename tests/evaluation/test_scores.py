import numpy as np
import pytest
from sklearn import metrics

from streamnb.evaluation import Scorecard
from tests.evaluation.graded import graded


def test_scores_agree_with_scikit_learn():
    chance = np.random.default_rng(0)
    names = np.array(["a", "b", "c"])
    probabilities = chance.dirichlet([2, 1, 0.5], 500)
    true = chance.choice(3, 500, p=[0.6, 0.3, 0.1])
    weights = chance.uniform(0.5, 3, 500)
    truths = names[true].tolist()
    answers = names[probabilities.argmax(axis=1)].tolist()
    columns = truths, [dict(zip("abc", row, strict=True)) for row in probabilities], weights
    scores = Scorecard()
    for start in range(0, 500, 100):
        scores.add(graded(*(column[start : start + 100] for column in columns)))
    summary = scores.summary()
    weighted = {"sample_weight": weights}
    assert summary["accuracy"] == pytest.approx(metrics.accuracy_score(truths, answers, **weighted))
    assert summary["baseline"] == pytest.approx(metrics.accuracy_score(truths, ["a"] * 500, **weighted))
    assert summary["macro_f1"] == pytest.approx(metrics.f1_score(truths, answers, average="macro", **weighted))
    assert summary["log_loss"] == pytest.approx(metrics.log_loss(truths, probabilities, **weighted))
    ours = [[each[key] for each in summary["classes"].values()] for key in ("precision", "recall", "f1", "support")]
    assert np.allclose(ours, metrics.precision_recall_fscore_support(truths, answers, **weighted))


def test_calibration_error_by_hand():
    scores = Scorecard()
    scores.add(graded(["a", "b", "a", "a"], [{"a": share, "b": 1 - share} for share in (1.0, 0.9, 0.62, 0.68)]))
    assert scores.summary()["ece"] == pytest.approx(0.5 * abs(0.95 - 0.5) + 0.5 * abs(0.65 - 1))


def test_an_abstention_is_not_right_and_an_unmet_class_costs_a_finite_loss():
    scores = Scorecard()
    scores.add(graded(["a", "new"], [{"a": 1.0}, {}]))
    summary = scores.summary()
    assert (summary["accuracy"], summary["coverage"], summary["ece"]) == (0.5, 0.5, 0)
    assert summary["log_loss"] == pytest.approx(-np.log(1e-15) / 2)
