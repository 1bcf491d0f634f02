"""`streamnb evaluate`."""

from pathlib import Path

from streamnb.cli import reading
from streamnb.cli.display import show_scores
from streamnb.cli.options import FileOptions, Options
from streamnb.cli.terminal import note, print_json, progress
from streamnb.errors import StreamnbError
from streamnb.evaluation import Scorecard
from streamnb.evaluation.details import Details
from streamnb.evaluation.order import OrderedRows
from streamnb.evaluation.trial import scored_blocks
from streamnb.evaluation.warnings import file_warnings
from streamnb.files import SampleFile
from streamnb.files.names import listed
from streamnb.model import Model


def run(path: Path, report: Path | None, layout: FileOptions, options: Options) -> None:
    if report:
        reading.check_target(report, [path])
    with layout.open(path, options.settings(), labeled=True) as file:
        rows = reading.ordered(file)
    model = Model(file.settings)
    details = Details()
    scores = _score(model, file, rows, details if report else None)
    warnings = file_warnings(rows.survey, model)
    if options.as_json:
        print_json(rows.summary() | scores.summary() | reading.bad_row_summary([file]) | {"warnings": warnings})
    else:
        show_scores(scores.summary())
    remarks = [*reading.bad_row_notes(file), *warnings]
    for remark in remarks:
        note(remark)
    if report:
        from streamnb.evaluation.report import page

        notes = [*reading.order_notes(rows), *remarks]
        _write(report, page(file, model, scores, details, notes))


def _score(model: Model, file: SampleFile, rows: OrderedRows, details: Details | None) -> Scorecard:
    """Runs test-then-train, and says why if the file gives nothing to score."""
    if len(rows.survey.classes) < 2:
        reading.report_bad_rows(file)
        raise StreamnbError(
            f"every label in {file.name} is {listed(list(rows.survey.classes))}, and it takes two classes "
            "to evaluate: add rows of another, or choose another column with --label"
        )
    scores = Scorecard()
    with progress("Evaluating", rows.survey.rows) as show:
        for scored in scored_blocks(model, file, rows.blocks):
            scores.add(scored.grades)
            if details:
                details.add(scored)
            show(scores.scored)
    if not scores.scored:
        reading.report_bad_rows(file)
        raise StreamnbError(f"{file.name} has no usable label after its first block, so nothing was scored")
    return scores


def _write(report: Path, html: str) -> None:
    try:
        report.write_text(html, encoding="utf-8")
    except OSError as error:
        raise StreamnbError(f"cannot write the report {report}: {error.strerror}") from None
    note(f"The report is in {report}.")
