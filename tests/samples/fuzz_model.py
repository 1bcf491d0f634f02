"""Throws seeded random and damaged samples at the whole model. Meant to run under NUMBA_BOUNDSCHECK=1.

python -m tests.samples.fuzz_model ROUNDS
"""

import datetime
import json
import random
import sys

import msgspec
import numpy as np

from streamnb.arrays.jit import kernel, load_word
from streamnb.arrays.slices import Slices
from streamnb.model import Model
from streamnb.model.answers.json import encode_answers
from streamnb.samples.decoding import Decoder
from streamnb.samples.reader import SampleReader
from streamnb.settings import settings_from
from tests.batches import one
from tests.snapshots import fuzz_loader

# Among these are the characters that grow most when they are folded and paired.
LETTERS = [
    "ab ",
    "$",
    "a$",
    "好カ ",
    "\u0390\u1f82",
    "한",
    "\U0001d160",
    "\u0301\u0323",
    "ｶﾞ",
    "ガ",
    '\0\n"',
    "12.e-",
    ["2026-01-05", "T", " ", "10:00", ":00", ".5", "+01", "Z", "Mon, 5 Jan 2026", "[", "P1D", "T2H", "-"],
    ["<p>", "&#x33;", "<a href=//a.b>", "ガ", "__debezium_unavailable_value"],
    "\U000e0100🎉",
]
NAMES = ["a", "b", "c", "n", "t", "a.b", "", "id", "label", "_key", "_weight", "_explain", "_time"]
NAMES += ["name", "value", "0123456789", "h", "w"]
NUMBERS = [0, 1, 2, -1, 200, 0.1, 1e300, -1e-300, 2**63, -(2**63), 1e15, 70_000]


def value(dice, depth):
    match dice.randrange(9 if depth < 4 else 7):
        case 0 | 1 | 2:
            return "".join(dice.choices(dice.choice(LETTERS), k=dice.choice([0, 1, 2, 3, 5, 31, 32, 64, 300])))
        case 3 | 4:
            return dice.choice(NUMBERS)
        case 5 if dice.random() < 0.3:
            return [dice.choice([*NUMBERS, None, 0.5]) for _ in range(dice.choice([64, 64, 70, 600]))]
        case 5:
            return dice.gauss(0, 1)
        case 6:
            return dice.choice(
                [None, True, b"\xff\0", datetime.datetime.fromtimestamp(dice.choice([1, 1.5, -9]), datetime.UTC)]
            )
        case 7:
            return [value(dice, depth + 1) for _ in range(dice.choice([0, 2, 17 if depth > 2 else 3]))]
    return {dice.choice([*NAMES, "long" * 200]): value(dice, depth + 1) for _ in range(dice.randrange(4))}


def message(dice, encode):
    sample = {"label": dice.randrange(5), "_key": dice.randrange(40), "t": "ab ba"}
    data = bytearray(encode(sample | {dice.choice(NAMES): value(dice, 1) for _ in range(dice.randrange(5))}))
    for _ in range(dice.choice([0, 0, 0, 1, 3])):
        at = dice.randrange(len(data) + 1)
        data[at : at + dice.choice([0, 1, 50])] = dice.randbytes(dice.randrange(3))
    return bytes(data)


def run(seed):
    dice = random.Random(seed)
    format = dice.choice(["json", "msgpack"])
    textbook = {
        "scoring": "textbook",
        "text": dice.choice(["binary", "bernoulli", "complement"]),
        "covariance": dice.choice(["full", "shared"]),
    }
    settings = settings_from(
        {
            "samples": {
                "format": format,
                "fields": {"n": "number", "t": "text", "c": "category", "h": "html", "w": "time", "b": "vector"},
                "ignore": dice.choice([[], ["a.0"]]),
                "max_depth": dice.choice([3, 32]),
                "max_fields": dice.choice([2, 1000]),
            },
            "model": dice.choice([{}, {}, textbook])
            | {"max_memory": dice.choice(["64KB", "9MB"]), "half_life": dice.choice([None, 2, "1s"])},
            "predictions": {"echo": ["a"], "top": dice.randrange(7), "explain": dice.randrange(3)},
        }
    )
    model = Model(settings)
    decoder = Decoder(settings.samples)
    encode = getattr(msgspec, format).encode
    for _ in range(6):
        values = Slices.of([message(dice, encode) for _ in range(dice.choice([0, 1, 20, 200]))])
        keys = Slices.of([dice.choice([None, dice.randbytes(2), "é".encode()]) for _ in range(values.size)])
        packed = decoder.decode(values, parts=dice.choice([{}, {"b": keys}]))
        requests = one(SampleReader(model.settings).read(packed, labeled=False))
        model.tune()
        answers = model.predict(requests)
        assert np.isfinite(answers.shares).all(), seed
        assert all("label" in json.loads(line) for line in encode_answers(requests, answers).items()), seed
        model.learn(one(SampleReader(model.settings).read(packed, labeled=True)))
        model = Model.restore(model.state(keep_samples=dice.random() < 0.8)) if dice.random() < 0.3 else model
    model.describe()


@kernel
def _last_word(data):
    return load_word(data, data.size - 7)


if __name__ == "__main__":
    try:
        _last_word(np.zeros(8, np.uint8))
        sys.exit("bounds are not being checked")
    except IndexError:
        pass
    for seed in range(int(sys.argv[1])):
        run(seed)
    rounds = int(sys.argv[2])
    assert 0.2 * rounds < fuzz_loader.fuzz(rounds) < 0.8 * rounds
