"""What a careful engineer would write instead: scikit-learn in large batches, with no checks or snapshots.

python -m benchmarks.peer worker BOOTSTRAP NAME SAMPLES PORT
python -m benchmarks.peer train|predict FILE MODEL
"""

import gc
import json
import pickle
import sys
from operator import attrgetter
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.naive_bayes import GaussianNB, MultinomialNB


class Bayes:
    """One naive Bayes model for each kind of field. A table is a function from a field to its values."""

    def __init__(self, samples):
        strings = {
            key: isinstance(value, str) for sample in samples for key, value in sample.items() if value is not None
        }
        self.fields = [key for key in strings if key not in ("id", "label")]
        self.numbers = [key for key in self.fields if not strings[key]]
        self.codes = {key: {} for key in self.fields if strings[key] and key != "text"}
        for key, codes in self.codes.items():
            first = sum(map(len, self.codes.values()))
            codes.update((value, first + n) for n, value in enumerate({sample.get(key) for sample in samples}))
        self.classes = np.array(sorted({sample["label"] for sample in samples}), object)
        kinds = {"words": "text" in strings, "categories": self.codes, "measurements": self.numbers}
        self.models = {
            kind: GaussianNB() if kind == "measurements" else MultinomialNB() for kind in kinds if kinds[kind]
        }

    def words(self, table):
        return HashingVectorizer(n_features=2**17, norm=None, alternate_sign=False).transform(table("text"))

    def categories(self, table):
        found = np.array([list(map(codes.get, table(key))) for key, codes in self.codes.items()], np.int32).T
        starts = found.shape[1] * np.arange(len(found) + 1)
        return csr_array((np.ones(found.size), found.ravel(), starts), (len(found), sum(map(len, self.codes.values()))))

    def measurements(self, table):
        return np.array([table(key) for key in self.numbers], float).T

    def learn(self, table):
        labels = np.array(table("label"), str)
        for kind, model in self.models.items():
            model.partial_fit(getattr(self, kind)(table), labels, self.classes.astype(str))

    def predict(self, table):
        """The three likeliest classes of each row, and their probabilities."""
        scores = sum(model.predict_joint_log_proba(getattr(self, kind)(table)) for kind, model in self.models.items())
        surplus_priors = (len(self.models) - 1) * np.log(next(iter(self.models.values())).class_count_)
        shares = softmax(scores - surplus_priors, axis=1)
        best = np.argsort(-shares, axis=1)[:, :3]
        return self.classes[best].tolist(), np.take_along_axis(shares, best, axis=1).round(6).tolist()


def prediction(identifier, names, shares):
    return {
        "id": identifier,
        "label": names[0],
        "confidence": shares[0],
        "probabilities": dict(zip(names, shares, strict=True)),
    }


def worker(bootstrap, name, samples_file, port):
    import msgspec
    from confluent_kafka import Consumer, Producer
    from prometheus_client import Counter, start_http_server

    samples = json.loads(Path(samples_file).read_text())
    model = Bayes(samples)
    model.learn(lambda key: [sample.get(key) for sample in samples])
    types = [(key, float if key in model.numbers else str | None, None) for key in ["label", *model.fields]]
    decode = msgspec.json.Decoder(msgspec.defstruct("Sample", [("id", int), *types], gc=False)).decode
    learned, answered = (Counter(f"streamnb_{what}", what) for what in ("samples_learned", "predictions"))
    start_http_server(int(port), "127.0.0.1")
    client = {"bootstrap.servers": bootstrap}
    consumer = Consumer(
        client | {"group.id": f"peer-{port}", "auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 1}
    )
    producer = Producer(client | {"enable.idempotence": True, "linger.ms": 1, "queue.buffering.max.messages": 0})
    consumer.subscribe([f"{name}-labeled", f"{name}-unlabeled"])
    gc.disable()
    while True:
        rows = [decode(message.value()) for message in consumer.consume(10_000, 0.01)]
        if labeled := [row for row in rows if row.label is not None]:
            model.learn(lambda key, rows=labeled: list(map(attrgetter(key), rows)))
            learned.inc(len(labeled))
        if asked := [row for row in rows if row.label is None]:
            answers = model.predict(lambda key, rows=asked: list(map(attrgetter(key), rows)))
            for row, names, shares in zip(asked, *answers, strict=True):
                producer.produce(f"{name}-predictions", msgspec.json.encode(prediction(row.id, names, shares)))
            answered.inc(len(asked))
        producer.poll(0)


def read_frame(file):
    """A missing category is the empty one."""
    import pandas as pd

    frame = pd.read_json(file, lines=True, dtype={"label": str})
    return frame.fillna(dict.fromkeys(frame.select_dtypes(exclude="number"), ""))


def train(file, model_file):
    frame = read_frame(file)
    model = Bayes(frame.head(20_000).to_dict("records"))
    model.learn(frame.get)
    Path(model_file).write_bytes(pickle.dumps(model))


def predict(file, model_file):
    import pandas as pd

    frame = read_frame(file)
    model = pickle.loads(Path(model_file).read_bytes())
    answers = pd.DataFrame(map(prediction, frame["id"], *model.predict(frame.get)))
    answers.to_json(sys.stdout, orient="records", lines=True)


if __name__ == "__main__":
    {"worker": worker, "train": train, "predict": predict}[sys.argv[1]](*sys.argv[2:])
