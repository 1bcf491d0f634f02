"""Tells a file's format by its first bytes, and refuses by name the formats that are not read."""

import re
from typing import Literal, NamedTuple

from streamnb.files.blocks import Unreadable

FileFormat = Literal["lines", "items", "text", "parquet", "workbook"]

NAME_THE_ENCODING = "name its encoding, such as --encoding cp1252"

_CONVERT = "convert it to CSV, JSON Lines or Parquet"
_SAVE = "save it as xlsx or CSV"
_UNPACK = "unpack it first"

_IN_BINARY = rb"(?=.{0,100}[\x00-\x08\x0e-\x19])"
"""Follows a signature that could also be the name of a table's first column."""

_NUMBER = rb"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_LIBSVM_ROW = rb"[-+\d.,eE]*+(?:[ \t]+(?:qid|\d+)(?::%b)+)*+[ \t]*(?:#[^\n]*)?\r?(?:\n|\Z)" % _NUMBER
# A table may have times such as 10:30, or one score such as 2:1, after a number.
_LIBSVM_PAIRS = rb"(?=(?:[^\n]*\n){0,20}?[^\n]{0,200}?[ \t](?:(?!\d\d?:[0-5]\d\b)\d+:\S+[ \t]+\d+:|\d+:-?\d\.\d))"
_WABBIT_LABEL = rb"%b(?:[ :]%b){0,20}+ " % (_NUMBER, _NUMBER)


class Foreign(NamedTuple):
    """A format that is not read."""

    name: str
    signature: bytes
    """A pattern for the start of such a file."""
    remedy: str = _CONVERT


FOREIGN = (
    Foreign("an xls workbook, or one with a password", rb"\xd0\xcf\x11\xe0", f"{_SAVE}, without a password"),
    Foreign("an OpenDocument (ods) file", rb"PK\x03\x04.{26}mimetypeapplication/vnd\.oasis", _SAVE),
    Foreign("a tar archive", rb".{257}ustar(?:\x00|  \x00)", _UNPACK),
    Foreign("a 7z archive", rb"7z\xbc\xaf", _UNPACK),
    Foreign("a RAR archive", rb"Rar!\x1a", _UNPACK),
    Foreign("bzip2 (bz2) data", rb"BZh[1-9]1AY&SY", "pipe it through bzcat"),
    Foreign("xz data", rb"\xfd7zXZ", "pipe it through xzcat"),
    Foreign("Zstandard (zstd) data", rb"\x28\xb5\x2f\xfd", "pipe it through zstdcat"),
    Foreign("LZ4 data", rb"\x04\x22\x4d\x18", "pipe it through lz4cat"),
    Foreign("an Avro container", rb"Obj\x01"),
    Foreign("an Arrow or Feather file", rb"ARROW1\x00|FEA1\x00|\xff{4}"),
    Foreign("an ORC file", rb"ORC" + _IN_BINARY),
    Foreign("an SQLite database", rb"SQLite format 3\x00", "export a table with sqlite3 -csv -header"),
    Foreign("a DuckDB database", rb".{8}DUCK" + _IN_BINARY),
    Foreign("an SQL dump", rb"(?:--\s+)+(?:MySQL|MariaDB|PostgreSQL database) dump|PGDMP\x01|PRAGMA foreign_keys="),
    Foreign("a Python pickle", rb"\x80(?:[\x02\x03][]}(c]|[\x04\x05]\x95)"),
    Foreign("a NumPy (npy) array", rb"\x93NUMPY"),
    Foreign("an HDF5 file", rb"\x89HDF"),
    Foreign("a MATLAB file", rb"MATLAB \d\.\d MAT-file"),
    Foreign("an R data file", rb"(?:RDX\d\n)?X\n\x00\x00"),
    Foreign("an SPSS file", rb"\$FL[23]@"),
    Foreign("a Stata file", rb"<stata_dta>"),
    Foreign("a SAS file", rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}"),
    Foreign("a PDF document", rb"%PDF-\d"),
    Foreign("an RTF document", rb"\{\\rtf"),
    Foreign("an image", rb"\x89PNG|\xff\xd8\xff"),
    Foreign("a Git LFS pointer", rb"version https://git-lfs", "fetch the file itself with git lfs pull"),
    Foreign("an HTML page", rb"(?i)\s*<(?:!doctype html|html|table)[\s>](?![^\n]*>[,;\t|][^<\n]*\n)"),
    Foreign("an XML document", rb"\s*(?:<\?xml|<\w[^<>]*>[ \r]*\n\s*<\w|<(\w+)[^<>]*><[^\n]*</\1>\s*\Z)"),
    Foreign("a YAML document", rb"%YAML|(?:---\r?\n)?- \w+: [^\n]*\n  \w+:"),
    Foreign("a Matrix Market file", rb"%%MatrixMarket"),
    Foreign("an ARFF file", rb"(?i)(?:\s*%[^\n]*\n)*+\s*@relation\s"),
    Foreign("a libsvm (svmlight) file", rb"(?:#[^\n]*\n)*+%b(?:%b){3}" % (_LIBSVM_PAIRS, _LIBSVM_ROW)),
    Foreign("a Vowpal Wabbit file", rb"%b(?:(?:'\S*? ?)?\|\w+ [^\s|]|\S*?\|\w* [a-zA-Z]\w*:-?\.?\d)" % _WABBIT_LABEL),
)


def not_read(name: str, remedy: str) -> Unreadable:
    return Unreadable(f"it is {name}, which is not read: {remedy}")


def refuse_foreign(start: bytes) -> None:
    """Raises if a file with this start is in one of the FOREIGN formats."""
    for foreign in FOREIGN:
        if re.match(foreign.signature, start, re.DOTALL):
            raise not_read(foreign.name, foreign.remedy)


def binary_format(start: bytes) -> FileFormat | None:
    """The format of a file that is not text. Only its list of contents tells a workbook from another zip."""
    if re.match(rb"PAR1" + _IN_BINARY, start, re.DOTALL):
        return "parquet"
    return "workbook" if start.startswith((b"PK\x03\x04", b"PK\x05\x06")) else None


def text_format(start: bytes, suffixes: set[str]) -> FileFormat:
    """The format of text in UTF-8, going by its start, and where that leaves doubt by the file's name."""
    if re.match(rb"\s*(\[\s*([{\]]|$)|\{\s*[\r\n]\s*\")", start):
        return "items"
    if re.match(rb"\s*\{\s*[\"'}]", start) or not start:
        return "lines"
    if start.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" in start[:8]:
        raise Unreadable(f"it is not UTF-8 text: name its encoding, such as --encoding utf-16, or {_CONVERT}")
    return "lines" if suffixes & {".json", ".jsonl", ".ndjson"} else "text"
