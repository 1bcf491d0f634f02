import csv
import gzip
import io

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from streamnb.errors import StreamnbError

CLEAN = 'id,label,text,size\n1,spam,"win, now",1.5\n2,ham,see you,20\n3,ham,café,\n'
ROWS = [
    {"id": 1, "label": "spam", "text": "win, now", "size": "1.5"},
    {"id": 2, "label": "ham", "text": "see you", "size": "20"},
    {"id": 3, "label": "ham", "text": "café", "size": None},
]


def separated(separator):
    return CLEAN.replace(",", separator).replace(f"win{separator}", "win,")


RESAVED = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "semicolons": separated(";"),
    "tabs": separated("\t"),
    "bars": separated("|"),
    "space after comma": separated(", "),
    "decimal comma": separated(";").replace("1.5", "1,5"),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip("\n"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "title": "Messages of March\n\n" + CLEAN,
    "padded title": "Messages,,,\nExported,2024,,\n,,,\n" + CLEAN,
    "group names": "about,about,,content\n" + CLEAN,
    "separator line": "sep=;\n" + separated(";"),
    "header case": CLEAN.replace("id,label", "ID , Label"),
    "missing as NA": CLEAN.replace("café,", "café,NA"),
    "spaces": 'id label text      size\n 1 spam  "win, now" 1.5\n 2 ham "see you"  20 \n 3 ham café  NA\n',
}


@pytest.mark.parametrize("form", RESAVED)
def test_a_resaved_table_gives_the_same_rows(read, form):
    assert list(read(RESAVED[form]).values()) == ROWS


@given(
    st.lists(st.text("ab \"',;\t|\né", min_size=1).map("x{}y".format), min_size=2, max_size=8), st.sampled_from(",;\t")
)
def test_it_reads_what_a_csv_writer_wrote(read, texts, separator):
    # Between tabs, a quoted cell with tabs and line breaks looks just like rows with stray quotes.
    assume(separator != "\t" or not any("\t" in text and "\n" in text for text in texts))
    table = io.StringIO()
    csv.writer(table, delimiter=separator).writerows([("text", "label"), *((text, "a") for text in texts)])
    assert [row["text"] for row in read(table.getvalue()).values()] == texts


def test_rows_keep_their_line_numbers_past_cells_with_line_breaks(read):
    rows = read('label,text\na,"one\ntwo"\n\nb,too,many\nb\nlabel,text\nc,fine\na,ok\n')
    assert list(rows) == [2, 5, 6, 7, 8, 9]
    assert rows[2]["text"] == "one\ntwo"
    assert "2 columns and this row 3" in rows[5]
    assert "repeats the header" in rows[7]
    assert rows[8] == {"label": "c", "text": "fine"}


def test_an_unclosed_quote_swallows_no_other_row(read):
    rows = read('label,text,size\na,x,1\na,"open,1\n' + "b,y,2\n" * 5000)
    assert "3 columns and this row 2" in rows.pop(3)
    assert len(rows) == 5001
    assert rows[5003] == {"label": "b", "text": "y", "size": "2"}


def test_stray_quotes_between_tabs_are_text(read):
    rows = read('ham\t"so he said\nspam\twin\nham\tthe end"\n', label="first", header=False)
    assert [row["column2"] for row in rows.values()] == ['"so he said', "win", 'the end"']


def test_a_cell_may_be_as_long_as_a_message(read):
    assert len(read(f"label,text\na,{'x' * 500_000}\n")[2]["text"]) == 500_000


def test_one_column_is_not_split(read):
    rows = read("text\nwin cash\nsee you\nhi, all\n", labeled=False, fields=["text"])
    assert [row["text"] for row in rows.values()] == ["win cash", "see you", "hi, all"]
    assert read("win cash\n", labeled=False, header=False, fields=["column2"], samples={"label": "column1"}) == {
        1: {"column2": "win cash"}
    }


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "1.234,5", "1.234"], ["1.5", "1234.5", "1234"]),
        (["1.5", "1,234.5", "1,234"], ["1.5", "1234.5", "1234"]),
        (["1 234,5", "0,125"], ["1234.5", "0.125"]),
        (["1.234", "2.500"], ["1.234", "2.500"]),
        (["\u22125", "(1,234.5)", "7-", "１２"], ["-5", "-1234.5", "-7", "12"]),
        (["02134", "7"], ["02134", "7"]),
        (["1,5", "words", "more words"], ["1,5", "words", "more words"]),
        (["TRUE", "false", "#N/A", "None"], [True, False, None, "None"]),
    ],
)
def test_cells_become_the_values_they_stand_for(read, cells, expected):
    rows = read("label;x\n" + "".join(f"a;{cell}\n" for cell in cells))
    assert [row["x"] for row in rows.values()] == expected


