from collections import Counter

import pytest

from streamnb.model import Model
from streamnb.settings.loading import settings_from
from tests.batches import batch_for
from tools.chaos.checker import MARK, check_answers, check_labels, labeled_sample


@pytest.mark.parametrize(
    ("learned", "findings"),
    [
        ([0, 1, 2, 3], []),
        ([0, 1, 3], ["labels lost: 1"]),
        ([0, 1, 2, 3, 3], ["labels counted twice: 1"]),
        ([0, 1, 2, 0], ["labels lost: 1", "labels counted twice: 1"]),  # Every class's total is right.
        ([0, 1, 2, 3, 4], ["labels learned beyond the saved offsets: 1"]),
    ],
)
def test_marks_tell_losses_from_repeats(learned, findings):
    model = Model(settings_from({"samples": {"fields": {MARK: "text"}}}))
    model.learn(batch_for(model, [labeled_sample(number) for number in learned], labeled=True))
    assert check_labels(model, records=4) == findings


@pytest.mark.parametrize(
    ("learned", "findings"),
    [
        ([0, 1, 1, 2], []),
        ([0, 1, 1, 1], ["labels lost: 1", "labels counted twice: 1"]),
        ([0, 1, 2], ["repeated labels skipped: 1"]),
    ],
)
def test_a_label_that_the_topic_holds_twice_must_count_twice(learned, findings):
    model = Model(settings_from({"samples": {"fields": {MARK: "text"}}}))
    model.learn(batch_for(model, [labeled_sample(number) for number in learned], labeled=True))
    assert check_labels(model, records=4, resent=1) == findings


@pytest.mark.parametrize(
    ("ids", "exactly_once", "findings"),
    [
        ([1, 0], True, []),
        ([0, 1, 1], False, []),
        ([0, 0], True, ["requests unanswered: 1", "answers repeated: 1"]),
        ([0, 1, 2], False, ["answers to no request: 1"]),
    ],
)
def test_ids_tell_missing_answers_from_repeated_ones(ids, exactly_once, findings):
    assert check_answers(Counter(ids), requests=2, exactly_once=exactly_once) == findings
