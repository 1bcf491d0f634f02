"""One odd value never costs the record, and a refused request keeps its id."""

import json
import math
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from streamnb.arrays.slices import as_bytes
from streamnb.arrays.texts import is_utf8
from tests.samples.support import evidence, numbers_of, read, reasons

TEXTS = st.text(st.characters() | st.sampled_from("\ud83d\ude00\\u"), max_size=5)
SCALARS = st.none() | st.booleans() | st.floats() | st.integers(-(10**500), 10**500) | TEXTS
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS | st.integers(), inner), max_leaves=6
)


@settings(max_examples=200)
@given(VALUES)
@example({-1000000: False, -1000001: 0.0})
def test_whatever_pythons_json_writes_is_read(value):
    sample = {"label": "a", "odd": value, "n": 1}
    for rows in ([sample], [json.dumps(sample).encode()]):
        samples = read(rows * 3)
        assert (samples.problems, numbers_of(samples, 1)["n"]) == ({}, 1)


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        (
            b'"a": NaN, "b": -Infinity, "c": 1e999, "n": "Infinity", "d": 1' + b"0" * 5000,
            {"b": -math.inf, "c": math.inf},
        ),
        (b'"a": 250000000000000000000', {"a": 2.5e20}),
        (b'"a": "one\ttwo\nthree"', {"a": ["one", "two", "three"]}),
        (b'"a": "cut \\ud83d", "b": "\\\\ud83d \\ud83d\\ude00"', {"a": ["cut", "\ufffd"], "b": ["ud83d", "😀"]}),
    ],
)
@pytest.mark.parametrize("start", [b"", "\ufeff".encode()])
def test_what_the_standard_lacks(start, members, expected):
    samples = read([start + b"{%b}" % members], labeled=False, fields={"n": "number"})
    assert (evidence(samples), samples.problems) == (expected, {})


def test_an_integer_past_64_bits_is_exact_as_an_id_key_and_label():
    numbers = [2**64, 2**64 + 1, -(10**30)]
    samples = read([b'{"id": %d, "label": %d, "n": 1}' % (number, number) for number in numbers], key="id")
    assert [int(id) for id in samples.ids().items()] == list(map(int, samples.label_names)) == numbers
    assert len(set(samples.keys)) == 3


def test_names_that_are_not_text():
    sample = {5: 1, -2: 2, b"a": 3, b"\xff": 4, None: 5, (1, 2): {"x": 6}}
    assert evidence(read([sample], labeled=False)) == {"5": 1, "-2": 2, "a": 3}


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("true", [True, "True", "TRUE", np.True_, [True]]),
        ("1", [1, 1.0, "1.0", Decimal("1.00"), np.float32(1), ["1"]]),
        ("0.1", [0.1, "0.1", np.float32(0.1)]),
        ("1.10", ["1.10"]),
        ("01", ["01"]),
    ],
)
def test_a_label_is_one_class_in_all_its_forms(name, spellings):
    assert read([{"label": label, "n": 1} for label in spellings]).label_names == [name]


@pytest.mark.parametrize(
    ("members", "reason"),
    [
        (b'"a": {"id": 1}, "b": [{"id": 2}], "c": "\\"id\\": 3", "id": "t-1", "d": "cut', "malformed"),
        (b'"a": undefined, "b": "\xff", "id" : "t-1"}}', "malformed"),
        (b'"a": "%b", "id": "t-1"}}' % (b"x" * 2**20), "too_large"),
        (b'"a": %b, "id": "t-1"}}' % (b"[" * 40 + b"]" * 40), "too_deep"),
        (b'"a": %b, "id": "t-1"}}' % (b"[" * 5000 + b"]" * 5000), "too_deep"),
        (b'"a": [%b1], "id": "t-1"}}' % (b"true," * 20_000), "too_many_fields"),
        (b'"%b": 1, "id": "t-1"}}' % (b"x" * 2000), "wrong_type"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_request_keeps_its_id(members, reason):
    samples = read([b'{"id": 0, "data": {' + members], labeled=False, root="data")
    assert (reasons(samples), samples.ids().items()) == ({0: reason}, [b'"t-1"'])


def test_a_filter_reads_a_record_that_is_past_a_limit():
    rows = [{"a": [True] * 20_000, "label": "x", "status": status} for status in ("solved", "open")]
    samples = read(rows, labeled_when={"status": "solved"})
    assert (reasons(samples), samples.skipped.tolist()) == ({0: "too_many_fields"}, [False, True])


@settings(max_examples=500)
@given(st.lists(st.sampled_from(b"a\x80\x8f\x90\x9f\xa0\xbf\xc1\xc2\xe0\xed\xef\xf0\xf4\xf5"), max_size=5).map(bytes))
def test_utf8_is_told_as_python_tells_it(data):
    assert is_utf8.py_func(as_bytes(data), 0, len(data)) == (data.decode(errors="ignore").encode() == data)
