"""The solver behind the linear view."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.svm import LinearSVC

from streamnb.model.views.linear.svm import SparseRows, Targets, solve


def problem(classes, rows=300, width=40):
    random = np.random.default_rng(classes)
    dense = random.random((rows, width)) * (random.random((rows, width)) < 0.2)
    dense[:, 0] = 1
    scores = dense[:, 1:] @ random.normal(size=(width - 1, classes)) + 0.3 * random.normal(size=(rows, classes))
    costs = random.choice([0, 0.2, 0.5, 2], rows)
    return dense, Targets(scores.argmax(axis=1).astype(np.int32), costs, 1.7)


def rows_of(dense):
    matrix = sparse.csr_array(dense.astype(np.float32))
    starts = matrix.indptr.astype(np.int64)
    return SparseRows(starts, matrix.indices.astype(np.int32), matrix.data, (dense**2).sum(axis=1), dense.shape[1])


@pytest.mark.parametrize("classes", [2, 8, 11])
def test_it_agrees_with_scikit_learn(classes):
    dense, targets = problem(classes)
    weights = solve(rows_of(dense), targets, classes, sweeps=400)
    for label in range(classes):
        is_own = targets.labels == label
        costs = targets.costs * np.where(is_own, targets.emphasis, 1)
        expected = LinearSVC(fit_intercept=False, dual=False, tol=1e-10).fit(dense, is_own, costs).coef_[0]
        assert weights[:, label] == pytest.approx(expected, abs=1e-3)


def test_the_numbers_of_the_classes_do_not_matter():
    dense, targets = problem(20)
    numbers = np.random.default_rng(0).permutation(20).astype(np.int32)
    renumbered = solve(rows_of(dense), targets._replace(labels=numbers[targets.labels]), 20)
    assert (renumbered[:, numbers] == solve(rows_of(dense), targets, 20)).all()


def test_a_row_without_cost_leaves_no_trace():
    dense, targets = problem(3)
    changed = np.where(targets.costs[:, None] > 0, dense, 1)
    assert (solve(rows_of(changed), targets, 3) == solve(rows_of(dense), targets, 3)).all()
