import gzip
import io
import zipfile
from datetime import date, datetime, timedelta

import openpyxl
import pytest

from streamnb.errors import StreamnbError

TABLE = [["label", "text"], ["a", "card"]]


def xlsx(formats=(), hidden=(), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
        for cell, number_format in formats:
            sheet[cell].number_format = number_format
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def edited(content, old, new):
    """The workbook with a change to its XML."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as target:
        assert any(old in source.read(name) for name in source.namelist())
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return file.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_sheet_gives_the_rows_that_its_csv_does(read, pack):
    rows = [
        ["Orders of March"],
        [],
        ["id", "Label", "size", "share", "paid", "at", "wait", "zip", "price", "note", "note"],
        [1, 1.0, 1.234, 0.12, True, datetime(2026, 1, 5), timedelta(hours=30), 2134, "1.200 €", " a_x000D_b ", "c"],
        [None, " "],
        [2, True, 20, "#DIV/0!", False, date(2026, 1, 6), None, "10115", "3,50 €"],
    ]
    text = (
        "Orders of March\n\nid,Label,size,share,paid,at,wait,zip,price,note,note\n"
        '1,1.0,1.234,12%,TRUE,2026-01-05 00:00:00,108000,02134,1200,"a\rb",c\n'
        "2,TRUE,20,#DIV/0!,FALSE,2026-01-06,,10115,3.50,,\n"
    )
    found = read(pack(xlsx([("D4", "0%"), ("H4", "00000"), ("Z90", "0.0")], Orders=rows)))
    assert list(found) == [4, 6]
    assert list(found.values()) == list(read(text).values())


def test_a_table_may_stand_anywhere_on_its_sheet(read):
    rows = read(xlsx(Data=[["Title"], *([None] * 6 + row for row in TABLE)]))
    assert {name: value for name, value in rows[3].items() if value} == {"label": "a", "text": "card"}


def test_a_wrongly_stated_size_loses_no_row(read):
    assert read(edited(xlsx(Data=TABLE), b'ref="A1:B2"', b'ref="A1:A1"')) == {2: {"label": "a", "text": "card"}}


def test_the_one_sheet_with_the_label_is_taken_and_named(opened):
    file = opened(xlsx(hidden=["Old"], Old=TABLE, Notes=[["Exported in March"]], Data=TABLE))
    assert file.columns == ["label", "text"]
    assert "only the sheet 'Data'" in file.notes[0]


def test_between_sheets_that_both_fit_the_user_chooses(read):
    content = xlsx(March=TABLE, April=[["label"], ["b"]])
    assert read(content, sheet="april") == {2: {"label": "b"}}
    with pytest.raises(StreamnbError, match="one of 'March', 'April' with --sheet"):
        read(content)
    with pytest.raises(StreamnbError, match=r"no sheet 'May'.*'March', 'April'"):
        read(content, sheet="May")


def test_an_overlong_row_costs_only_itself(read):
    rows = read(xlsx(Data=[*TABLE, ["x" * 30_000] * 3, ["b", "bug"]]), samples={"max_size": "1KB"})
    assert "too long" in rows[3]
    assert rows[4] == {"label": "b", "text": "bug"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (edited(xlsx(Data=TABLE), b"card", b"x" * 9_000_000), "unpacks to 8 MB.*100 times.*CSV"),
        (edited(xlsx(Data=TABLE), b"</row></sheetData>", b""), "damaged"),
        (xlsx(Data=TABLE)[:-99], "cut short"),
        (xlsx(), "no sheet"),
    ],
    ids=["swollen", "broken", "short", "empty"],
)
def test_a_workbook_that_cannot_be_read_names_the_cause(read, content, message):
    with pytest.raises(StreamnbError, match=message):
        read(content)
