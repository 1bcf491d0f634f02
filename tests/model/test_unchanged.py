"""Debezium's placeholder stands for what the key had taught."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb import Classifier
from streamnb.samples.odd_values import PLACEHOLDER
from tests.model.support import statistics_of

EVENTS = st.fixed_dictionaries(
    {
        "id": st.sampled_from([1, 2, None]),
        "label": st.sampled_from("ab"),
        "_weight": st.sampled_from([1, 1, 1, 0]),
        "n": st.integers(0, 3),
        "body": st.sampled_from(["refund my invoice", "it crashes", 7, None, PLACEHOLDER, PLACEHOLDER]),
        "tags": st.sampled_from([["x", "y"], ["z"], [PLACEHOLDER]]),
    }
)


def written_out(events):
    latest = {}
    for event in events:
        before = latest.get(event["id"], {})
        whole = {name: before.get(name) if PLACEHOLDER in str(value) else value for name, value in event.items()}
        if event["id"]:
            latest[event["id"]] = whole if event["_weight"] else {}
        yield whole


@pytest.mark.parametrize("scoring", ["auto", "textbook"])
@settings(max_examples=60)
@given(st.lists(EVENTS, max_size=14), st.integers(1, 14))
def test_it_teaches_what_the_whole_row_would(scoring, events, step):
    models = [Classifier(key="id", scoring=scoring) for _ in range(2)]
    for model, rows in zip(models, (events, list(written_out(events))), strict=True):
        for first in range(0, len(rows), step):
            model.learn(rows[first : first + step])
    assert statistics_of(models[0]) == pytest.approx(statistics_of(models[1]), abs=1e-9)


def test_it_is_no_evidence_in_a_request():
    model = Classifier()
    model.learn([{"label": "a", "body": "value unavailable"}, {"label": "b", "body": "fine"}])
    assert model.predict({"body": PLACEHOLDER})[0].reason == "no_evidence"
