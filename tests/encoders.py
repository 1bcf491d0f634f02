"""Encoders for tests: a real one, and a fake whose pace a test sets."""

import time
import zlib

import numpy as np

from streamnb.samples.encoding import encoder
from streamnb.samples.vectors import by_space

MINI_LM = "Xenova/all-MiniLM-L6-v2"


class FakeEncoders:
    """Stands in for every encoder that is loaded, and lists the texts that it was given."""

    size = 8
    nbytes = 0

    def __init__(self, monkeypatch, parent):
        self.texts = []
        self.seconds = 0
        self._parent = parent
        monkeypatch.setattr(encoder, "Encoder", lambda _: self)

    def folder(self, name="encoder", content="one"):
        """Writes an encoder's files, whose content no other test's has."""
        folder = self._parent / name
        folder.mkdir(exist_ok=True)
        (folder / "tokenizer.json").write_text(str(self._parent))
        (folder / "model.onnx").write_text(content)
        return str(folder)

    def encode(self, text):
        self.texts.append(text)
        time.sleep(self.seconds)
        return fake_vector(text)


def fake_vector(text):
    return np.random.default_rng(zlib.crc32(text.encode())).normal(size=FakeEncoders.size).astype(np.float32)


def vectors(samples):
    """Each row's vectors, by their fields."""
    rows = [{} for _ in range(samples.size)]
    for space, own, values in by_space(samples.vectors):
        for row, vector in zip(own, values, strict=True):
            rows[row][samples.plan.fields[space.field]] = vector
    return rows
