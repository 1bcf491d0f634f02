"""`streamnb predict`."""

import sys
from pathlib import Path

from streamnb.cli import reading
from streamnb.cli.models import load
from streamnb.cli.options import FileOptions, Options
from streamnb.cli.spreadsheet import Spreadsheet
from streamnb.cli.terminal import note, write_out
from streamnb.files import Block, SampleFile
from streamnb.files.names import listed
from streamnb.model import Model
from streamnb.model.answers.json import encode_answers
from streamnb.samples.encoding.slices import Pace
from streamnb.samples.packed import PackedRows
from streamnb.samples.paths import matcher
from streamnb.snapshots import read_snapshot


def run(path: Path, model_path: Path, as_csv: bool, layout: FileOptions, options: Options) -> None:
    model = load(read_snapshot(model_path), options, layout.ignore)
    model.tune()
    fields = model.field_names
    with layout.open(path, model.settings, labeled=False, fields=fields) as file:
        _note_missing_columns(file, fields)
        _answer(file, model, Spreadsheet(model, file.unit) if as_csv else None)
    reading.report_bad_rows(file)


def _answer(file: SampleFile, model: Model, sheet: Spreadsheet | None) -> None:
    reader = model.reader()

    def answer(block: Block, packed: PackedRows, pace: Pace) -> None:
        for part, samples in block.beside(model.answerable(reader.read(packed, labeled=False, pace=pace))):
            answers = model.predict(samples)
            file.account(part, samples, samples.problems)
            write_out(sheet.rows(samples, answers, part.lines) if sheet else encode_answers(samples, answers).data.data)

    if sheet:
        write_out(sheet.header())
    reading.process(file, f"Answering {file.name}", answer, bar=not sys.stdout.isatty())


def _note_missing_columns(file: SampleFile, fields: list[str]) -> None:
    present = matcher(file.columns)
    missing = [name for name in fields if not present(name)]
    if file.columns and missing and (file.is_table or len(missing) == len(fields)):
        note(f"{file.name} lacks the model's {listed(missing, 10)}. It has {listed(file.columns, 10)}.")
