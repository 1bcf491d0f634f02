import gzip
import os
from pathlib import Path

import pytest

from streamnb.errors import StreamnbError
from streamnb.files import Layout, SampleFile
from streamnb.settings import Settings

TEXTS = {
    "table": "label;text\nfood;Süd 5 €\n",
    "lines": '{"label": "food", "text": "Süd 5 €"}\n',
    "array": '[{"label": "food", "text": "Süd 5 €"}]',
    "fasttext": "__label__food Süd 5 €\n",
}


@pytest.mark.parametrize("form", TEXTS)
@pytest.mark.parametrize("encoding", ["cp1252", "UTF-16", "utf-16-be", "utf-8-sig", "gb18030"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_any_text_is_read_in_its_encoding(read, form, encoding, pack):
    rows = read(pack(TEXTS[form].encode(encoding)), encoding=encoding)
    assert list(rows.values()) == [{"label": "food", "text": "Süd 5 €"}]


def test_characters_are_whole_across_reads(read):
    rows = read(("label,text\n" + "a,請求書😀\n" * 5000).encode("utf-16"), encoding="utf-16")
    assert [row["text"] for row in rows.values()] == ["請求書😀"] * 5000


def test_a_recoded_pipe_yields_a_line_as_it_arrives():
    output, into = os.pipe()
    with os.fdopen(output, "rb"), os.fdopen(into, "wb", buffering=0) as pipe:
        pipe.write(TEXTS["lines"].encode("cp1252"))
        with SampleFile(Path(f"/dev/fd/{output}"), Settings(), Layout(encoding="cp1252")) as file:
            assert next(file.blocks()).row(0)["text"] == "Süd 5 €"


@pytest.mark.parametrize("form", TEXTS)
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-32"])
def test_text_that_is_not_utf8_names_the_option(read, form, encoding):
    try:
        [cause] = read(TEXTS[form].encode(encoding)).values()
    except StreamnbError as error:
        cause = str(error)
    assert "not UTF-8 text: name its encoding, such as --encoding" in cause


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("ansi?", "is unknown"), ("base64", "is unknown"), ("ascii", "not ascii text.*--encoding")],
)
def test_a_wrong_encoding_is_named(read, encoding, message):
    with pytest.raises(StreamnbError, match=message):
        read(TEXTS["table"], encoding=encoding)
