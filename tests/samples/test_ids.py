"""Ids as JSON, against msgspec."""

import msgspec
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.samples.support import read

INTEGERS = st.integers(-(2**63), 2**64 - 1)
TEXTS = st.text() | st.text('a"\\/\0\n\x1f \x7fé\u2028🎉', max_size=40)
SCALARS = st.none() | INTEGERS | TEXTS | st.booleans() | st.floats() | st.binary()
IDS = SCALARS | st.lists(SCALARS, max_size=3) | st.dictionaries(st.text("abc", max_size=2), SCALARS, max_size=3)


@settings(max_examples=300)
@given(st.lists(IDS, max_size=20))
@example([0, -1, -32, 127, 2**63 - 1, 2**63, 2**64 - 1, -(2**63), 10**19 - 1, 10**19])
@example([-(2**63)] * 100)
@example([*map(chr, range(256)), "", "x" * 70_000, "x" * 70_000 + '"'])
def test_an_id_is_written_as_msgspec_writes_it(ids):
    samples = read([{"id": id} for id in ids], labeled=False)
    assert samples.ids().items() == [None if id is None else msgspec.json.encode(id) for id in ids]


def test_common_ids_never_become_python_objects(monkeypatch):
    samples = read([{"id": id} for id in (7, -7, 2**63, "t-1", "é", None)], labeled=False)
    monkeypatch.delattr("streamnb.arrays.slices.Slices.lines")
    assert samples.ids().items() == [b"7", b"-7", b"9223372036854775808", b'"t-1"', '"é"'.encode(), None]
