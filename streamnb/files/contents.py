"""Picks the reader for a file's format, and matches the columns that it finds to the settings."""

import csv
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from streamnb.files import fasttext
from streamnb.files.blocks import Block
from streamnb.files.documents import json_lines
from streamnb.files.folder import Folder, Part
from streamnb.files.formats import refuse_foreign
from streamnb.files.items import json_items
from streamnb.files.layout import Layout, unmatched
from streamnb.files.lines import Lines
from streamnb.files.names import listed
from streamnb.files.opening import OpenedFile
from streamnb.files.table import Table
from streamnb.samples.paths import flattened, inside
from streamnb.settings import SampleSettings


class Contents:
    """A file's `columns` and `blocks`, with `notes` on how it is read, in which it is called `name`."""

    def __init__(self, opened: OpenedFile | Folder, name: str, given: SampleSettings, layout: Layout) -> None:
        self._name = name
        self._given = given
        self._layout = layout
        self.notes: list[str] = []
        self.columns: list[str] = []
        self.is_table = False
        self.unit = "line"
        """What the numbers of the rows count."""
        self.samples = given
        """The given settings, with the layout's label and ignored columns."""
        self.blocks = self._start(opened)

    def _start(self, opened: OpenedFile | Folder) -> Iterator[Block]:
        """Reads as far as it takes to know the columns, and returns all the blocks."""
        if isinstance(opened, Folder):
            return self._start_folder(opened)
        match opened.format:
            case "parquet":
                whole = [Part(opened.seekable())]
                return self._start_parquet(lambda: whole)
            case "workbook":
                return self._start_workbook(opened)
            case "text":
                return self._start_text(opened)
            case "lines":
                return self._start_json(json_lines(opened.stream, self._given.max_bytes, live=opened.size is None))
            case "items":
                self.unit = "item"
                return self._start_json(json_items(opened.stream, self._given.max_bytes))

    def _start_text(self, opened: OpenedFile) -> Iterator[Block]:
        layout = self._layout
        lines = Lines(opened.stream, self._given.max_bytes)
        refuse_foreign("".join(lines.head).encode(errors="replace"))  # Now decoded, and past any long comment.
        if fasttext.is_fasttext(lines.head):
            return self._start_fasttext(lines)
        if layout.expects_one_column and fasttext.TEXT in layout.fields and not self._has_header(lines):
            if layout.header:
                self.notes.append(f"{self._name} has no column {fasttext.TEXT!r}, so each line was read as one text.")
            return self._start_fasttext(lines)
        csv.field_size_limit(max(csv.field_size_limit(), self._given.max_bytes))
        known = layout.known_names(self._given)
        return self._start_table(
            Table.of_text(lines, known, header=layout.header, spaces=not layout.expects_one_column)
        )

    def _has_header(self, lines: Lines) -> bool:
        """Whether requests for a model of one text are a table, going by the file's name and first lines."""
        is_named_so = self._name.lower().removesuffix(".gz").endswith((".csv", ".tsv"))
        return self._layout.header and (is_named_so or fasttext.names_its_column(lines.head))

    def _start_fasttext(self, lines: Lines) -> Iterator[Block]:
        label = self._given.label
        self._layout = self._layout._replace(label=None)  # There is no column to choose.
        self._resolve([label, fasttext.TEXT], complete=True)
        return fasttext.text_blocks(lines, label if self._layout.labeled else None)

    def _start_workbook(self, opened: OpenedFile) -> Iterator[Block]:
        from streamnb.files.workbook import Workbook

        self.unit = "row"
        layout = self._layout
        known = layout.known_names(self._given)
        book = Workbook(opened.seekable(), self._given.max_bytes)
        sheet = book.sheet_named(layout.sheet) if layout.sheet else book.likely_sheet(known)
        if not layout.sheet and len(book.filled_sheets) > 1:
            self.notes.append(f"{self._name}: only the sheet {sheet!r} was read. Choose another with --sheet.")
        return self._start_table(Table(book.records(sheet), known, header=layout.header))

    def _start_table(self, table: Table) -> Iterator[Block]:
        names = self._layout.named(table.header, self._given)
        self._resolve(names, complete=True)
        if self._layout.header and self.samples.label in names:
            table.check_header(names.index(self.samples.label))
        if table.title_lines:
            self.notes.append(f"{self._name}: the table starts below {self.unit} {table.title_lines[-1]}.")
        return table.blocks(names, self.samples)

    def _start_folder(self, folder: Folder) -> Iterator[Block]:
        if folder.other_files:
            self.notes.append(f"{self._name}: only Parquet files were read, and not {listed(folder.other_files, 5)}.")
        return self._start_parquet(folder.parts)

    def _start_parquet(self, parts: Callable[[], Iterable[Part]]) -> Iterator[Block]:
        from streamnb.files.parquet import ParquetTable

        self.unit = "row"
        table = ParquetTable(parts)
        names = self._layout.named(table.header, self._given)
        self._resolve(names, complete=True)
        return table.blocks(names, self.samples)

    def _start_json(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """Takes the fields of the first hundred rows for the columns."""
        first = list(islice((block for block in blocks if block.size), 1))
        samples = (inside(block.row(row), self._given.root) for block in first for row in range(block.size))
        names = (name for sample in islice(samples, 100) for name, _ in flattened(sample))
        self._resolve(list(dict.fromkeys(names)), complete=False)
        if self._layout.labeled and first:
            ignored_by_layout = self.samples.ignore[len(self._given.ignore) :]
            for name in unmatched(ignored_by_layout, self.columns):
                self.notes.append(f"{self._name}: the first rows have no field {name!r} to ignore.")
        return chain(first, blocks)

    def _resolve(self, columns: list[str], *, complete: bool) -> None:
        """Settles the columns, and the settings that follow from them and the layout."""
        self.columns = list(dict.fromkeys(columns))
        self.is_table = complete
        self.samples = self._layout.applied(self._given, columns, complete=complete)
