"""A file of samples, with its label and columns matched to the settings."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from streamnb.errors import StreamnbError
from streamnb.files.blocks import BadRows, Block, Unreadable
from streamnb.files.contents import Contents
from streamnb.files.documents import why_malformed
from streamnb.files.folder import Folder
from streamnb.files.layout import Layout
from streamnb.files.opening import OpenedFile
from streamnb.files.rewriting import rewritten
from streamnb.samples.batch import Samples
from streamnb.samples.decoding import Decoder
from streamnb.samples.packed import PackedRows, Problem
from streamnb.settings import Settings
from streamnb.text import printable


class SampleFile:
    """Reads a file or a folder once, from start to end, in bounded memory. The path `-` is standard input."""

    def __init__(self, path: Path, settings: Settings, layout: Layout) -> None:
        self.name = "standard input" if str(path) == "-" else printable(str(path))
        self.bad_rows = BadRows()
        self.skipped = 0
        self._given = settings.samples
        with ExitStack() as closing, self._explained():
            is_folder = path.is_dir() and str(path) != "-"
            self._opened = Folder(path) if is_folder else OpenedFile(path, layout.encoding, closing)
            contents = Contents(self._opened, self.name, self._given, layout)
            self._closing = closing.pop_all()
        self._blocks = contents.blocks
        self._samples = contents.samples
        self.notes = contents.notes
        self.columns = contents.columns
        self.unit = contents.unit
        self.is_table = contents.is_table
        self.size = self._opened.size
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
