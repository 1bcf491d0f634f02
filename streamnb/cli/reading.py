"""What the commands that read files share: the pace, the progress bar, and telling what went wrong."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from itertools import count
from pathlib import Path
from typing import Any, NoReturn

from streamnb.cli.terminal import counted, note, progress
from streamnb.errors import StreamnbError
from streamnb.evaluation import BLOCK
from streamnb.evaluation.order import OrderedRows, order_rows
from streamnb.files import Block, SampleFile
from streamnb.files.layout import missing_label
from streamnb.process import Heap, tuned_for_streaming
from streamnb.samples.encoding.encoder import encoder_bytes
from streamnb.samples.encoding.slices import Pace
from streamnb.samples.packed import PackedRows
from streamnb.threads import SerialExecutor

SHUFFLED = "The file is sorted by label, which would make these scores meaningless, so its rows were shuffled."


def process(file: SampleFile, task: str, work: Callable[[Block, PackedRows, Pace], None], *, bar: bool = True) -> None:
    """Decodes each block here, while `work` has the one before in a thread whose kernels need no GIL."""
    thread = SerialExecutor("blocks")
    heap = Heap(file.settings.model.max_bytes + encoder_bytes(file.settings.model.encoder))
    with tuned_for_streaming(), progress(task, file.size, shown=bar) as show:
        busy: Future[None] = thread.submit(lambda: None)
        done = 0
        try:
            for block in file.blocks():
                packed = file.decode(block)
                busy.result()
                show(done)
                busy = thread.submit(work, block, packed, _shown_by_row(show, done, file.position, block.size))
                done = file.position
                heap.adapt()
        except Exception:  # Not on Ctrl-C, when the thread may be compiling or writing to a full pipe.
            busy.result()
            raise
        finally:
            thread.shutdown(wait=False)
        busy.result()


def _shown_by_row(show: Callable[[int], None], start: int, stop: int, rows: int) -> Pace:
    """Moves the bar through a block's bytes as its rows are encoded, which can take a minute."""
    encoded = count(1)
    return Pace(on_row=lambda: show(start + (stop - start) * next(encoded) // rows))


def ordered(file: SampleFile) -> OrderedRows:
    """Reads the file's rows in an order fit for test-then-train, and says what it did to them."""
    with progress(f"Reading {file.name}", file.size) as show:
        rows = order_rows(file, show)
    if not rows.survey.rows:
        refuse_unlabeled(file)
    for remark in order_notes(rows):
        note(remark)
    return rows


def order_notes(rows: OrderedRows) -> list[str]:
    notes = []
    if rows.shuffled:
        notes.append(SHUFFLED)
    if rows.block_size < BLOCK:
        notes.append(
            f"With only {rows.survey.rows} rows, the blocks have {rows.block_size} each and the scores are rough."
        )
    return notes


def refuse_unlabeled(file: SampleFile) -> NoReturn:
    """Raises the best explanation of why the file gave nothing to learn."""
    label = file.settings.samples.label
    if file.columns and label not in file.columns and not file.skipped:
        raise StreamnbError(f"{file.name}: {missing_label(label, file.columns)}")
    report_bad_rows(file)
    raise StreamnbError(f"{file.name} has no row to learn from")


def bad_row_notes(file: SampleFile) -> Iterator[str]:
    yield from file.notes
    if file.skipped:
        yield f"{file.name}: a filter or a weight of 0 passed over {counted(file.skipped, 'row')}."
    bad = file.bad_rows
    if bad.count:
        yield f"{file.name} has {counted(bad.count, 'bad row')}:"
    yield from (f"  {file.unit} {line}: {message}" for line, message in bad.first)
    if bad.count > len(bad.first):
        yield f"  and {bad.count - len(bad.first):,} more"


def report_bad_rows(file: SampleFile) -> None:
    for remark in bad_row_notes(file):
        note(remark)


def bad_row_summary(files: Sequence[SampleFile]) -> dict[str, Any]:
    """The counts of skipped and bad rows, with the first bad ones, for --json."""
    first = [{"file": file.name, "line": line, "cause": cause} for file in files for line, cause in file.bad_rows.first]
    skipped = sum(file.skipped for file in files)
    bad = sum(file.bad_rows.count for file in files)
    return {"skipped": skipped, "bad_rows": bad, "first_bad_rows": first}


def check_target(target: Path, inputs: Sequence[Path] = ()) -> None:
    """Finds out before the work that its result could not be kept, or would replace an input."""
    if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise StreamnbError(f"cannot write {target}: the folder {target.parent} is missing or read-only")
    if target.exists() and any(source.exists() and target.samefile(source) for source in inputs):
        raise StreamnbError(f"{target} is also an input, and would be overwritten: choose another name")
