"""Test-then-train: each block is answered by a model that has learned only the blocks before it."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays.jit import Floats, Ints
from streamnb.evaluation.order import order_rows
from streamnb.evaluation.scores import Scorecard
from streamnb.files import Block, Layout, SampleFile
from streamnb.model import Answers, Model
from streamnb.samples.batch import Samples
from streamnb.samples.reader import SampleReader
from streamnb.settings import Settings


class ScoredBlock(NamedTuple):
    """The rows of one block that were scored."""

    block: Block
    truths: list[str]
    answers: list[str | None]
    confidences: Floats
    chances: Floats
    """The probability that each row's true class was given."""
    weights: Floats
    classes: list[str]
    probabilities: Floats
    """[rows, classes]"""

    def add_to(self, scores: Scorecard) -> None:
        scores.add(self.truths, self.answers, self.confidences, self.chances, self.weights)


def scored_blocks(model: Model, file: SampleFile, blocks: Iterable[Block]) -> Iterator[ScoredBlock]:
    """Teaches `model` every block, and scores all but the first."""
    for number, (block, samples) in enumerate(
        file.batches(blocks, partial(SampleReader(model.settings).read, labeled=True))
    ):
        model.tune()
        answers = model.predict(samples, top=None)
        problems = model.learn(samples).problems
        file.bad_rows.add(block, problems)
        rows = np.setdiff1d(np.flatnonzero(samples.labels >= 0), list(problems)).astype(np.int64)
        if number and rows.size:
            yield _scored_block(block, samples, answers, rows)


def evaluate(path: Path, settings: Settings, layout: Layout | None = None) -> dict[str, Any]:
    """The scores that `streamnb evaluate` prints."""
    scores = Scorecard()
    with SampleFile(path, settings, layout or Layout()) as file:
        for scored in scored_blocks(Model(file.settings), file, order_rows(file).blocks):
            scored.add_to(scores)
    return scores.summary()


def _scored_block(block: Block, samples: Samples, answers: Answers, rows: Ints) -> ScoredBlock:
    classes = list(answers.classes)
    # The last column takes what belongs to no class: it is 0.
    probabilities = np.zeros((rows.size, len(classes) + 1))
    np.put_along_axis(probabilities, answers.ranked[rows].astype(np.int64), answers.shares[rows], axis=1)
    probabilities[:, -1] = 0
    columns = {name: column for column, name in enumerate(classes)}
    truths = [samples.label_names[label] for label in samples.labels[rows].tolist()]
    return ScoredBlock(
        block.take(rows),
        truths,
        [classes[label] if label >= 0 else None for label in answers.labels[rows].tolist()],
        answers.confidence[rows],
        probabilities[np.arange(rows.size), [columns.get(truth, -1) for truth in truths]],
        samples.weights[rows],
        classes,
        probabilities[:, :-1],
    )
