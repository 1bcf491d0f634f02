"""The samples that the speed benchmarks run on: public streams if they are at hand, or else made up."""

import gzip
import json
from itertools import cycle, islice

import numpy as np

STREAMS = {"text": "movie_polarity", "mixed": "adult", "numbers": "segment"}


def load(kind, folder):
    file = folder and folder / f"{STREAMS[kind]}.jsonl.gz"
    if file and file.exists():
        with gzip.open(file) as lines:
            return [json.loads(line) for line in lines]
    return made_up(kind)


def made_up(kind, count=10_000):
    random = np.random.default_rng(0)
    labels = random.integers(5, size=count).tolist()
    words, categories, numbers = {"text": (21, 0, 0), "mixed": (0, 8, 6), "numbers": (0, 0, 19)}[kind]

    def sample(number, label):
        text = " ".join(f"w{rank + label * (rank > 30):x}" for rank in random.zipf(1.2, words) % 20_000)
        return (
            {"id": number, "label": f"class{label}"}
            | ({"text": text} if words else {})
            | {f"category_{n}": f"value{random.integers(6) + label}" for n in range(categories)}
            | {f"measurement_{n}": round(random.normal(label, 4), 4) for n in range(numbers)}
        )

    return [sample(number, label) for number, label in enumerate(labels)]


def repeated(samples, count, *, labeled):
    """JSON for `count` samples, each with an id of its own."""
    left_out = ("id",) if labeled else ("id", "label")
    rests = [
        json.dumps({key: value for key, value in sample.items() if key not in left_out}, separators=(",", ":"))[
            1:
        ].encode()
        for sample in samples
    ]
    return (b'{"id":%d,%b' % pair for pair in enumerate(islice(cycle(rests), count)))
