"""Test-then-train through a broker and the real worker."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamnb.evaluation import Scorecard
from streamnb.files import Block, SampleFile
from streamnb.samples.reader import SampleReader
from streamnb.settings import Settings
from streamnb.testing.local import LocalWorker


def replay(file: SampleFile, blocks: Iterable[Block], progress: Callable[[int], None]) -> dict[str, Any]:
    """Asks for each block's answers before teaching it, and scores all but the first block."""
    scores = Scorecard()
    reader = SampleReader(file.settings)
    with LocalWorker(_for_scoring(file.settings)) as worker:
        for number, (block, samples) in enumerate(file.batches(blocks, partial(reader.read, labeled=True))):
            rows = np.flatnonzero(samples.labels >= 0)
            answers = [answer or {} for answer in worker.predict(block.values.take(rows))]
            worker.learn(block.values)
            if number and rows.size:
                truths = [samples.label_names[label] for label in samples.labels[rows]]
                _score(scores, truths, answers, samples.weights[rows].tolist())
            progress(scores.scored)
    return scores.summary()


def _for_scoring(settings: Settings) -> Settings:
    """Every row is asked as JSON and at once, and its answer gives every class's probability."""
    return replace(
        settings,
        samples=replace(settings.samples, format="json", unlabeled_when={}),
        predictions=replace(settings.predictions, top=settings.model.max_classes, min_learned=0),
        snapshots=replace(settings.snapshots, seed=""),
        metrics=replace(settings.metrics, listen=""),
    )


def _score(scores: Scorecard, truths: list[str], answers: list[dict[str, Any]], weights: list[float]) -> None:
    chances = [answer.get("probabilities", {}).get(truth, 0) for truth, answer in zip(truths, answers, strict=True)]
    confidences = [answer.get("confidence") or 0 for answer in answers]
    scores.add(truths, [answer.get("label") for answer in answers], confidences, chances, weights)
