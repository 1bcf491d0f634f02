"""Compiles every kernel of the model, or loads it from the cache, so that none does so mid-stream."""

import msgspec

from streamnb.model.encoding import encode_answers
from streamnb.model.model import Model
from streamnb.samples.decoding import Decoder
from streamnb.samples.slices import Slices
from streamnb.settings import Settings


def compile_kernels(settings: Settings) -> None:
    """Takes a scratch model through all that a worker does."""
    settings = Settings(model=msgspec.structs.replace(settings.model, max_memory="1MB", max_classes=2))
    samples = [
        {"id": row, "_key": row % 10, "label": row % 2, "_explain": 1, "text": "a b c", "x": row, "y": row % 3 or None}
        for row in range(16)
    ]
    model, decoder = Model(settings), Decoder(settings.samples)
    tape = decoder.decode(Slices.of([msgspec.json.encode(sample) for sample in samples]))
    for _ in range(2):
        model.learn(model.read(tape, labeled=True))
    model = Model.restore(model.state(keep_samples=True))
    model.tune()
    requests = model.read(tape, labeled=False)
    encode_answers(requests, model.predict(requests))
