import bz2
import gzip
import io
import lzma
import pickle
import zipfile

import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.orc
import pytest
import zstandard

from streamnb.errors import StreamnbError

CSV = b"label,x\na,1\n"
TABLE = pa.table({"label": ["a"]})


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def zipped(name, content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, content)
    return file.getvalue()


FOREIGN = [
    ("ARFF", "% about\n\n" * 2 + "@RELATION r\n@attribute x numeric\n@data\n1\n"),
    ("ARFF", "% a long licence, of many lines\n" * 600 + "@relation r\n@data\n1\n"),
    ("libsvm", "1 1:5 2:86\n0 1:7 2:12\n"),
    ("libsvm", gzip.compress(b"# made up\n+1 qid:3 10:0.5 12:1e-3 # a\r\n-1\r\n1,2 4:1\r\n")),
    ("libsvm", "1 " + " ".join(f"{index}:0.25" for index in range(2000)) + "\n"),
    ("Vowpal Wabbit", "1 | price:.23 sqft:.25\n"),
    ("Vowpal Wabbit", "-1 2.0 'first|words card charged |user pro\n"),
    ("Vowpal Wabbit", "1 |text card charged\n"),
    ("XML", '<?xml version="1.0"?><rows/>'),
    ("XML", "<rows>\n  <row label='a'/>\n</rows>\n"),
    ("HTML", "\ufeff<!DOCTYPE html>\n<title>Sign in</title>\n"),
    ("PDF", b"%PDF-1.7\n%\xe2\xe3"),
    ("xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"),
    ("xlsb", zipped("xl/workbook.bin", "")),
    ("ods", zipped("mimetype", "application/vnd.oasis.opendocument.spreadsheet")),
    ("zip archive of 'rows.csv'", zipped("rows.csv", CSV)),
    ("bz2", bz2.compress(CSV)),
    ("xz", lzma.compress(CSV)),
    ("zstd", zstandard.compress(CSV)),
    ("Avro", written(lambda file: fastavro.writer(file, "string", ["a"]))),
    ("Feather", written(lambda file: pa.ipc.new_file(file, TABLE.schema).close())),
    ("Arrow", written(lambda file: pa.ipc.new_stream(file, TABLE.schema).close())),
    ("ORC", written(lambda file: pa.orc.write_table(TABLE, file))),
    ("SQLite", b"SQLite format 3\0\x10\0"),
    ("pickle", pickle.dumps([{"label": "a"}])),
    ("pickle", pickle.dumps([{"label": "a"}], 2)),
    ("npy", written(lambda file: np.save(file, np.ones(3)))),
]


@pytest.mark.parametrize(("name", "content"), FOREIGN, ids=[name for name, _ in FOREIGN])
def test_a_format_that_is_not_read_is_refused_by_its_name(opened, name, content):
    with pytest.raises(StreamnbError, match=f"it is .*{name}.*which is not read: ."):
        opened(content, label="first", header=False)


@pytest.mark.parametrize(
    "line",
    [
        "ORCID,name",
        "PAR1,PAR2",
        "BZh9,x",
        "% done,@relation x",
        "<DATE>\t<TIME>",
        "<html><p>win</p></html>,spam",
        "<b>win</b> now,spam",
        "1 10:30 11:45",
        "1\t2:1",
        "1 | hello there",
        "1 |kim |ny",
        "12 Main|New York",
        "1|price:5",
        "__label__a,hello there",
    ],
)
def test_a_table_that_only_resembles_one_is_read(opened, line):
    file = opened(f"{line}\n" * 5, label="first", header=False)
    assert file.columns[:2] == ["column1", "column2"]
