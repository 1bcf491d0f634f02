"""How many strangers pass, at the familiarity that keeps 95% of ordinary requests. It prints a Markdown table.

python -m benchmarks.familiarity FOLDER [ENCODER]

The folder has the streams that are named below, each as NAME.jsonl.gz.
"""

import gzip
import json
import random
import sys
from pathlib import Path

import numpy as np

from streamnb import Classifier

TEXTS = ("banking77", "movie_polarity", "sms_spam")
TABLES = ("letter", "segment", "shuttle", "vehicle")
ASKED = 600


def shuffled(folder, name):
    with gzip.open(folder / f"{name}.jsonl.gz") as lines:
        rows = list(map(json.loads, lines))
    random.Random(0).shuffle(rows)
    return rows


def split_by_class(rows, learned_share):
    """The rows of some classes, the commonest among them, and those of the others."""
    labels = [row["label"] for row in rows]
    commonest = max(sorted(set(labels)), key=labels.count)
    others = sorted(set(labels) - {commonest})
    random.Random(0).shuffle(others)
    learned = {commonest, *others[: round(learned_share * (len(others) + 1)) - 1]}
    return [row for row in rows if row["label"] in learned], [row for row in rows if row["label"] not in learned]


def report(name, rows, strangers, **settings):
    model = Classifier(**settings)
    asked = min(ASKED, len(rows) // 4)
    model.learn(rows[asked:])

    def familiarities(samples):
        return np.array([answer.familiarity for answer in model.predict(samples)])

    ordinary = familiarities(rows[:asked])
    threshold = np.quantile(ordinary, 0.05)
    passed = [f"{kind} {np.mean(familiarities(own[:ASKED]) >= threshold):.1%}" for kind, own in strangers.items()]
    print(f"| {name} | {np.mean(ordinary < 0.05):.1%} | {', '.join(passed)} |", flush=True)


def main(folder, encoder=""):
    folder = Path(folder)
    print("| learned | turned away at 0.05 | strangers that pass |\n|---|---|---|")
    texts = {name: shuffled(folder, name) for name in TEXTS}
    some, held_out = split_by_class(texts["banking77"], 0.2)
    others = {name: rows for name, rows in texts.items() if name != "banking77"}
    report("15 of banking77's intents", some, others | {"its other intents": held_out}, encoder=encoder)
    for name, rows in texts.items():
        report(name, rows, {other: own for other, own in texts.items() if other != name}, encoder=encoder)
    for name in () if encoder else TABLES:
        some, held_out = split_by_class(shuffled(folder, name), 0.75)
        report(f"three quarters of {name}'s classes", some, {"the others": held_out})


if __name__ == "__main__":
    main(*sys.argv[1:])
