import math
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from streamnb.evaluation.grading import grade, log_loss


def test_grades_by_hand():
    # The rows: right, wrong, an abstention, a class that the model has not met, and no label.
    samples = SimpleNamespace(label_names=["new", "b", "a"], labels=np.array([2, 1, 1, 0, -1]), weights=np.full(5, 2.0))
    answers = SimpleNamespace(
        classes=["a", "b"],
        labels=np.array([0, 0, -1, 1, -1]),
        confidence=np.array([0.9, 0.8, 0.6, 0.7, 0]),
        ranked=np.array([[0, 1], [0, 1], [1, 0], [1, 0], [-1, -1]]),
        shares=np.array([[0.9, 0.1], [0.8, 0.2], [0.6, 0.4], [0.7, 0.3], [0, 0]]),
    )
    grades = grade(samples, answers)
    assert grades.right.tolist() == [True, False, False, False, False]
    assert grades.truth_probabilities.tolist() == [0.9, 0.2, 0.6, 0, 0]
    assert grades.weights.tolist() == [2, 2, 2, 2, 0]
    assert grades.take(np.arange(4)).named() == [("a", "a"), ("b", "a"), ("b", None), ("new", "b")]
    assert log_loss(grades.truth_probabilities, grades.weights) == pytest.approx(-2 * math.log(0.9 * 0.2 * 0.6 * 1e-15))


def test_the_worker_grades_without_importing_a_table_reader_or_the_report():
    script = "import sys, streamnb.worker; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "streamnb.evaluation.grading" in modules
    assert not modules & {"pyarrow", "matplotlib", "jinja2"}
