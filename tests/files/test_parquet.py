import gzip
import io
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamnb.errors import StreamnbError


def parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, row_group_size=1500)
    return file.getvalue()


def test_types_become_their_json(read):
    content = parquet(
        Label=pa.array(["a"]).dictionary_encode(),
        single=pa.array([0.1], pa.float32()),
        gap=[float("nan")],
        price=[Decimal("1.25")],
        day=[date(2024, 3, 1)],
        raw=[b"text"],
        user=[{"plan": "pro", "tags": ["x"]}],
        counts=pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int64())),
        _time=pa.array([datetime.fromtimestamp(1_700_000_000, UTC)], pa.timestamp("ns", "UTC")),
        __index_level_0__=[7],
    )
    assert read(content)[1] == {
        "label": "a",
        "single": 0.1,
        "gap": None,
        "price": 1.25,
        "day": "2024-03-01",
        "raw": "text",
        "user": {"plan": "pro", "tags": ["x"]},
        "counts": {"a": 1},
        "_time": 1_700_000_000_000,
    }


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_rows_are_numbered_across_row_groups(read, pack):
    rows = read(pack(parquet(label=["a"] * 5000, row=range(1, 5001))))
    assert {line: row["row"] for line, row in rows.items()} == {row: row for row in range(1, 5001)}


def test_bytes_that_are_no_text_must_be_ignored(read):
    content = parquet(label=["a"], photo=[b"\xff\xd8"])
    with pytest.raises(StreamnbError, match=r"'photo'.*--ignore"):
        read(content)
    assert read(content, ignore=["photo"]) == {1: {"label": "a", "photo": None}}


def test_a_truncated_file_is_named(read):
    with pytest.raises(StreamnbError, match=r"data: .*Parquet"):
        read(parquet(label=["a"])[:-9])
