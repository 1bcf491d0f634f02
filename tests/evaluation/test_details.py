import numpy as np
import pytest
from sklearn import metrics

from streamnb.evaluation.details import MAX_SEGMENTS, Details
from streamnb.evaluation.trial import ScoredBlock
from streamnb.files import Block
from tests.evaluation.graded import graded

ROWS = 1500
CHANCE = np.random.default_rng(0)
SPAM = CHANCE.random(ROWS)
IS_SPAM = CHANCE.random(ROWS) < SPAM
RIGHT = (SPAM > 0.5) == IS_SPAM
CONFIDENCE = np.maximum(SPAM, 1 - SPAM)


@pytest.fixture(scope="module")
def details():
    details = Details()
    for rows in np.arange(ROWS).reshape(-1, 5):
        truths = np.where(IS_SPAM[rows], "spam", "ham")
        block = Block.of([{"row": row} for row in rows.tolist()], rows + 1)
        both = np.c_[1 - SPAM, SPAM][rows]
        grades = graded(truths, [{"ham": ham, "spam": spam} for ham, spam in both])
        details.add(ScoredBlock(block, grades, both, familiarity=both[:, 0]))
    return details


def test_the_learning_curve_stays_short_and_exact(details):
    rows, _, so_far = details.learning()
    assert rows[-1] == ROWS
    assert len(rows) <= MAX_SEGMENTS
    assert so_far == pytest.approx([RIGHT[: int(end)].mean() for end in rows])


def test_the_curves_tell_what_a_threshold_would_do(details):
    overall = details.confidence_curve()
    spam = details.class_curve("spam", IS_SPAM.sum())
    assert overall.coverage[80] == pytest.approx((CONFIDENCE >= 0.8).mean())
    assert overall.precision[80] == pytest.approx(RIGHT[CONFIDENCE >= 0.8].mean())
    assert spam.precision[25] == pytest.approx(metrics.precision_score(IS_SPAM, SPAM >= 0.25))
    assert spam.recall[25] == pytest.approx(metrics.recall_score(IS_SPAM, SPAM >= 0.25))


def test_the_most_confident_mistakes_are_kept(details):
    worst = np.argsort(-CONFIDENCE * ~RIGHT)[:20]
    assert [(each.line, each.row) for each in details.mistakes] == [(row + 1, {"row": row}) for row in worst]
