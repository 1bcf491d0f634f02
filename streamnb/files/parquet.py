"""Parquet, in one part or many, a few thousand rows at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from streamnb.files.arrow_values import json_values
from streamnb.files.blocks import BLOCK_BYTES, BLOCK_ROWS, Block, Unreadable, bounded_runs
from streamnb.files.columns import rows_of
from streamnb.files.folder import Part
from streamnb.settings import SampleSettings

_PIECE_ROWS = 16


class PartReader:
    """One part's header and rows."""

    def __init__(self, part: Part) -> None:
        self._name = part.name
        with self._explained():
            # In nanoseconds, Spark's 9999-12-31 would wrap around.
            self._file = pq.ParquetFile(
                part.stream, buffer_size=BLOCK_BYTES, pre_buffer=False, coerce_int96_timestamp_unit="us"
            )
            names = self._file.schema_arrow.names
        # pandas saves a frame's unnamed index as such a column.
        self._stored = {place: name for place, name in enumerate(names) if not name.startswith("__index_level_")}
        self._shared = {name: value for name, value in part.shared.items() if name not in names}
        self.header = [*self._stored.values(), *self._shared]

    def batches(self) -> Iterator[list[list[Any]]]:
        """Yields some rows at a time, as the values of each column in the header."""
        with self._explained():
            # A file's size says little about its rows', since a value that repeats is stored once.
            pieces = self._file.iter_batches(_PIECE_ROWS, use_threads=False)
            runs = bounded_runs(
                pieces, lambda piece: piece.get_total_buffer_size(), BLOCK_ROWS // _PIECE_ROWS, BLOCK_BYTES
            )
            for batch in map(pa.Table.from_batches, runs):
                stored = [json_values(batch.column(place).combine_chunks()) for place in self._stored]
                yield stored + [[value] * batch.num_rows for value in self._shared.values()]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turns Arrow's errors into Unreadable."""
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise Unreadable(f"{self._name} cannot be read as Parquet, and may be cut short: {error}") from None


class ParquetTable:
    """The rows of all the parts, under a header of every column that any of them has."""

    def __init__(self, parts: Callable[[], Iterable[Part]]) -> None:
        self._parts = parts
        self.header = list(dict.fromkeys(name for part in parts() for name in PartReader(part).header))

    def blocks(self, names: Sequence[str], settings: SampleSettings) -> Iterator[Block]:
        """Yields the rows, with `names` for the columns of the header."""
        renamed = dict(zip(self.header, names, strict=True))
        first = 1
        for part in map(PartReader, self._parts()):
            part_names = [renamed[name] for name in part.header]
            for columns in part.batches():
                rows = list(rows_of(part_names, columns, settings))
                yield Block.of(rows, range(first, first + len(rows)))
                first += len(rows)
