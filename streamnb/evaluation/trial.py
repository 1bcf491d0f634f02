"""Test-then-train: each block is answered by a model that has learned only the blocks before it."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays.jit import Floats, Ints
from streamnb.evaluation.grading import Grades, grade
from streamnb.evaluation.order import order_rows
from streamnb.evaluation.scores import Scorecard
from streamnb.files import Block, Layout, SampleFile
from streamnb.model import Answers, Model
from streamnb.settings import Settings


class ScoredBlock(NamedTuple):
    """The rows of one block that were scored, and how they were answered."""

    block: Block
    grades: Grades
    probabilities: Floats
    """[rows, classes], in the order of `grades.classes`."""
    familiarity: Floats


def scored_blocks(model: Model, file: SampleFile, blocks: Iterable[Block]) -> Iterator[ScoredBlock]:
    """Teaches `model` every block, and scores all but the first. A row that it refuses to learn is not scored."""
    read = partial(model.reader().read, labeled=True)
    for number, (block, samples) in enumerate(file.batches(blocks, read)):
        model.tune()
        answers = model.predict(samples, top=None)
        problems = model.learn(samples).problems
        file.bad_rows.add(block, problems)
        labeled = np.flatnonzero(samples.labels >= 0)
        rows = np.setdiff1d(labeled, list(problems)).astype(np.int64)
        if number > 0 and rows.size:
            grades = grade(samples, answers).take(rows)
            yield ScoredBlock(block.take(rows), grades, _probabilities(answers, rows), answers.familiarity[rows])


def evaluate(path: Path, settings: Settings, layout: Layout | None = None) -> dict[str, Any]:
    """Returns the scores that `streamnb evaluate` prints."""
    scores = Scorecard()
    with SampleFile(path, settings, layout or Layout()) as file:
        model = Model(file.settings)
        for scored in scored_blocks(model, file, order_rows(file).blocks):
            scores.add(scored.grades)
    return scores.summary()


def _probabilities(answers: Answers, rows: Ints) -> Floats:
    """Puts the ranked probabilities of those rows in the order of the classes."""
    # A spare last column takes the rank -1 of rows that have no answer.
    probabilities = np.zeros((rows.size, len(answers.classes) + 1))
    columns = answers.ranked[rows].astype(np.int64)
    np.put_along_axis(probabilities, columns, answers.shares[rows], axis=1)
    return probabilities[:, :-1]
