"""Compiles the model's kernels, or loads them from the cache, so that none does so in mid-stream."""

import msgspec
import numpy as np

from streamnb.arrays.slices import Slices
from streamnb.model.answers.json import encode_answers
from streamnb.model.learning.pool import Draw
from streamnb.model.model import Model
from streamnb.model.rows import RowLog, Rows
from streamnb.model.scoring.judge import Judge
from streamnb.model.scoring.scorer import Scorer
from streamnb.model.statistics.eviction import evict
from streamnb.model.statistics.statistics import Statistics
from streamnb.model.statistics.token_counts import Counts
from streamnb.model.tuning.fit import fit
from streamnb.model.views.profiles import ProfileCache
from streamnb.samples.decoding import Decoder
from streamnb.samples.evidence import Numbers, Tokens
from streamnb.samples.packed import PackedRows
from streamnb.samples.reader import SampleReader
from streamnb.settings import ModelSettings, Settings

_ROWS = 40


def compile_kernels() -> None:
    """Takes a scratch model through all that a worker does. Every setting uses the same kernels."""
    model = Model(Settings(model=ModelSettings(max_memory="1MB", half_life="1d")))
    packed = _packed()
    for _ in range(2):
        model.learn(next(SampleReader(model.settings).read(packed, labeled=True)))
    model = Model.restore(model.state(keep_samples=True))
    _compile_shedding()
    model.tune()
    (requests,) = SampleReader(model.settings).read(packed, labeled=False)
    encode_answers(requests, model.predict(requests))


def compile_reading() -> None:
    """The part that needs no statistics."""
    model = Model(Settings())
    (samples,) = SampleReader(model.settings).read(_packed(), labeled=True)
    encode_answers(samples, model.predict(samples))


def compile_statistics() -> None:
    """The part that needs no reading, so that another process can compile it meanwhile."""
    starts = np.arange(0, 3 * _ROWS + 1, 3)
    hashes = np.arange(3 * _ROWS, dtype=np.uint64)
    tokens = Tokens(starts, np.zeros(hashes.size, np.int32), hashes % np.uint64(7))
    numbers = Numbers(starts, np.tile(np.arange(3, dtype=np.int32), _ROWS), np.sin(hashes))
    rows = Rows(tokens, numbers, np.arange(_ROWS, dtype=np.int32) % 2, np.ones(_ROWS))
    statistics = Statistics(ModelSettings())
    statistics.resize(2, 3)
    statistics.add(rows)
    fitted = fit(statistics, Draw(rows, hashes[:_ROWS] << np.uint64(32), rows.weights), hashes[:3], 2**20)
    Judge(Scorer(statistics, ProfileCache(2**20)), fitted).weigh(rows)


def _compile_shedding() -> None:
    counts = Counts()
    evict(counts, 0, 1.0)
    RowLog().renumber_fields(np.zeros(0, np.int32))


def _packed() -> PackedRows:
    samples = (
        {"id": row, "_key": row, "label": row % 2, "_explain": 1, "text": "a b c", "x": row, "y": row % 3 or None}
        for row in range(_ROWS)
    )
    return Decoder(Settings().samples).decode(Slices.of(list(map(msgspec.json.encode, samples))))