AMOUNTS = {
    "$1,234.50": "1234.50",
    "-3,13\xa0€": "-3.13",
    "€ 5": "5",
    "(£12)": "-12",
    "$ (1,200.00)": "-1200.00",
    "-$4.20": "-4.20",
    "€-4,20": "-4.20",
    "4,20- €": "-4.20",
    "$.99": "0.99",
    "CHF 1’200.–": "1200.00",
    "12,- Kč": "12.00",
    "R$ 5,00": "5.00",
    "5,00 $ US": "5.00",
    "₹1,23,456.50": "123456.50",
    "500円": "500",
    "5kr": "5",
    "Rs.500": "500",
    "USD12.50": "12.50",
    "12 EUR": "12",
    "PHP 80.00": "80.00",
    "12 %": "0.12",
    "-0,7%": "-0.007",
    "100%": "1",
}
CODES = ["CAD1204", "EUR-12", "SEK 007", "PHP 8", "R2", "ABC 12", "B$2", "5 kg", "$5 off", "$5-$10", "$", "10-20%"]


@pytest.mark.parametrize(("cell", "expected"), [*AMOUNTS.items(), *zip(CODES, CODES, strict=True)])
def test_an_amount_is_a_number_and_a_code_is_not(read, cell, expected):
    assert read(f"label;x\na;{cell}\n")[2]["x"] == expected


@given(
    st.integers(-(10**10), 10**10),
    st.sampled_from(["${}", "{} €", "GBP {}", "{}zł"]),
    st.sampled_from([",.", ".,", " ,", "'."]),
)
def test_an_amount_keeps_its_value_in_any_notation(read, cents, unit, marks):
    figure = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert float(read(f"label;x\na;{unit.format(figure)}\n")[2]["x"]) == cents / 100


def test_amounts_stay_text_among_words_in_the_label_and_where_declared(read):
    rows = read("label,note,tier\n$5,$5,$5\n$9,free,$9\n", samples={"fields": {"tier": "category"}})
    assert rows[2] == {"label": "$5", "note": "$5", "tier": "$5"}


def test_columns_of_one_name_are_a_list_of_their_filled_cells(read):
    rows = read("label,Tags,size,Tags\na,web,1,crash\nb,,2,dark\nc,,3,\n", samples={"fields": {"tags": "text"}})
    assert [row["tags"] for row in rows.values()] == [["web", "crash"], ["dark"], None]


def test_a_repeated_label_must_agree_and_the_first_id_counts(read):
    rows = read("id,label,id,label\n1,a,7,a\n,,8,b\n3,a,9,b\n")
    assert list(rows.values()) == [{"id": 1, "label": "a"}, {"id": 8, "label": "b"}, {"id": 3, "label": ["a", "b"]}]


def test_a_decimal_comma_is_understood_far_down_the_file(read):
    assert read("label;x\n" + "a;1\n" * 3000 + "a;2,5\n")[3002]["x"] == "2.5"


def test_labels_survive_a_spreadsheet(read):
    rows = read("label,x\n1.0,a\nTRUE,a\n1.10,a\n01,a\n")
    assert [row["label"] for row in rows.values()] == ["1", "true", "1.10", "01"]


def test_na_is_a_value_in_the_label_and_in_a_declared_list(read):
    rows = read("label,region,other\nNA,NA,NA\n", samples={"fields": {"region": ["EU", "NA"]}})
    assert rows == {2: {"label": "NA", "region": "NA", "other": None}}


@pytest.mark.parametrize(
    ("content", "layout", "message"),
    [
        ("kind,text\na,b\n", {}, r"no column 'label'.*--label.*'kind', 'text'"),
        (CLEAN, {"ignore": ["sise"]}, r"no column 'sise' to ignore.*'size'"),
        ("ham\thello\nham\tbye\n", {"label": "first"}, "--no-header"),
        ("label;x\na;1,234\nb;2,500\n", {}, "'1,234' in column 'x' may be 1.234 or 1234"),
        ("label;x\na;800\nb;2.500\n", {}, "'2.500' in column 'x' may be 2.500 or 2500"),
        ("label,x\na,950 €\nb,1.200 €\n", {}, "'1.200 €' in column 'x' may be 1.200 or 1200"),
        (gzip.compress(CLEAN.encode())[:-12], {}, "cut short"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(read, content, layout, message):
    with pytest.raises(StreamnbError, match=message):
        read(content, **layout)
