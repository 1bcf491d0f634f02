"""Records a model of fields and labels that later releases read differently, with its answers. It was run on 0.1.0:

python tests/snapshots/record_fields.py tests/snapshots/fields-0.1.0.zip
"""

import json
import random
import sys
import tempfile
import zipfile
from datetime import UTC, datetime
from pathlib import Path

from streamnb import Classifier


def samples(count, seed):
    """Each field tells a little of the label."""
    dice = random.Random(seed)
    for _ in range(count):
        label = dice.random() < 0.5

        def clue(label=label):
            return int(label) if dice.random() < 0.5 else dice.randrange(2)

        yield {
            "label": str(label),
            "comments": [{"body": ["crash", "refund"][clue()], "likes": clue() + dice.random()} for _ in range(2)],
            "headers": [{"name": "To", "value": ["kim", "lee"][clue()]}],
            "custom": {"360012345678": ["free", "pro"][clue()]},
            "opened": f"2026-0{1 + clue()}-05 10:00",
            "solved": datetime(2025 + clue(), 1, 1 + dice.randrange(28), tzinfo=UTC),
            "took": f"PT{1 + clue()}H",
            "spectrum": [clue() + dice.random(), *[0] * 69],
        }


if __name__ == "__main__":
    model = Classifier()
    model.learn(list(samples(60, seed=1)))
    answers = [answer.probabilities for answer in model.predict(list(samples(20, seed=2)))]
    with zipfile.ZipFile(sys.argv[1], "x", zipfile.ZIP_LZMA) as archive, tempfile.TemporaryDirectory() as scratch:
        model.save(Path(scratch, "model"))
        archive.write(Path(scratch, "model"), "model.snb")
        archive.writestr("answers.json", json.dumps(answers))
