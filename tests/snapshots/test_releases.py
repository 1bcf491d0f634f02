"""Every later release must open these snapshots. Run this file to add the present release's."""

from importlib.metadata import version
from pathlib import Path

import pytest

from streamnb.model import Model
from streamnb.samples.tape import tape_of
from streamnb.settings import settings_from
from streamnb.snapshots import Lineage, Progress, Skip, Snapshot, read_snapshot, write_snapshot
from tests.batches import one

FOLDER = Path(__file__).with_name("releases")
PROGRESS = Progress(Lineage(1, "cluster", "topic", "", skips=(Skip(0, 2, 3),)), {0: 0}, {0: 42}, learned=40)
SAMPLES = [
    {"_key": key, "label": label, "text": text, "size": size + key % 5}
    for key, (label, text, size) in enumerate([("spam", "win cash", 100), ("ham", "明天开会", 1)] * 20)
]


def learn(model, samples):
    model.learn(one(model.read(tape_of(samples), labeled=True)))


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.snapshot")), ids=lambda path: path.stem)
def test_an_earlier_snapshot_answers_and_takes_corrections(path):
    state, progress = read_snapshot(path)
    model = Model.restore(state)
    assert (progress, model.learned) == (PROGRESS, 40)
    model.tune()
    answers = model.predict(
        one(model.read(tape_of([{"text": "cash"}, {"text": "开会"}, {"size": 101}]), labeled=False))
    )
    assert [answers.classes[label] for label in answers.labels] == ["spam", "ham", "spam"]
    learn(model, [SAMPLES[0] | {"label": "ham"}])
    assert model.describe().classes == pytest.approx({"spam": 19, "ham": 21})


if __name__ == "__main__":
    for scoring in ("auto", "textbook"):
        model = Model(settings_from({"model": {"scoring": scoring, "max_memory": "1MB"}}))
        learn(model, SAMPLES)
        model.tune()
        snapshot = Snapshot(model.state(keep_samples=True), PROGRESS)
        write_snapshot(FOLDER / f"{version('streamnb')}-{scoring}.snapshot", snapshot)
