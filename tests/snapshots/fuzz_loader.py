"""Flips a bit in a snapshot and mends its checksum. It must then be refused, or work without a stray read."""

import io
import json
import random
import struct
import warnings
from contextlib import suppress

from crc32c import crc32c

from streamnb.errors import SnapshotError
from streamnb.model import Model
from streamnb.model.answers.json import encode_answers
from streamnb.settings import settings_from
from streamnb.snapshots.format import Snapshot, decode, encode
from tests.batches import batch_for
from tests.model.support import tickets

SAMPLES = [sample | {"_key": number % 30, "_explain": 2} for number, sample in enumerate(tickets(40))]
TOGETHER = [{"label": (n % 2 + (n % 7 > 3)) % 2, "plan": f"p{n % 2}", "x": n % 7} for n in range(200)]
"""These get trees."""


def snapshot_pieces(samples=SAMPLES, **settings):
    model = Model(settings_from({"model": settings}))
    model.learn(batch_for(model, samples, labeled=True))
    model.tune()
    return list(map(bytes, encode(Snapshot(model.state(keep_samples=True)))))[:-1]


def use(data):
    model = Model.restore(decode(io.BytesIO(data + struct.pack("<I", crc32c(data))), "it").state)
    model.describe()
    for _ in range(2):
        requests = batch_for(model, SAMPLES[:5], labeled=False)
        assert all("label" in json.loads(line) for line in encode_answers(requests, model.predict(requests)).items())
        model.learn(batch_for(model, SAMPLES[:3], labeled=True))


def fuzz(rounds):
    """Returns how many were opened. Each array is as likely to be hit as any other, and the head likelier."""
    warnings.simplefilter("ignore", RuntimeWarning)
    dice = random.Random(0)
    opened = 0
    kinds = [
        snapshot_pieces(half_life=50),
        snapshot_pieces(TOGETHER),
        snapshot_pieces(scoring="textbook", covariance="full", text="bernoulli"),
    ]
    for _ in range(rounds):
        pieces = [bytearray(piece) for piece in dice.choice(kinds) if piece]
        piece = pieces[0] if dice.random() < 0.3 else dice.choice(pieces)
        piece[dice.randrange(len(piece)) | dice.choice([0, 3, 7]) * (len(piece) % 8 == 0)] ^= 1 << dice.randrange(8)
        with suppress(SnapshotError):
            use(b"".join(pieces))
            opened += 1
    return opened
