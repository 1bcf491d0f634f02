"""A folder of Parquet parts, as Spark, Hive, DuckDB and pyarrow write them."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import unquote

from streamnb.files.blocks import Unreadable
from streamnb.files.cells import BOOLEANS
from streamnb.files.formats import binary_format, not_read
from streamnb.files.opening import PEEK

_LOGS = {"_delta_log": "a Delta Lake table", "metadata/*.metadata.json": "an Iceberg table", ".hoodie": "a Hudi table"}
"""These keep the parts of deleted rows, and only their log tells which are current."""

_SPECIAL_VALUES = {"__HIVE_DEFAULT_PARTITION__": None, **BOOLEANS}


class Part(NamedTuple):
    """One Parquet file."""

    stream: IO[bytes]
    name: str = "it"
    """What an error calls it."""
    shared: Mapping[str, str | bool | None] = {}
    """The columns that it does not store, since all its rows have the same value."""


class Folder:
    """A folder's `parts` in the order of their names, and the names of its `other_files`."""

    def __init__(self, path: Path) -> None:
        for log, name in _LOGS.items():
            if any(path.glob(log)):
                raise not_read(name, "export its current rows as Parquet")
        self.other_files: list[str] = []
        self._files = []
        self._path = path
        for file in _files_in(path):
            if _is_parquet(file):
                self._files.append(file)
            else:
                self.other_files.append(str(file.relative_to(path)))
        if not self._files:
            raise Unreadable("the folder holds no Parquet files, and other formats are read by the file: name one")
        self.size = sum(file.stat().st_size for file in self._files)
        self.position = 0
        """How many of those bytes are in the parts that have been read."""

    def parts(self) -> Iterator[Part]:
        """Yields the parts, each open until the next is asked for."""
        self.position = 0
        for file in self._files:
            place = file.relative_to(self._path)
            with file.open("rb") as stream:
                yield Part(stream, f"its part {str(place)!r}", _partition(place))
            self.position += file.stat().st_size


def _files_in(folder: Path) -> Iterator[Path]:
    """Yields the files at any depth, without the writers' own, such as _SUCCESS, _temporary and .part-0.crc."""
    for path in sorted(folder.iterdir(), key=_natural_order):
        if path.name.startswith(".") or (path.name.startswith("_") and "=" not in path.name):
            continue
        yield from _files_in(path) if path.is_dir() else [path]


def _natural_order(path: Path) -> str:
    """Sorts part-2 before part-10, since the later row of a key replaces the earlier."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name)


def _is_parquet(file: Path) -> bool:
    with file.open("rb") as stream:
        return file.suffix == ".parquet" or binary_format(stream.read(PEEK)) == "parquet"


def _partition(place: Path) -> dict[str, str | bool | None]:
    """The columns that folders such as `label=spam` give to the rows in them."""
    pairs = (map(unquote, folder.split("=", 1)) for folder in place.parent.parts if "=" in folder)
    return {name: _SPECIAL_VALUES.get(value, value) for name, value in pairs}
