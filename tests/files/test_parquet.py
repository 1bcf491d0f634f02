import gzip
import io
from datetime import UTC, date, datetime, time, timedelta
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
        "_time": "2023-11-14 22:13:20.000000000Z",
    }


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_rows_are_numbered_across_row_groups(read, pack):
    rows = read(pack(parquet(label=["a"] * 5000, row=range(1, 5001))))
    assert {line: row["row"] for line, row in rows.items()} == {row: row for row in range(1, 5001)}


NOON = datetime(2026, 1, 5, 12, tzinfo=UTC)
TYPED = [
    (pa.timestamp("ms", "+01:00"), NOON, "2026-01-05 12:00:00.000Z"),
    (pa.timestamp("ms"), NOON, "2026-01-05 12:00:00.000"),
    (pa.timestamp("ms"), 2**62, None),
    (pa.date32(), 2**31 - 1, None),
    (pa.time32("ms"), time(9, 30), "09:30:00.000"),
    (pa.duration("ns"), timedelta(seconds=1.5), 1.5),
    (pa.float32(), 0.1, 0.1),
    (pa.float64(), float("-inf"), None),
    (pa.decimal128(30, 10), Decimal(0), 0),
    (pa.binary(), b"\xff\xd8", None),
    (pa.binary(2), b"\xff\xd8", "ffd8"),
    (pa.map_(pa.date32(), pa.duration("s")), [(date(2026, 1, 5), 5)], {"2026-01-05": 5}),
    (pa.map_(pa.bool_(), pa.string()), [(True, "a"), (True, "b")], {"true": "b"}),
]


@pytest.mark.parametrize(("kind", "value", "expected"), TYPED, ids=[str(kind) for kind, _, _ in TYPED])
def test_a_type_is_read_alike_at_any_depth(read, kind, value, expected):
    nested = pa.array([None, [None, {"x": value}]] * 20, pa.list_(pa.struct({"x": kind})))
    rows = read(parquet(label=["a"] * 40, top=pa.array([None, value] * 20, kind), nested=nested))
    assert rows[39] == {"label": "a", "top": None, "nested": None}
    assert rows[40] == {"label": "a", "top": expected, "nested": [None, {"x": expected}]}


@pytest.fixture
def folder(tmp_path):
    """Fills the folder `data` with files, by their paths."""

    def fill(files):
        for name, content in files.items():
            path = tmp_path / "data" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    return fill


def test_a_folder_is_one_table_with_its_partitions_as_columns(folder, opened, read):
    folder(
        {
            "_SUCCESS": b"",
            "_temporary/0/part-0.parquet": parquet(size=[0]),
            "README.md": b"# Mail",
            "label=a%2Fb/paid=true/.part-2.parquet.crc": b"crc",
            "label=a%2Fb/paid=true/part-10.parquet": parquet(size=["large"], text=["new"]),
            "label=a%2Fb/paid=true/part-2.parquet": parquet(size=[1]),
            "label=c/paid=__HIVE_DEFAULT_PARTITION__/000000_0": parquet(size=[3.5]),
        }
    )
    assert read(None) == {
        1: {"label": "a/b", "paid": True, "size": 1},
        2: {"label": "a/b", "paid": True, "size": "large", "text": "new"},
        3: {"label": "c", "paid": None, "size": 3.5},
    }
    file = opened(None)
    assert file.columns == ["size", "label", "paid", "text"]
    assert "'README.md'" in file.notes[0]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": b"label\na\n"}, "no Parquet files"),
        ({"a.parquet": parquet(label=["a"]), "b.parquet": b""}, "its part 'b.parquet' cannot be read"),
        ({"a.parquet": parquet(label=["a"]), "_delta_log/0.json": b"{}"}, "Delta Lake"),
    ],
)
def test_a_folder_that_would_be_misread_is_refused_before_any_row(folder, opened, files, message):
    folder(files)
    with pytest.raises(StreamnbError, match=message):
        opened(None)


def test_a_truncated_file_is_named(read):
    with pytest.raises(StreamnbError, match=r"data: .*Parquet"):
        read(parquet(label=["a"])[:-9])
