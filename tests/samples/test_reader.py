import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.samples.support import evidence, read, reasons


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        ({"a": {"b": {"c": 1}}, "d.e": -2.5}, {"a.b.c": 1, "d.e": -2.5}),
        (
            {"a": "12.5", "b": "02134", "c": "-1e3", "d": "1e999", "e": "n/a"},
            {"a": 12.5, "b": ["02134"], "c": -1000, "d": ["1e999"], "e": ["n", "a"]},
        ),
        ({"a": True, "b": None, "c": "", "d": math.nan, "e": [], "f": {}}, {"a": {"true"}}),
        ({"a": ["New York", "12"], "b": [3, None, 2**63]}, {"a": ["New York", "12"], "b.0": 3, "b.2": 2**63}),
        ({"a": [{"n": 1}, {"n": 2, "t": "x"}]}, {"a.n": 1.5, "a.t": ["x"]}),
        ({"id": 1, "label": {"x": 1}, "_key": 1, "_ref": "1:2", "_weight": 2, "_time": 3, "a": {"id": 4}}, {"a.id": 4}),
    ],
)
def test_undeclared_values_go_by_their_form(sample, expected):
    assert evidence(read([sample], labeled=False)) == expected


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        ("number", "007", 7),
        ("category", 1.0, {"1"}),
        ("category", -0.25, {"-0.25"}),
        ("category", "Two Words", {"Two Words"}),
        ("category", ["a", "b", "a"], {"a", "b"}),
        ("text", "12.5", ["12", "5"]),
        ("text", 12, ["12"]),
        ("text", ["Two Words", "more"], ["two", "words", "more"]),
        ([1, "x", True], "1", {"1"}),
    ],
)
def test_declared_values(kind, value, expected):
    samples = read([{"a": value}], labeled=False, fields={"a": kind})
    assert (evidence(samples), samples.problems) == ({"a": expected}, {})


@given(st.integers(-(10**15) + 1, 10**15 - 1), st.integers(-20, 20), st.sampled_from(["{}e{}", "{}.0E{:+}"]))
def test_a_number_in_quotes_is_the_same_number(digits, power, form):
    text = form.format(digits // 10, power)
    assert evidence(read([{"a": text}], labeled=False)) == {"a": float(text)}


@given(st.integers(-(2**63), 2**64 - 1) | st.floats(allow_nan=False))
def test_every_size_of_number(number):
    assert evidence(read([{"a": number}], labeled=False)) == {"a": float(number)}


def test_labels_are_trimmed_text():
    samples = read([{"label": label, "a": 1} for label in (1, 1.0, "1", " 1 ", True, 2.5, "é", "e\u0301")])
    assert [samples.label_names[label] for label in samples.labels] == ["1"] * 4 + ["true", "2.5", "é", "é"]


def nested(depth):
    return 1 if depth == 0 else {"a": nested(depth - 1)}


@pytest.mark.parametrize(
    ("bad", "reason", "remedy"),
    [
        ([1], "not_an_object", "named fields"),
        ({"a": 1}, "no_label", "samples.label"),
        ({"label": " ", "a": 1}, "no_label", "samples.label"),
        ({"label": ["x", "y"], "a": 1}, "wrong_type", "one word"),
        ({"label": "x", "id": 1, "a": None}, "no_fields", "add one"),
        ({"label": "x", "n": "tall"}, "wrong_type", "samples.fields"),
        ({"label": "x", "n": [1, True]}, "wrong_type", "samples.fields"),
        ({"label": "x", "c": "z"}, "wrong_type", "'z' is not a category of 'c'"),
        ({"label": "x", "a": 1, "_weight": "heavy"}, "bad_weight", "from 0 to"),
        ({"label": "x", "a": 1, "_time": "noon"}, "wrong_type", "RFC 3339"),
        ({"label": "x", "a" * 2000: [1]}, "wrong_type", "rename"),
        ({"label": "x"} | nested(33), "too_deep", "samples.max_depth"),
        ({"label": "x", "a": [True] * 1001}, "too_many_fields", "samples.max_fields"),
        ({"label": "x", "a": [1] * 4097}, "too_many_fields", "4,096 numbers"),
        ({"label": "x", "a": [[1]] * 100_000}, "too_many_fields", "samples.max_fields"),
    ],
)
def test_a_bad_sample_is_refused_and_its_neighbours_are_unharmed(bad, reason, remedy):
    good = {"label": "y", "text": "fine", "n": 2}
    samples = read([good, bad, good], fields={"n": "number", "c": ["x", "y"]})
    assert reasons(samples) == {1: reason}
    assert remedy in samples.problems[1].message
    assert (samples.labels >= 0).tolist() == [True, False, True]
    assert evidence(samples, 0) == evidence(samples, 2) == {"text": ["fine"], "n": 2}


def test_samples_right_at_the_limits_are_read():
    rows = [{"label": "x"} | nested(32), {"label": "x", "a": [True] * 999, "v": [1] * 4096, "embedding": [0.5] * 5000}]
    assert read(rows, ignore=["embedding"]).problems == {}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"ignore": ["user", "*_at"]}, {"username", "n"}),
        ({"only": ["user", "n"], "ignore": ["user.age"]}, {"user.pin", "n"}),
    ],
)
def test_ignore_and_only(settings, expected):
    sample = {"user": {"age": 1, "pin": 2}, "username": 3, "made_at": 4, "n": 5}
    assert set(evidence(read([sample], labeled=False, **settings))) == expected


def test_an_envelope_with_filters_and_retractions():
    settings = {"root": "after", "label": "team.name", "key": ["id", "$.before.id"]}
    settings |= {"labeled_when": {"status": ["solved", "closed"]}, "retract_when": {"$.op": "d"}}
    ticket = {"id": 7, "team": {"name": "billing"}, "text": "hi"}
    samples = read(
        [{"op": "u", "after": ticket | {"status": status}} for status in ("solved", "open")]
        + [{"op": "d", "before": {"id": "7"}, "after": None}],
        **settings,
    )
    assert samples.problems == {}
    assert samples.skipped.tolist() == [False, True, False]
    assert samples.labels.tolist() == [0, -1, -1]
    assert samples.keys[0] == samples.keys[2] != 0
    assert evidence(samples) == {"text": ["hi"], "status": ["solved"]}


@pytest.mark.parametrize("labeled", [True, False])
def test_a_missing_root_is_named(labeled):
    assert reasons(read([{"label": "x", "a": 1}], labeled, root="data")) == {0: "no_root"}


def test_times():
    times = [1_800_000_000, 1_800_000_000_000, "2027-01-15T08:00:00Z", "1800000000"]
    assert read([{"label": "x", "a": 1, "_time": time} for time in times]).times.tolist() == [1.8e12] * 4
