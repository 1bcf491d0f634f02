"""Records the snapshots that the installed streamnb writes, with its answers. Run it once for each release:

    python tests/snapshots/record_release.py tests/snapshots/releases/VERSION.zip

It uses little but documented names, so that it runs on any release.
"""

import base64
import json
import pickle
import random
import sys
import tempfile
import threading
import time
import zipfile
from pathlib import Path

from kafka import KafkaProducer

from streamnb import Classifier
from streamnb.settings import load_settings
from streamnb.testing import Broker
from streamnb.testing.traffic import Tickets
from streamnb.worker import Worker

START = 1_700_000_000_000


def tickets(count, seed, *, drifted=False, keyed=False):
    """Text, a category and two numbers that go together. Some lack a field."""
    source = Tickets(seed)
    source.drifted = drifted
    dice = random.Random(seed)
    samples = source.take(count)
    for number, sample in enumerate(samples):
        sample["spend"] = round(sample["seats"] * dice.uniform(8, 12) + len(sample["label"]), 2)
        if keyed:
            sample |= {"_key": f"{seed}-{number}", "_time": START + 60_000 * (1000 * seed + number)}
        if dice.random() < 0.03:
            del sample[dice.choice(["text", "plan", "spend"])]
    return samples


def requests():
    whole = [{name: value for name, value in sample.items() if name != "label"} for sample in tickets(24, seed=99)]
    partial = [{name: sample.get(name)} for sample, name in zip(whole, ["text", "plan", "seats", "spend"] * 2)]  # noqa: B905
    return [sample | {"_explain": 3} for sample in [*whole, *partial, {"text": "unheard"}, {"seats": 1e12}]]


def learned(*lessons, **settings):
    model = Classifier(**settings)
    for samples in lessons:
        for first in range(0, len(samples), 200):
            model.learn(samples[first : first + 200])
            model.predict({})
    return model


def cases():
    """Each model, and whether it is saved with its samples."""
    drift = tickets(1500, seed=1), tickets(400, seed=2, drifted=True)
    new_names = [sample | {f"name{number}": "x"} for number, sample in enumerate(tickets(400, seed=1))]
    keyed = tickets(500, seed=1, keyed=True)
    yield "trained", learned(tickets(800, seed=1)), False
    yield "keys", learned(keyed, half_life=300), True
    yield "timed", learned(keyed, half_life="2h"), True
    yield "drifted", learned(*drift), True
    yield "drifted-and-trained", learned(*drift), False
    yield "evicted", learned(new_names, max_memory="1MB"), True
    for text, covariance in [("multinomial", "diagonal"), ("bernoulli", "full"), ("complement", "shared")]:
        yield text, learned(keyed, scoring="textbook", text=text, covariance=covariance), True


def corrections():
    """Of keys that the keyed models hold, and enough new samples for a new fit."""
    moved = [sample | {"label": "other", "_time": START + 60_000 * 1500} for sample in tickets(30, seed=1, keyed=True)]
    return moved + tickets(450, seed=2, keyed=True)


def findings(model):
    description = model.describe(tokens=3)
    return {
        "learned": model.learned,
        "predictions": [prediction.to_dict() for prediction in model.predict(requests(), top=None)],
        "classes": description.classes,
        "fields": {field.name: field.samples for field in description.fields},
    }


def record_models(archive, folder):
    for name, model, keep_samples in cases():
        path = folder / f"{name}.snb"
        model.save(path, keep_samples=keep_samples)
        archive.write(path, f"models/{name}.snb")
        if name == "keys":
            archive.writestr("keys.pickle", pickle.dumps(model))
        model = Classifier.load(path)
        before = findings(model)
        model.learn(corrections())
        archive.writestr(f"models/{name}.json", json.dumps({"loaded": before, "corrected": findings(model)}))


def record_worker(archive, folder):
    with Broker() as broker:
        for topic in ("labeled-samples", "unlabeled-samples"):
            broker.create_topic(topic, partitions=2)
        send(broker, "labeled-samples", tickets(500, seed=1, keyed=True))
        own = [f"kafka.bootstrap={broker.address}", f"snapshots.dir={folder}", "metrics.listen=", "model.half_life=2h"]
        settings = load_settings(None, own, {})
        worker = Worker(settings, repeatable=True)
        thread = threading.Thread(target=worker.run)
        thread.start()
        wait_for(lambda: worker.ready)
        send(broker, "unlabeled-samples", requests())
        wait_for(lambda: len(broker.records(settings.topics.predictions)) == len(requests()))
        worker.stop()
        thread.join()
        jobs = ("labeled", "snapshots", "predictions")
        topics = {job: [plain(record) for record in broker.records(getattr(settings.topics, job))] for job in jobs}
    archive.writestr("worker/topics.json", json.dumps(topics))
    for path in folder.glob("*.snb"):
        archive.write(path, f"worker/state/{path.name}")


def send(broker, topic, samples):
    producer = KafkaProducer(bootstrap_servers=broker.address)
    for number, sample in enumerate(samples):
        producer.send(topic, json.dumps(sample).encode(), partition=number % 2)
    producer.close()


def plain(record):
    key, value = (part and base64.b64encode(part).decode() for part in (record.key, record.value))
    return {"partition": record.partition, "key": key, "value": value}


def wait_for(condition):
    while not condition():
        time.sleep(0.05)


if __name__ == "__main__":
    with zipfile.ZipFile(sys.argv[1], "x", zipfile.ZIP_LZMA) as archive, tempfile.TemporaryDirectory() as scratch:
        archive.writestr("samples.json", json.dumps({"requests": requests(), "corrections": corrections()}))
        record_models(archive, Path(scratch))
        record_worker(archive, Path(scratch) / "state")
