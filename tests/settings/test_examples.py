"""Each file in config/, on the messages that it is written for."""

import json
import time
from pathlib import Path

import numpy as np
import pytest

from streamnb.arrays.slices import Slices
from streamnb.model import Model
from streamnb.model.answers.json import encode_answers
from streamnb.samples.batch import Positions
from streamnb.samples.decoding import Decoder
from streamnb.samples.reader import SampleReader
from streamnb.settings import load_settings
from tests.batches import one

CONFIG = Path(__file__).parents[2] / "config"


class Example:
    """A model under one of the example configurations."""

    def __init__(self, name, *overrides):
        self.model = Model(load_settings(CONFIG / f"{name}.toml", overrides, {}))
        self._offset = 0

    def _read(self, messages, labeled):
        values = Slices.of([message and json.dumps(message).encode() for message in messages])
        samples = one(
            SampleReader(self.model.settings).read(Decoder(self.model.settings.samples).decode(values), labeled=labeled)
        )
        assert samples.problems == {}
        return samples

    def learn(self, *messages):
        """Returns the classes that hold samples afterwards."""
        offsets = self._offset + np.arange(len(messages))
        self._offset += len(messages)
        self.model.learn(self._read(messages, True), Positions(0 * offsets, offsets, int(1000 * time.time()) + offsets))
        return {name: round(count) for name, count in self.model.describe().classes.items() if count}

    def ask(self, *messages):
        samples = self._read(messages, False)
        self.model.tune()
        answers = encode_answers(samples, self.model.predict(samples)).items()
        return [json.loads(answer) for answer in answers if answer]

    def fields(self):
        return {field.name: field.kinds for field in self.model.describe().fields}


def ids_and_labels(answers):
    return [(answer["id"], answer["label"]) for answer in answers]


@pytest.mark.parametrize("file", sorted(CONFIG.glob("*.toml")), ids=lambda file: file.name)
def test_every_example_loads_and_changes_something(file):
    assert load_settings(file, (), {}) != load_settings(None, (), {})


def change(op, id, subject=None, team=None):
    row = {"id": id, "subject": subject, "team": team, "status": "solved" if team else "new", "agent": team}
    before = {"id": id} if op == "d" else None
    after = None if op == "d" else row
    return {"before": before, "after": after, "op": op, "source": {"table": "tickets"}, "ts_ms": 1}


WITH_SCHEMAS = (
    "samples.root=payload.after",
    'samples.key=["id", "$.payload.before.id"]',
    'samples.retract_when={"$.payload.op" = "d"}',
)


@pytest.mark.parametrize("schemas", [False, True])
def test_debezium_updates_correct_and_deletes_retract(schemas):
    example = Example("debezium", *(WITH_SCHEMAS if schemas else ()))

    def learn(*events):
        return example.learn(*(event and {"schema": {}, "payload": event} if schemas else event for event in events))

    assert learn(change("r", 1, "refund", "billing"), change("c", 2, "crash")) == {"billing": 1}
    assert learn(change("u", 2, "crash", "billing")) == {"billing": 2}
    assert learn(change("u", 2, "crash", "bug")) == {"billing": 1, "bug": 1}
    assert learn(change("d", 1), None) == {"bug": 1}
    assert list(example.fields()) == ["subject"]


def test_debezium_inserts_alone_are_answered():
    example = Example("debezium")
    history = [change("r", 1, "refund me", "billing"), change("u", 2, "app crash", "bug")]
    example.learn(*history)
    assert ids_and_labels(example.ask(*history, change("d", 2), None, change("c", 3, "crash"))) == [(3, "bug")]


def test_kafka_connect():
    def order(id, zip, verdict=None):
        review = verdict and {"verdict": verdict, "by": "ana"}
        return {"schema": {"type": "struct"}, "payload": {"order_id": id, "zip": zip, "review": review}}

    example = Example("kafka-connect")
    assert example.learn(order(1, 94110, "fraud"), order(2, 10001, "fine")) == {"fraud": 1, "fine": 1}
    assert example.fields() == {"zip": ["category"]}
    assert ids_and_labels(example.ask(order(3, 10001))) == [(3, "fine")]


def test_cloudevents():
    def event(kind, subject, day, **data):
        head = {"specversion": "1.0", "type": f"com.example.comment.{kind}", "source": "/forum", "id": "e"}
        return head | {"subject": subject, "time": f"2025-03-0{day}T09:30:00Z", "data": data}

    example = Example("cloudevents")
    events = [
        event("moderated", "c-1", 2, text="win cash", verdict="spam"),
        event("moderated", "c-1", 1, text="win cash", verdict="fine"),
        event("moderated", "c-2", 1, text="see you", verdict="fine"),
        event("edited", "c-3", 3, text="cash"),
    ]
    assert example.learn(*events) == {"spam": 1, "fine": 1}
    assert list(example.fields()) == ["text"]
    assert ids_and_labels(example.ask(*events)) == [("c-3", "spam")]


def test_one_topic_for_both():
    example = Example("one-topic")
    tickets = [
        {"id": "t-1", "status": "solved", "text": "refund me", "team": "sales"},
        {"id": "t-1", "status": "closed", "text": "refund me", "team": "billing"},
        {"id": "t-2", "status": "solved", "text": "app crash", "team": "bug"},
        {"id": "t-3", "status": "new", "text": "a refund"},
        {"id": "t-3", "status": "open", "text": "a refund", "team": "sales"},
    ]
    assert example.learn(*tickets) == {"billing": 1, "bug": 1}
    assert ids_and_labels(example.ask(*tickets)) == [("t-3", "billing")]


def test_rare_faults():
    example = Example("rare-faults")
    example.learn(
        *({"label": "ok", "machine": 1, "temperature": 60 + step % 5} for step in range(50)),
        *({"label": "fault", "machine": 1, "temperature": 90 + step % 5} for step in range(50)),
    )
    cool, hot = example.ask({"machine": 1, "temperature": 62}, {"machine": 1, "temperature": 92})
    assert (cool["label"], hot["label"]) == ("ok", "fault")
