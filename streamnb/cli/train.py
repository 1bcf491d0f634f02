"""`streamnb train`."""

from collections.abc import Sequence
from pathlib import Path

from streamnb.cli import reading
from streamnb.cli.models import save
from streamnb.cli.options import FileOptions, Options
from streamnb.evaluation.survey import Survey
from streamnb.evaluation.warnings import file_warnings
from streamnb.files import Block, SampleFile
from streamnb.model import Model
from streamnb.samples.encoding.slices import Pace
from streamnb.samples.packed import PackedRows
from streamnb.settings import SampleSettings


def run(paths: Sequence[Path], target: Path, keep_samples: bool, layout: FileOptions, options: Options) -> None:
    reading.check_target(target, paths)
    first = layout.open(paths[0], options.settings(), labeled=True)
    model = Model(first.settings)
    survey = Survey(first.settings, model.reader())
    files = [_learn(first, model, survey)]
    # The first file has settled what the columns are called.
    settled = layout._replace(label=None, ignore=())
    for path in paths[1:]:
        file = settled.open(path, first.settings, labeled=True, fields=first.columns)
        files.append(_learn(file, model, survey))
    save(model, target, keep_samples, options, file_warnings(survey, model), reading.bad_row_summary(files))


def _learn(file: SampleFile, model: Model, survey: Survey) -> SampleFile:
    """Learns a file and returns it closed, with its counts of bad rows. Raises if it had nothing to teach."""
    in_order = model.settings.samples.time != SampleSettings().time

    def learn(block: Block, packed: PackedRows, pace: Pace) -> None:
        for part, samples in block.beside(survey.reader.read(packed, labeled=True, pace=pace)):
            survey.add(part, samples)
            file.account(part, samples, model.learn(samples, in_order=in_order).problems)

    rows_before = survey.rows
    with file:
        reading.process(file, f"Learning {file.name}", learn)
    if not survey.rows or (survey.rows == rows_before and file.bad_rows.count):
        reading.refuse_unlabeled(file)
    reading.report_bad_rows(file)
    return file
