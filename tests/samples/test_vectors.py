import json
import math

import numpy as np
import pytest

from streamnb.samples.vectors import by_space
from tests.samples.support import evidence, read

RAMP = list(range(64))
LENGTH = math.hypot(*RAMP)


def directions(samples):
    return {
        (row, samples.plan.fields[space.field]): vector
        for space, rows, vectors in by_space(samples.vectors)
        for row, vector in zip(rows.tolist(), vectors, strict=True)
    }


@pytest.mark.parametrize(
    ("sample", "chosen"),
    [
        ({"v": RAMP}, {}),
        ({"v": np.arange(64, dtype=np.float32)}, {}),
        ({"v": [None, *RAMP[1:]]}, {}),
        ({"v": [math.nan, *RAMP[1:]]}, {"only": ["v.*"]}),
        ({"v": json.dumps(RAMP)}, {"fields": {"v": "vector"}}),
        ({"v": RAMP, "first": [1] * 64}, {"ignore": ["first.*"], "id": "v.5"}),
    ],
)
def test_a_vector_is_its_direction_and_its_length(sample, chosen):
    samples = read([{}, sample], labeled=False, **chosen)
    assert evidence(samples, 1) == {"v": pytest.approx(LENGTH, rel=1e-3)}
    assert list(directions(samples)) == [(1, "v")]
    assert directions(samples)[1, "v"] == pytest.approx(np.divide(RAMP, LENGTH), rel=1e-3)


@pytest.mark.parametrize(("value", "kind"), [(RAMP[:63], None), (RAMP, "record"), (RAMP, "number")])
def test_a_short_or_declared_array_is_a_field_for_each_place(value, kind):
    samples = read([{"v": value}], labeled=False, fields={"v": kind} if kind else {})
    assert (evidence(samples), samples.vectors) == ({f"v.{place}": place for place in value}, None)


def test_declared_vectors_may_be_short_repeated_or_unusable():
    values = [[3, 4], [0, 0], "none", 7, [1e300, 1e300], [{"x": 1}, 2]]
    rows = [{"a": {"v": value}} for value in values] + [{"a": [{"v": [2, 0]}, {"v": [0, 2]}, {"v": [9, 9, 9]}]}]
    found = directions(read(rows, labeled=False, fields={"a.v": "vector"}))
    half = math.sqrt(0.5)
    expected = {0: [0.6, 0.8], 5: [0, 1], 6: [half, half]}
    assert {row: vector[:2].tolist() for (row, _), vector in found.items()} == {
        row: pytest.approx(vector, abs=1e-3) for row, vector in expected.items()
    }
