"""Parquet files, a few thousand rows at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from streamnb.files.blocks import BLOCK_BYTES, BLOCK_ROWS, Block, Unreadable, bounded_runs
from streamnb.samples.paths import matcher
from streamnb.settings import SampleSettings

_PIECE_ROWS = 16


class ParquetTable:
    """A Parquet file's header and rows."""

    def __init__(self, stream: IO[bytes]) -> None:
        with _explained():
            self._file = pq.ParquetFile(stream, buffer_size=BLOCK_BYTES, pre_buffer=False)
        # pandas saves a frame's unnamed index as such a column.
        self.header = [name for name in self._file.schema_arrow.names if not name.startswith("__index_level_")]

    def blocks(self, names: Sequence[str], settings: SampleSettings) -> Iterator[Block]:
        """Yields the rows, with `names` for the columns of the header."""
        row = 1
        with _explained():
            # A file's size says little about its rows', since a value that repeats is stored once.
            pieces = self._file.iter_batches(_PIECE_ROWS, use_threads=False)
            runs = bounded_runs(
                pieces, lambda piece: piece.get_total_buffer_size(), BLOCK_ROWS // _PIECE_ROWS, BLOCK_BYTES
            )
            for run in runs:
                batch = pa.Table.from_batches(run)
                pairs = zip(names, batch.select(self.header).columns, strict=True)
                table = pa.table({name: _as_json(name, column, settings) for name, column in pairs})
                yield Block.of(table.to_pylist(maps_as_pydicts="lossy"), range(row, row + batch.num_rows))
                row += batch.num_rows


def _as_json(name: str, column: Any, settings: SampleSettings) -> Any:
    """Casts the types that JSON lacks."""
    kind = column.type
    if pa.types.is_timestamp(kind) and name == settings.time:
        return column.cast(pa.timestamp("ms"), safe=False).cast(pa.int64())
    if pa.types.is_float32(kind):
        # Through its shortest spelling, so that 0.1 does not become 0.10000000149.
        return column.cast(pa.string()).cast(pa.float64())
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        return pa.nulls(len(column)) if matcher(settings.ignore)(name) else _as_text(name, column)
    return column.cast(pa.string()) if pa.types.is_temporal(kind) else column


def _as_text(name: str, column: Any) -> Any:
    try:
        return column.cast(pa.large_string())
    except pa.ArrowInvalid:
        raise Unreadable(f"the column {name!r} holds bytes that are not text: leave it out with --ignore") from None


@contextmanager
def _explained() -> Iterator[None]:
    """Turns Arrow's errors into Unreadable."""
    try:
        yield
    except pa.ArrowException as error:
        raise Unreadable(f"it cannot be read as Parquet, and may be cut short: {error}") from None
