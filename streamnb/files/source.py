"""A file of samples, with its label and columns matched to the settings."""

import csv
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from streamnb.errors import StreamnbError
from streamnb.files.blocks import BadRows, Block, Unreadable
from streamnb.files.documents import json_items, json_lines, why_malformed
from streamnb.files.layout import Layout, unmatched
from streamnb.files.opening import OpenedFile
from streamnb.files.rewriting import rewritten
from streamnb.files.text_table import TextTable
from streamnb.samples.batch import Samples
from streamnb.samples.decoding import Decoder
from streamnb.samples.packed import PackedRows, Problem
from streamnb.samples.paths import flattened, inside
from streamnb.settings import Settings
from streamnb.text import printable

UNITS = {"lines": "line", "table": "line", "array": "item", "objects": "item", "parquet": "row"}


class SampleFile:
    """Reads a file once, from start to end, in constant memory. The path `-` is standard input."""

    def __init__(self, path: Path, settings: Settings, layout: Layout) -> None:
        self.name = "standard input" if str(path) == "-" else printable(str(path))
        self.bad_rows = BadRows()
        self.skipped = 0
        self.notes: list[str] = []
        self.columns: list[str] = []
        self._given = settings.samples
        self._layout = layout
        with ExitStack() as closing, self._explained():
            self._opened = OpenedFile(path, closing)
            self._blocks = self._start()
            self._closing = closing.pop_all()
        self.size = self._opened.size
        self.unit = UNITS[self._opened.format]
        self.is_table = self._opened.format in ("table", "parquet")
        self.settings = replace(settings, samples=self._samples)
        """The given settings, with the layout's label and ignored columns."""
        self._decoder = Decoder(replace(self._samples, format="json"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    @property
    def position(self) -> int:
        """How many of the file's `size` bytes have been read."""
        return self._opened.position

    def blocks(self) -> Iterator[Block]:
        """Yields the file's rows, a block at a time. No block is empty."""
        with self._explained():
            yield from (block for block in self._blocks if block.size)

    def decode(self, block: Block) -> PackedRows:
        """Packs a block's rows, with their problems worded for a file."""
        packed = self._decoder.decode(block.values)
        for row, problem in packed.problems.items():
            if problem.reason == "malformed":
                packed.problems[row] = problem._replace(message=why_malformed(block.values.item(row) or b""))
        packed.problems |= block.problems()
        return packed

    def batches(
        self, blocks: Iterable[Block], read: Callable[[PackedRows], Iterable[Samples]]
    ) -> Iterator[tuple[Block, Samples]]:
        """Each batch that `read` makes of the blocks, with its own rows."""
        for block in blocks:
            yield from block.beside(read(self.decode(block)))

    def account(self, block: Block, samples: Samples, problems: Mapping[int, Problem]) -> None:
        """Counts the rows that were refused or passed over."""
        self.bad_rows.add(block, problems)
        self.skipped += int(samples.skipped.sum())

    def messages(self) -> Iterator[Block]:
        """The blocks as a worker with the given settings needs them, since it knows nothing of the layout."""
        for block in self.blocks():
            problems = block.problems()
            self.bad_rows.add(block, problems)
            rows = block.without(problems)
            yield rows if self._samples == self._given else rewritten(rows, self._samples, self._given)

    def _start(self) -> Iterator[Block]:
        """Reads as far as it takes to know the columns, and returns all the blocks."""
        opened = self._opened
        if opened.format == "table":
            return self._start_text_table()
        if opened.format == "parquet":
            return self._start_parquet()
        if opened.format == "lines":
            return self._start_json(json_lines(opened.stream, self._given.max_bytes, live=opened.size is None))
        return self._start_json(json_items(opened.stream, self._given.max_bytes, array=opened.format == "array"))

    def _start_text_table(self) -> Iterator[Block]:
        csv.field_size_limit(max(csv.field_size_limit(), self._given.max_bytes))
        layout = self._layout
        known = layout.known_names(self._given)
        table = TextTable(
            self._opened.stream,
            known,
            self._given.max_bytes,
            header=layout.header,
            spaces=not layout.expects_one_column,
        )
        self._resolve(layout.named(table.header, self._given), complete=True)
        if layout.header and self._samples.label in self.columns:
            table.check_header(self.columns.index(self._samples.label))
        if table.title_lines:
            self.notes.append(f"{self.name}: the table starts below line {table.title_lines[-1]}.")
        return table.blocks(self.columns, self._samples)

    def _start_parquet(self) -> Iterator[Block]:
        from streamnb.files.parquet import ParquetTable

        table = ParquetTable(self._opened.seekable())
        self._resolve(self._layout.named(table.header, self._given), complete=True)
        return table.blocks(self.columns, self._samples)

    def _start_json(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """Takes the fields of the first hundred rows for the columns."""
        first = list(islice((block for block in blocks if block.size), 1))
        samples = (inside(block.row(row), self._given.root) for block in first for row in range(block.size))
        names = (name for sample in islice(samples, 100) for name, _ in flattened(sample))
        self._resolve(list(dict.fromkeys(names)), complete=False)
        if self._layout.labeled and first:
            ignored_by_layout = self._samples.ignore[len(self._given.ignore) :]
            for name in unmatched(ignored_by_layout, self.columns):
                self.notes.append(f"{self.name}: the first rows have no field {name!r} to ignore.")
        return chain(first, blocks)

    def _resolve(self, columns: list[str], *, complete: bool) -> None:
        """Settles the columns, and the settings that follow from them and the layout."""
        self.columns = columns
        self._samples = self._layout.applied(self._given, columns, complete=complete)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turns any failure to read into an error that names the file."""
        try:
            yield
        except Unreadable as error:
            raise StreamnbError(f"{self.name}: {error}") from None
        except (EOFError, zlib.error) as error:
            raise StreamnbError(f"{self.name}: the gzip data is damaged or cut short ({error})") from None
        except OSError as error:
            raise StreamnbError(f"cannot read {self.name}: {error.strerror or error}") from None
