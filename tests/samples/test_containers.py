"""A word means the same wherever its container lies."""

import json
import uuid

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb.samples.channels import field_of
from tests.samples.support import evidence, read, reasons

ID = "3f2b8c1e-0000-4a5b-9c1d-7e6f5a4b3c2d"
HEADERS = [{"name": "From", "value": "kim"}, {"value": "lee", "name": "To"}]


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        ({"a": [{"b": "x"}, None, {"b": "y", "c": [{"d": 1}, {"d": 4}]}]}, {"a.b": ["x", "y"], "a.c.d": 2.5}),
        ({"a": [["x", "y"], [], [{"b": "z"}]]}, {"a": ["x", "y"], "a.b": ["z"]}),
        ({"a": [[1, 2], [3, 4]]}, {"a.0.0": 1, "a.0.1": 2, "a.1.0": 3, "a.1.1": 4}),
        ({"a": {ID: {"b": "x"}, "507f1f77bcf86cd799439011": {"b": "y"}}}, {"a.b": ["x", "y"]}),
        ({"a": {"360012345678": "x", 360012345679: "y", "0xAB12cd34ef": "z"}}, {"a": ["x", "y", "z"]}),
        ({"a": {"2026": 1, 404: 2, "deadbeef": 3}}, {"a.2026": 1, "a.404": 2, "a.deadbeef": 3}),
        ({"20260105": 1, ID: 2}, {"20260105": 1, ID: 2}),
        ({"a": HEADERS}, {"a.From": ["kim"], "a.To": ["lee"]}),
        (
            {"a": [{"id": 360012345678, "value": 3}, {"Key": "b.c", "Value": ["x"]}]},
            {"a.360012345678": 3, "a.b.c": ["x"]},
        ),
        ({"a": [{"id": 1, "key": "b", "value": {"int": 2}}]}, {"a.id": 1, "a.b.int": 2}),
        ({"a": [{"id": 1, "value": 2, "unit": 3, "rank": 4}]}, {"a.id": 1, "a.value": 2, "a.unit": 3, "a.rank": 4}),
        ({"a": {"name": "b", "value": 1}}, {"a.name": ["b"], "a.value": 1}),
        ({"a.b": 1, "a": {"b": 2}}, {"a.b": 1.5}),
    ],
)
def test_fields_are_named_without_their_places(sample, expected):
    samples = read([sample], labeled=False)
    assert (evidence(samples), samples.problems) == (expected, {})


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        ({"ignore": ["notes.by", "head.To"]}, {"notes.text": ["a", "b"], "head.From": ["kim"]}),
        ({"ignore": ["notes.*.by", "head"]}, {"notes.text": ["a", "b"]}),
        ({"only": ["notes.0.text", "head.1.value"]}, {"notes.text": ["a"], "head.To": ["lee"]}),
        ({"only": ["notes.text"], "fields": {"notes.text": "category"}}, {"notes.text": {"a", "b"}}),
        ({"only": ["notes.*.text"], "fields": {"notes": "record"}}, {"notes.0.text": ["a"], "notes.1.text": ["b"]}),
        ({"only": ["head.0"], "fields": {"head": "record"}}, {"head.0.name": ["from"], "head.0.value": ["kim"]}),
        ({"root": "notes.1"}, {"text": ["b"], "by": 2}),
    ],
)
def test_settings_name_a_value_with_its_place_or_without(chosen, expected):
    sample = {"notes": [{"text": "a", "by": 1}, {"text": "b", "by": 2}], "head": HEADERS}
    assert evidence(read([sample], labeled=False, **chosen)) == expected


@pytest.mark.parametrize(("path", "label"), [("head.0.value", "kim"), ("head.1.name", "To"), ("head.To", "lee")])
def test_a_label_in_an_array_is_found_and_is_no_evidence(path, label):
    samples = read([{"head": HEADERS, "n": 1}], label=path)
    assert samples.label_names == [label]
    assert [label.lower()] not in evidence(samples).values()


def test_the_samples_own_keys_are_never_ids():
    assert evidence(read([{"a": {"20260105": 1}}], labeled=False, root="a")) == {"20260105": 1}


def test_many_items_are_few_fields():
    items = [{"price": number, "sku": f"s{number % 7}"} for number in range(20_000)]
    by_id = {str(uuid.UUID(int=number)): item for number, item in enumerate(items)}
    samples = read([{"label": "a", "items": items}, {"label": "a", "items": by_id}])
    assert samples.problems == {}
    assert evidence(samples, 0)["items.price"] == evidence(samples, 1)["items.price"] == pytest.approx(9999.5)


VALUES = st.sampled_from(["a", "b c", 1, 200, 2.5, True, None, ["a", "d"], "2026-01-05 10:00", "2026-01-06 10:00"])
ITEMS = st.lists(st.dictionaries(st.sampled_from("xyz"), VALUES), max_size=6)


@settings(max_examples=200)
@given(st.lists(ITEMS, max_size=4))
def test_an_array_has_each_token_of_its_items_once_and_in_the_order_that_the_model_needs(arrays):
    whole = read([{"before": 1, "a": items, "after": 2} for items in arrays], labeled=False, scoring="auto").evidence
    for row, items in enumerate(arrays):
        apart = read([{"before": 1, "after": 2}, *({"a": item} for item in items)], False, "auto").evidence.tokens
        cells = slice(*whole.tokens.starts[row : row + 2])
        assert sorted(whole.tokens.hashes[cells]) == sorted(set(apart.hashes[: apart.starts[-1]]))
        columns = whole.tokens.columns[cells]
        for groups in (columns, field_of(columns)):
            assert np.count_nonzero(np.diff(groups)) + 1 == len(set(groups))
        numbered = whole.numbers.fields[slice(*whole.numbers.starts[row : row + 2])].tolist()
        assert numbered == [field for field in dict.fromkeys(field_of(columns).tolist()) if field in numbered]


@pytest.mark.parametrize(
    ("root", "wrap"),
    [
        ("after", lambda text: {"after": text}),
        ("Message.detail", lambda text: {"Message": json.dumps({"detail": text})}),
        ("Records.0.body", lambda text: {"Records": [{"body": text}]}),
        ("", lambda text: text),
    ],
)
def test_a_root_may_be_a_string_of_json(root, wrap):
    texts = [
        '{"id": 7, "label": "a", "n": 1, "m": NaN}',
        "no JSON",
        '{"id": 8, "label": "b", "n": [%s]}' % ("true," * 20_000 + "1"),
    ]
    samples = read([json.dumps(wrap(text)).encode() for text in texts], root=root)
    assert (evidence(samples), samples.labels.tolist()) == ({"n": 1}, [0, -1, -1])
    assert reasons(samples) == {1: "no_root" if root else "not_an_object", 2: "too_many_fields"}
    assert samples.ids().items() == [b"7", None, b"8"]
