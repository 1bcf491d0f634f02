import gzip
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamnb.errors import StreamnbError

ROWS = [{"label": "a", "text": "café", "size": 1.5}, {"label": "b", "nested": {"big": 2**63}, "tags": ["x"]}]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)

FORMS = {
    "lines": LINES,
    "gzip": gzip.compress(LINES.encode()),
    "windows": "\ufeff" + LINES.replace("\n", "\r\n"),
    "blank lines": "\n" + LINES.replace("\n", "\n \t\r\n\n"),
    "array": json.dumps(ROWS),
    "indented array": "\ufeff" + json.dumps(ROWS, indent=2),
    "gzipped array": gzip.compress(json.dumps(ROWS).encode()),
    "jq": "\n".join(json.dumps(row, indent=2) for row in ROWS),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_json_gives_the_same_rows(read, form):
    assert list(read(FORMS[form]).values()) == ROWS


def test_line_numbers_hold_across_blocks(read, monkeypatch):
    monkeypatch.setattr("streamnb.files.documents.BLOCK_BYTES", 100)
    rows = read("".join(f'{{"line": {line}}}\n' if line % 7 else "\n" for line in range(1, 300)))
    assert rows == {line: {"line": line} for line in range(1, 300) if line % 7}


def test_a_bad_line_costs_only_itself(read):
    rows = read('oops\n{"a": 1}\n{"a":\n2}\n{"a": 3}', name="data.jsonl")
    assert [line for line, row in rows.items() if isinstance(row, str)] == [1, 3, 4]
    assert (rows[2], rows[5]) == ({"a": 1}, {"a": 3})


def test_an_overlong_line_is_refused_without_being_held(opened):
    content = gzip.compress(b'{"a": "' + b"x" * 40_000_000 + b'"}\n{"a": 2}\n', 1)
    tracemalloc.start()
    file = opened(content)
    blocks = list(file.blocks())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15_000_000
    assert file.decode(blocks[0]).problems[0].reason == "too_large"
    assert (blocks[-1].lines[-1], blocks[-1].row(-1)) == (2, {"a": 2})


@pytest.mark.parametrize("ending", [', {"label": ', ', {"label": "a', "", ",", " {}]", ", oops]"])
def test_a_broken_array_says_how_far_it_was_whole(read, ending):
    with pytest.raises(StreamnbError, match="broken after 2 items"):
        read(json.dumps(ROWS)[:-1] + ending)


@pytest.mark.parametrize("form", ["[{0}, {0}]", "{0}\n\ufeff{0}"])
def test_an_odd_value_costs_neither_the_item_nor_the_file(opened, form):
    item = '{\n"a": [NaN, -Infinity], "wei": 250000000000000000000, "cut": "x\\ud83d", "raw": "a\tb\nc"}'
    [block] = opened(form.format(item)).blocks()
    rows = [json.loads(value, parse_constant=lambda _: None) for value in block.values.items()]
    assert rows == [{"a": [None, None], "wei": 250 * 10**18, "cut": "x\ud83d", "raw": "a\tb\nc"}] * 2


TEXTS = st.text('a"\\],\né😀', max_size=20)
VALUES = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(-1e30, 1e30) | TEXTS


@given(st.lists(st.dictionaries(TEXTS, VALUES, max_size=3), max_size=4), st.integers(1, 9), st.booleans())
def test_items_are_whole_wherever_the_reads_end(read, monkeypatch, rows, piece, escaped):
    monkeypatch.setattr("streamnb.files.items.BLOCK_BYTES", piece)
    assert list(read(json.dumps(rows, ensure_ascii=escaped)).values()) == rows


@pytest.mark.parametrize("value", ["[" * 90_000 + "]" * 90_000, json.dumps("x" * 2_000_000)], ids=["deep", "long"])
def test_an_item_that_would_exhaust_memory_stops_the_reader(read, value):
    with pytest.raises(StreamnbError, match="item 2 is too large or too deeply nested"):
        read(f'[{{"a": 1}}, {{"a": {value}}}]', samples={"max_size": "1KB"})
