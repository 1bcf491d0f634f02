import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamnb.model.answers.json import encode_answers
from streamnb.samples.batch import Positions
from tests.batches import batch_for
from tests.internals import model_of
from tests.model.support import learned, shares, tickets

SAMPLES = [{"label": "ok", "text": "fine hum"}] * 9 + [{"label": "fault", "text": "grinding hum"}] * 3


def encoded(classifier, requests, positions=None):
    model = model_of(classifier)
    samples = batch_for(model, requests, labeled=False)
    model.tune()
    return [value and json.loads(value) for value in encode_answers(samples, model.predict(samples), positions).items()]


def test_a_prediction_as_json():
    model = learned(SAMPLES, scoring="textbook", prior="empirical")
    positions = Positions(*np.array([[2], [10452], [0]]))
    assert encoded(model, [{"id": "t-2", "text": "hum"}], positions) == [
        {
            "id": "t-2",
            "label": "ok",
            "confidence": 0.762712,
            "familiarity": round(model.predict({"text": "hum"})[0].familiarity, 6),
            "probabilities": {"ok": 0.762712, "fault": 0.237288},
            "learned": 12,
            "_ref": "2:10452",
        }
    ]


JSON = st.recursive(
    st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


@given(JSON, JSON, st.text(st.sampled_from('a"\\\n<好\x00'), min_size=1, max_size=5).map("x{}x".format))
def test_ids_echoes_and_labels_come_back_as_sent(identifier, echoed, label):
    model = learned(
        [{"label": label, "text": "yes"}, {"label": "other", "text": "no"}], scoring="textbook", echo=["user.ref"]
    )
    (answer,) = encoded(model, [{"id": identifier, "user": {"ref": echoed}, "text": "yes"}])
    assert (answer["id"], answer["user.ref"], answer["label"]) == (identifier, echoed, label)


def test_an_invalid_request_keeps_its_id_and_harms_no_neighbour():
    model = learned(SAMPLES, fields={"n": "number"}, unlabeled_when={"ask": True})
    requests = [{"id": 1, "n": "tall", "ask": True}, {"id": 2}, {"id": 3, "text": "grinding", "ask": True}]
    invalid, skipped, good = encoded(model, requests)
    assert (invalid["id"], invalid["label"], invalid["reason"], invalid["probabilities"]) == (1, None, "invalid", {})
    assert "'n' is declared a number" in invalid["error"]
    assert (skipped, good["label"]) == (None, "fault")


def test_top_ranks_the_likeliest():
    model = learned(tickets(300, classes=7))
    asked = tickets(1, seed=1)[0]
    everything = shares(model, asked)
    assert list(everything.values()) == sorted(everything.values(), reverse=True) and len(everything) == 7
    assert list(model.predict(asked)[0].probabilities) == list(everything)[:3]
    assert model.predict(asked, top=0)[0].probabilities == {}


def test_min_confidence_abstains():
    unsure, sure = learned(SAMPLES, scoring="textbook", min_confidence=0.9).predict(
        [{"text": "hum"}, {"text": "fine fine"}]
    )
    assert (unsure.label, unsure.reason, sure.label, sure.reason) == (None, "low_confidence", "ok", None)


def test_a_threshold_favours_a_rare_class():
    hum, fine = learned(SAMPLES, scoring="textbook", thresholds={"fault": 0.2}).predict(
        [{"text": "hum"}, {"text": "fine"}]
    )
    assert (hum.label, hum.confidence, fine.label) == ("fault", hum.probabilities["fault"], "ok")


@pytest.mark.parametrize("scoring", ["auto", "textbook"])
@pytest.mark.parametrize(("prior", "fault"), [({"fault": 0.005}, 0.005), ("uniform", 0.5), ("smoothed", 4 / 14)])
def test_priors(scoring, prior, fault):
    assert shares(learned(SAMPLES, scoring=scoring, prior=prior), {})["fault"] == pytest.approx(fault)


def test_contributions_add_up_to_the_log_odds():
    model = learned(
        [{"label": "a", "text": "Café x", "n": n} for n in (1, 2)]
        + [{"label": "b", "text": "y z", "n": n} for n in (4, 6)],
        scoring="textbook",
    )
    answer = model.predict({"text": "café x x unknown", "n": 2.5, "_explain": 9})[0]
    assert [(part["field"], part["value"]) for part in answer.explanation] == [
        ("text", "x"),
        ("n", 2.5),
        ("text", "café"),
    ]
    odds = math.log(answer.probabilities["a"] / answer.probabilities["b"])
    assert sum(part["contribution"] for part in answer.explanation) == pytest.approx(odds, abs=1e-3)


def test_explanations_under_auto_scoring():
    model = learned(tickets(2000), explain=2)
    whole, partial, silent = model.predict(
        [{"text": "w1 c2w3 w5", "plan": "p4", "x": 1, "y": 1.5}, {"text": "w1 c1w3"}, {"text": "c1w3", "_explain": 0}]
    )
    assert {part["value"] for part in whole.explanation} == {"c2w3", "p4"}
    assert (partial.explanation[0]["value"], silent.explanation) == ("c1w3", None)


def test_describing_finds_what_tells():
    found = learned(
        [sample | {"serial": f"s{n}", "noise": n * 7919 % 13} for n, sample in enumerate(tickets(2000))]
    ).describe(5)
    fields = {field.name: field for field in found.fields}
    assert [fields[name].kinds for name in ("text", "plan", "x")] == [["text"], ["category"], ["number"]]
    assert (
        min(fields[name].worth for name in ("text", "plan", "x"))
        > 0.05
        > 0.01
        > max(fields["serial"].worth, fields["noise"].worth)
    )
    assert all(token.token.startswith(("c1w", "p")) for token in found.telling["1"])


def test_describing_a_model_without_tokens():
    samples = [sample | {"noise": n * 7919 % 13} for n, sample in enumerate(tickets(500))]
    useful, useless = learned(samples, scoring="textbook", only=["x", "noise"]).describe().fields
    assert (useful.name, useful.kinds) == ("x", ["number"])
    assert useful.worth > 0.05 > useless.worth
