"""What unusual samples cost, in microseconds a record on one core: from message bytes to the model, or to JSON.

python -m benchmarks.shapes [SHAPE...]
"""

import io
import os
import sys
import time
from unittest.mock import patch

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import fastavro
import msgspec
import numpy as np

from benchmarks.workloads import made_up
from streamnb.arrays.slices import Slices
from streamnb.model import Model, compile_kernels
from streamnb.model.answers.json import encode_answers
from streamnb.process import tuned_for_streaming
from streamnb.samples.decoding import Decoder
from streamnb.samples.reader import SampleReader
from streamnb.settings import settings_from

random = np.random.default_rng(0)


def texts(count=20_000, words=21, classes=5, vocabulary=20_000, spell="w{:x} ".format):
    ranks = random.zipf(1.2, (count, words)) % vocabulary
    ranks += (ranks > 30) * (np.arange(count) % classes)[:, None]
    return [{"id": n, "label": n % classes, "text": "".join(map(spell, row))} for n, row in enumerate(ranks.tolist())]


def many_tokens(tokens):
    return [
        {"label": n % 5, "text": " ".join(f"t{token}" for token in range(n, tokens, tokens // 20))}
        for n in range(tokens // 20)
    ]


def numbers(count, fields):
    values = (random.normal(size=(count, fields)) + np.arange(count)[:, None] % 5).round(3).tolist()
    return [{"label": n % 5} | {f"x{field}": value for field, value in enumerate(row)} for n, row in enumerate(values)]


def gaps():
    return [
        {key: value for key, value in row.items() if key == "label" or random.random() > 0.1}
        for row in numbers(10_000, 19)
    ]


def changing():
    return [row | {"user": {"plan": "pro", "seats": n % 9}, "extra": {f"k{n}": n}} for n, row in enumerate(texts())]


def bad():
    return [b'{"text": oops}' if n % 100 == 0 else row for n, row in enumerate(texts())]


SHAPES = {
    "short text": (texts, {}),
    "Chinese text": (lambda: texts(words=25, vocabulary=3000, spell=lambda rank: chr(0x4E00 + rank)), {}),
    "5 KB documents": (lambda: texts(2000, words=1200), {}),
    "150 classes": (lambda: texts(classes=150), {}),
    "1,000 classes": (lambda: texts(classes=1000), {}),
    "100,000 tokens": (lambda: many_tokens(100_000), {}),
    "1,000,000 tokens": (lambda: many_tokens(1_000_000), {}),
    "30 numbers": (lambda: numbers(10_000, 30), {}),
    "300 numbers": (lambda: numbers(2000, 300), {}),
    "19 numbers, a tenth missing": (gaps, {}),
    "nested, a new field each": (changing, {}),
    "1% malformed": (bad, {}),
    "keyed, all corrections": (lambda: [row | {"_key": row["id"]} for row in texts()], {}),
    "half-life": (texts, {"model": {"half_life": 10_000}}),
    "3 explanations": (texts, {"predictions": {"explain": 3}}),
    "mixed, JSON": (lambda: made_up("mixed"), {}),
    "mixed, msgpack": (lambda: made_up("mixed"), {"samples": {"format": "msgpack"}}),
    "mixed, Avro": (lambda: made_up("mixed"), {"samples": {"format": "avro", "registry": "http://127.0.0.1"}}),
}


def codec(samples, settings):
    """A function that encodes a sample, and the worker's decoder. The Avro schema is known beforehand."""
    if settings.format != "avro":
        return getattr(msgspec, settings.format).encode, Decoder(settings)
    types = {str: "string", int: "long", float: "double"}
    fields = [{"name": name, "type": types[type(value)]} for name, value in samples[0].items()]
    schema = fastavro.parse_schema({"type": "record", "name": "Sample", "fields": fields})

    def encode(sample):
        fastavro.schemaless_writer(buffer := io.BytesIO(), schema, sample)
        return b"\0\0\0\0\1" + buffer.getvalue()

    with patch(
        "streamnb.samples.formats.avro_records.avro_reader",
        lambda _: lambda _id, body: fastavro.schemaless_reader(io.BytesIO(body), schema),
    ):
        return encode, Decoder(settings)


def seconds(work, rounds=3):
    times = []
    for _ in range(rounds):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return np.median(times)


def measure(samples, settings):
    model = Model(settings)
    reader = SampleReader(settings)
    encode, decoder = codec(samples, settings.samples)
    values = Slices.of([sample if isinstance(sample, bytes) else encode(sample) for sample in samples])
    few = values.take(slice(1, 6))

    def learn(values):
        for samples in reader.read(decoder.decode(values), labeled=True):
            model.learn(samples)

    def answer(values):
        for requests in model.answerable(reader.read(decoder.decode(values), labeled=False)):
            encode_answers(requests, model.predict(requests))

    learning = seconds(lambda: learn(values))
    fit = seconds(model.tune, 1)
    answering = seconds(lambda: answer(values))
    turn = seconds(lambda: (learn(few), answer(few)), 9)
    return 1e6 * learning / values.size, 1e6 * answering / values.size, 1e3 * turn, fit


if __name__ == "__main__":
    compile_kernels()
    print(
        "| samples | learn, µs | answer, µs | five labels and then five answers, ms | a fit, s |\n|---|---|---|---|---|"
    )
    with tuned_for_streaming():
        for name in sys.argv[1:] or SHAPES:
            make, tables = SHAPES[name]
            print(f"| {name} |", *(f"{figure:.1f} |" for figure in measure(make(), settings_from(tables))), flush=True)
