import json
import sys
from typing import get_args, get_type_hints
from unittest.mock import patch

import msgpack
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from streamnb.arrays.slices import Slices
from streamnb.errors import StreamnbError
from streamnb.samples.decoding import Decoder
from streamnb.samples.formats import FORMATS
from streamnb.settings import SampleSettings
from tests.samples.support import evidence, read, reasons

GOOD = b'{"label": "a", "n": 1}'
FRAME = b"\0\0\0\0\7"


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ([b""], "empty"),
        ([b"hello"], "not one json object"),
        ([b'{"a": "\xff"}'], "UTF-8"),
        ([b'{"a": undefined}', b"{'a': 1}"], "not one json object"),
        ([GOOD + GOOD], "not one json object"),
        ([b'{"a": [{}', b"{}]}", GOOD + b"\n" + GOOD], "not one json object"),
        ([b'{"a": "}', b'{"}', GOOD + GOOD], "not one json object"),
        ([FRAME + b"\x02\x04"], "Schema Registry"),
        ([b'{"a": "%b"}' % (b"x" * 2**20)], "samples.max_size"),
        ([b'{"a":' * 100_000 + b"1" + b"}" * 100_000], "samples.max_depth"),
    ],
    ids=lambda value: value if isinstance(value, str) else None,
)
def test_bad_values_keep_their_boundaries(bad, cause):
    samples = read([GOOD, *bad, GOOD])
    assert sorted(samples.problems) == list(range(1, len(bad) + 1))
    assert all(cause in problem.message for problem in samples.problems.values())
    assert evidence(samples, 0) == evidence(samples, len(bad) + 1) == {"n": 1}


def test_framing_spaces_and_tombstones():
    samples = read([FRAME + GOOD, b" \n" + GOOD + b"\r\n", None, b"null"])
    assert (samples.labels.tolist(), samples.skipped.tolist()) == ([0, 0, -1, -1], [False, False, True, False])
    assert reasons(samples) == {3: "not_an_object"}


def test_msgpack():
    good = msgpack.packb({"label": "a", "n": 0.5}, use_single_float=True)
    samples = read([good, good + good, good[:-1], msgpack.packb({1: 2}), b"\x81\x91\x01\x01"], format="msgpack")
    assert (evidence(samples), sorted(samples.problems)) == ({"n": 0.5}, [1, 2, 3, 4])


def test_the_settings_name_just_the_registered_formats():
    assert set(get_args(get_type_hints(SampleSettings)["format"])) == set(FORMATS)


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_reads_what_it_writes(name):
    sample = {"label": "é", "nested": {"n": [1, 2.5, None, True]}}
    decoder = Decoder(SampleSettings(format=name, registry="http://127.0.0.1"))
    assert decoder.parse(FORMATS[name].encode(sample)) == sample


def test_avro_without_its_extra_names_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "streamnb.samples.formats.schema_registry", raising=False)
    monkeypatch.setitem(sys.modules, "httpx", None)
    with pytest.raises(StreamnbError, match=r"streamnb\[registry\]"):
        Decoder(SampleSettings(format="avro", registry="http://127.0.0.1"))


def rows_of(packed):
    unpacker = msgpack.Unpacker()
    unpacker.feed(packed.data.tobytes())
    rows = [row for array in unpacker if isinstance(array, list) for row in array]
    return [row if isinstance(row, dict) else None for row in rows]


def parsed(value):
    try:
        found = json.loads(value)
        if isinstance(found, str) and found.startswith("{"):
            found = json.loads(found)
    except ValueError:
        return None
    return found if isinstance(found, dict) else None


OBJECTS = st.dictionaries(
    st.sampled_from(["a", "b", "é", 'q"', ""]), st.none() | st.integers(0, 9) | st.text("}{\n", max_size=3)
)
PIECES = st.lists(st.sampled_from(["{", "}", '"a"', ":", ",", "[", "]", '"', "\n", "1", "{}"]), max_size=6).map("".join)


@pytest.mark.parametrize("use_structs", [True, False])
@settings(max_examples=300)
@given(st.lists(st.lists(OBJECTS.map(json.dumps) | PIECES, max_size=5), max_size=4))
@example([['"{}"']])
def test_values_decode_together_as_they_do_apart(use_structs, batches):
    with patch("streamnb.samples.formats.json.USE_STRUCTS", use_structs):
        decoder = Decoder(SampleSettings())
    for values in batches:
        packed = decoder.decode(Slices.of([value.encode() for value in values]))
        assert rows_of(packed) == list(map(parsed, values))
