"""Test-then-train through a broker and the real worker."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamnb import members
from streamnb.evaluation import Scorecard
from streamnb.evaluation.grading import grade
from streamnb.files import Block, SampleFile
from streamnb.samples.reader import SampleReader
from streamnb.settings import Settings
from streamnb.testing.local import LocalWorker


class ReceivedAnswers:
    """The predictions that came out of the topic, back in the columns of `RankedAnswers`."""

    def __init__(self, predictions: list[dict[str, Any]]) -> None:
        rankings = [prediction.get(members.PROBABILITIES, {}) for prediction in predictions]
        self.classes: list[str] = sorted(set().union(*rankings))
        indexes: dict[str | None, int] = {name: index for index, name in enumerate(self.classes)}
        indexes[None] = -1
        self.labels = np.array([indexes[prediction.get(members.LABEL)] for prediction in predictions], np.int32)
        self.confidence = np.array([prediction.get(members.CONFIDENCE) or 0 for prediction in predictions], float)
        self.ranked = np.full((len(rankings), len(self.classes)), -1, np.int32)
        self.shares = np.zeros(self.ranked.shape)
        for row, ranking in enumerate(rankings):
            self.ranked[row, : len(ranking)] = [indexes[name] for name in ranking]
            self.shares[row, : len(ranking)] = list(ranking.values())


def replay(file: SampleFile, blocks: Iterable[Block], progress: Callable[[int], None]) -> dict[str, Any]:
    """Asks for each block's answers before teaching it, and scores all but the first block."""
    scores = Scorecard()
    read = partial(SampleReader(file.settings).read, labeled=True)
    with LocalWorker(_for_scoring(file.settings)) as worker:
        for number, (block, samples) in enumerate(file.batches(blocks, read)):
            rows = np.flatnonzero(samples.labels >= 0)
            predictions = [prediction or {} for prediction in worker.predict(block.values.take(rows))]
            worker.learn(block.values)
            if number > 0 and rows.size:
                scores.add(grade(samples.take(rows), ReceivedAnswers(predictions)))
            progress(scores.scored)
    return scores.summary()


def _for_scoring(settings: Settings) -> Settings:
    """Changes the settings so that every row is read as JSON and answered at once, with every class's probability."""
    return replace(
        settings,
        samples=replace(settings.samples, format="json", unlabeled_when={}),
        predictions=replace(settings.predictions, top=settings.model.max_classes, min_learned=0),
        snapshots=replace(settings.snapshots, seed=""),
        metrics=replace(settings.metrics, listen=""),
    )
