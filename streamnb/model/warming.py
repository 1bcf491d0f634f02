"""Compiles the model's kernels, or loads them from the cache, so that none does so in mid-stream."""

import msgspec
import numpy as np

from streamnb.arrays.slices import Slices
from streamnb.model.answers.json import encode_answers
from streamnb.model.learning.pool import Draw
from streamnb.model.learning.row_log import RowLog
from streamnb.model.learning.tally import Tally
from streamnb.model.model import Model
from streamnb.model.numbering import Renumbering, Shape
from streamnb.model.rows import Rows
from streamnb.model.scoring.scorer import Scorer
from streamnb.model.statistics import Statistics
from streamnb.model.statistics.eviction import evict
from streamnb.model.statistics.token_counts import TokenCounts
from streamnb.model.tuning.drift.coverage import Coverage
from streamnb.model.tuning.fit import FieldFacts, fit
from streamnb.model.views import AUTO_VIEWS
from streamnb.model.views.estimates import Estimates
from streamnb.model.views.profiles import ProfileCache
from streamnb.samples.batch import Samples
from streamnb.samples.decoding import Decoder
from streamnb.samples.evidence import Numbers, Tokens
from streamnb.samples.reader import SampleReader
from streamnb.settings import ModelSettings, Settings

_ROWS = 120


def compile_kernels() -> None:
    """Takes a scratch model through all that a worker does. Every setting uses the same kernels."""
    model = _taught()
    model.tune()
    requests = _samples(labeled=False)
    encode_answers(requests, model.predict(requests))
    _compile_seldom_used(*_scratch())


def compile_learning() -> None:
    """Compiles the part that needs no fit. It begins with reading, so that `compile_statistics` gets ahead of it."""
    samples = _samples(labeled=True)
    encode_answers(samples, Model(Settings()).predict(samples))
    _taught().predict(_samples(labeled=False))


def compile_statistics() -> None:
    """Compiles the part that needs no reading, so that another process can do so meanwhile."""
    statistics, rows = _scratch()
    hashes = np.arange(_ROWS, dtype=np.uint64)
    draw = Draw(rows, hashes << np.uint64(32), rows.weights, hashes, np.zeros(2, np.bool_))
    fitted = fit(statistics, AUTO_VIEWS, draw, FieldFacts(hashes[:3], hashes[:3], np.zeros(3, np.bool_)), 2**20)
    Scorer(Estimates(statistics, ProfileCache(2**20)), fitted).score(rows)
    _compile_seldom_used(statistics, rows)


def _compile_seldom_used(statistics: Statistics, rows: Rows) -> None:
    """Only samples with no id need a tally, and only a mixture asks what the recent samples cover."""
    Tally().places(rows, rows.is_labeled)
    Coverage.of(rows, statistics.shape.fields).misses(rows, Estimates(statistics, ProfileCache(2**20)), _ROWS)


def _scratch() -> tuple[Statistics, Rows]:
    """Statistics of some made-up rows, with those."""
    starts = np.arange(0, 3 * _ROWS + 1, 3)
    hashes = np.arange(3 * _ROWS, dtype=np.uint64)
    tokens = Tokens(starts, np.zeros(hashes.size, np.int32), hashes % np.uint64(7))
    numbers = Numbers(starts, np.tile(np.arange(3, dtype=np.int32), _ROWS), np.sin(hashes))
    rows = Rows(tokens, numbers, np.arange(_ROWS, dtype=np.int32) % 2, np.ones(_ROWS))
    statistics = Statistics(ModelSettings())
    statistics.resize(Shape(classes=2, fields=3))
    statistics.add(rows)
    return statistics, rows


def _taught() -> Model:
    model = Model(Settings(model=ModelSettings(max_memory="16MB", half_life="1d")))
    for _ in range(2):
        model.learn(_samples(labeled=True))
    _compile_evictions()
    return model.copy()


def _compile_evictions() -> None:
    evict(TokenCounts(), 0, 1.0)
    RowLog().renumber(Renumbering(np.zeros(0, np.int32), np.zeros(0, np.int32)))


def _samples(*, labeled: bool) -> Samples:
    """A batch with every kind of evidence, keys and explanations."""
    settings = Settings()
    samples = [_sample(row, labeled) for row in range(_ROWS)]
    values = Slices.of(list(map(msgspec.json.encode, samples)))
    keys = Slices.of([b"%d" % row for row in range(_ROWS)])
    packed = Decoder(settings.samples).decode(values, parts={"_key": keys})
    return next(SampleReader(settings).read(packed, labeled=labeled))


def _sample(row: int, labeled: bool) -> dict[str, object]:
    """Only trees can tell its label, and a request's `x` is beyond all that was learned."""
    reserved = {"id": row, "_time": row, "label": row % 2, "_explain": 1}
    together = {"p": row % 4 < 2, "q": (row + 1) % 4 < 2}
    numbers = {"x": row % 7 + (0 if labeled else 9), "y": row % 3 or None, "list": [{"n": 1}] * 2, "v": [1] * 64}
    return reserved | together | numbers | {"text": f"a b c d{row}"}
