"""Confluent's own serializers send, and a small registry on loopback keeps their schemas."""

import base64
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import pairwise

import httpx
import msgpack
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.json_schema import JSONSerializer

from streamnb.arrays.slices import Slices
from streamnb.errors import SettingsError, StreamnbError, Unavailable
from streamnb.samples.decoding import Decoder
from streamnb.samples.reader import SampleReader
from streamnb.settings import settings_from
from streamnb.testing.local import LocalWorker
from streamnb.transport import parts
from streamnb.worker.monitoring import quality
from tests.batches import one
from tests.relabeling import late_label
from tests.samples.fake_registry import CONTEXT, FakeRegistry, learned

TICKET = {"label": "billing", "text": "charged twice", "seats": 12}


def record(name, **types):
    fields = [{"name": field, "type": kind} for field, kind in types.items()]
    return json.dumps({"type": "record", "name": name, "fields": fields})


SCHEMA = record("Ticket", label="string", text=["null", "string"], seats="int")


@pytest.fixture
def registry():
    with FakeRegistry() as server:
        yield server


def avro_reader(settings):
    return Decoder(settings).parse


def test_every_wire_format_teaches_what_json_does(registry):
    tickets = [TICKET, {"label": "bug", "text": "it crashes", "seats": 3}, TICKET | {"seats": 9}]
    with_schema = JSONSerializer(json.dumps({"title": "Ticket", "type": "object"}), registry.client)
    plain = settings_from({})
    packed = settings_from({"samples": {"format": "msgpack"}})
    expected = learned(plain, [json.dumps(ticket).encode() for ticket in tickets])
    assert expected[0].classes == {"billing": 2, "bug": 1}
    assert learned(registry.settings(), [registry.avro(SCHEMA, ticket) for ticket in tickets]) == expected
    assert learned(plain, [with_schema(ticket, CONTEXT) for ticket in tickets]) == expected
    assert learned(packed, [msgpack.packb(ticket) for ticket in tickets]) == expected


def test_each_schema_is_fetched_once(registry):
    old = registry.avro(SCHEMA, TICKET)
    new = registry.avro(record("Ticket", plan="string"), {"plan": "pro"})
    read = avro_reader(registry.settings().samples)
    assert [read(message) for message in (old, new) * 3] == [TICKET, {"plan": "pro"}] * 3
    assert len(registry.authorizations) == 2


def test_a_schema_may_refer_to_another(registry):
    registry.client.register_schema("user", Schema(record("User", plan="string"), "AVRO"))
    schema = Schema(record("Ticket", user="User"), "AVRO", [SchemaReference("User", "user", 1)])
    ticket = {"user": {"plan": "pro"}}
    assert avro_reader(registry.settings().samples)(registry.avro(schema, ticket)) == ticket


def test_logical_types_cost_no_sample(registry):
    schema = record(
        "Order",
        label={"type": "enum", "name": "Verdict", "symbols": ["fine", "fraud"]},
        amount={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        at={"type": "long", "logicalType": "timestamp-millis"},
        raw="bytes",
    )
    order = {"label": "fine", "amount": Decimal("12.50"), "at": datetime(2024, 3, 1, tzinfo=UTC), "raw": b"\xff"}
    for settings in (registry.settings(), registry.settings(time="at")):
        description, problems = learned(settings, [registry.avro(schema, order)])
        assert (description.classes, problems) == ({"fine": 1}, {})
        assert {field.name: field.kinds for field in description.fields}["amount"] == ["number"]


def test_bad_records_leave_their_neighbours_unharmed(registry):
    good = registry.avro(SCHEMA, TICKET)
    of_json = JSONSerializer(json.dumps({"title": "T", "type": "object"}), registry.client)(TICKET, CONTEXT)
    bad = [b"plain text", good[:-4], good + b"x", b"\0\0\0\7\7" + good[5:], of_json, good[:5] + b"\xfe" * 12]
    description, problems = learned(registry.settings(), [*bad, good])
    assert description.classes == {"billing": 1}
    causes = ["framing", "does not fit", "bytes follow", "nothing at schemas/ids/1799", "type JSON", "avro"]
    assert [cause in problems[row] for row, cause in enumerate(causes)] == [True] * len(bad)


def test_avro_under_the_json_format_names_the_setting(registry):
    assert 'samples.format = "avro"' in learned(settings_from({}), [registry.avro(SCHEMA, TICKET)])[1][0]


@pytest.mark.parametrize("status", [429, 500, 503])
def test_an_outage_is_a_retry_and_no_bad_record(registry, status):
    values = Slices.of([registry.avro(SCHEMA, TICKET)])
    decoder = Decoder(registry.settings().samples)
    registry.fault = status
    with pytest.raises(Unavailable):
        decoder.decode(values)
    registry.fault = None
    assert decoder.decode(values).problems == {}


def test_a_registry_that_is_down_is_an_outage(registry):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        settings = registry.settings(registry=f"http://me:hunter2@127.0.0.1:{unheard.getsockname()[1]}")
        with pytest.raises(Unavailable) as raised:
            learned(settings, [registry.avro(SCHEMA, TICKET)])
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(("status", "remedy"), [(401, "samples.registry_auth"), (404, "samples.registry")])
def test_a_wrong_secret_or_address_stops_the_reader(registry, status, remedy):
    message = registry.avro(SCHEMA, TICKET)
    registry.fault = status
    with pytest.raises(StreamnbError, match=f"{remedy}$") as raised:
        learned(registry.settings(registry_auth="me:hunter2"), [message])
    assert not isinstance(raised.value, Unavailable)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("secret", "header"),
    [("", None), ("a.b-c", "Bearer a.b-c"), ("me:p:w", f"Basic {base64.b64encode(b'me:p:w').decode()}")],
)
def test_the_secret_is_a_password_or_a_token(registry, secret, header):
    avro_reader(registry.settings(registry_auth=secret).samples)(registry.avro(SCHEMA, TICKET))
    assert registry.authorizations == [header]


def test_the_address_must_be_a_url(registry):
    with pytest.raises(SettingsError, match="must be a URL"):
        avro_reader(registry.settings(registry="registry:8081").samples)


def test_a_worker_waits_out_an_outage_and_loses_nothing(registry):
    tickets = [TICKET, {"label": "bug", "text": "it crashes", "seats": 3}]
    messages = [registry.avro(SCHEMA, ticket) for ticket in tickets]
    registry.fault = 503
    with LocalWorker(registry.settings()) as worker, ThreadPoolExecutor(1) as sender:
        learning = sender.submit(worker.learn, messages)
        assert registry.refused.wait(120)
        registry.fault = None
        learning.result()
        assert [(answer["label"], answer["learned"]) for answer in worker.predict(messages)] == [
            ("billing", 2),
            ("bug", 2),
        ]
        assert worker.dead_letters() == []


def framed(registry, schema, body, references=()):
    number = registry.client.register_schema(f"subject-{len(registry.pages)}", Schema(schema, "AVRO", list(references)))
    return b"\0" + number.to_bytes(4) + body


def test_a_union_of_references_is_read_even_once_they_are_soft_deleted(registry):
    for name, field in (("Opened", "text"), ("Closed", "reason")):
        registry.client.register_schema(name, Schema(record(f"shop.{name}", **{field: "string"}), "AVRO"))
    references = [SchemaReference(f"shop.{name}", name, 1) for name in ("Opened", "Closed")]
    messages = [
        framed(registry, '["shop.Opened", "shop.Closed"]', branch + b"\x04hi", references) for branch in (b"\0", b"\2")
    ]
    registry.soft_deleted.add("/subjects/Closed/versions/1")
    assert list(map(avro_reader(registry.settings().samples), messages)) == [{"text": "hi"}, {"reason": "hi"}]


def test_a_default_that_does_not_fit_its_type_costs_nothing(registry):
    schema = {"type": "record", "name": "T", "fields": [{"name": "default", "type": "string", "default": None}]}
    assert avro_reader(registry.settings().samples)(framed(registry, json.dumps(schema), b"\x04hi")) == {
        "default": "hi"
    }


def test_an_odd_logical_value_is_missing_and_its_record_is_read(registry):
    moment = {"type": "long", "logicalType": "timestamp-millis"}
    day = {"type": "int", "logicalType": "date"}
    schema = record("T", never=moment, user={"type": "string", "logicalType": "uuid"}, day=day)
    message = framed(registry, schema, b"\xfe" + b"\xff" * 8 + b"\x01" + b"\x06n/a" + b"\x02")
    assert avro_reader(registry.settings().samples)(message) == {"never": None, "user": None, "day": date(1970, 1, 2)}


def test_a_record_of_countless_values_is_refused_before_they_are_built(registry):
    item = json.loads(record("Item", flag="boolean"))
    message = framed(registry, record("T", items={"type": "array", "items": item}), b"\x80\x89\x7a" + bytes(10**6 + 1))
    with pytest.raises(ValueError, match="more values than a sample may"):
        avro_reader(registry.settings().samples)(message)


def test_a_late_label_teaches_the_evidence_that_its_request_carries(registry):
    schema = record("Order", at={"type": "long", "logicalType": "timestamp-millis"}, raw="bytes", score="double")
    message = registry.avro(schema, {"at": datetime(2024, 3, 1, tzinfo=UTC), "raw": b"\xff", "score": float("inf")})
    settings = registry.settings()
    decoder = Decoder(settings.samples)
    late = late_label(settings, message)
    packed = decoder.decode(Slices.of([message, late]))
    tokens = one(SampleReader(settings).read(packed, labeled=False)).evidence.tokens
    asked, taught = (tokens.hashes[start:stop].tolist() for start, stop in pairwise(tokens.starts))
    assert asked == taught and len(asked) > 3


def test_only_the_intakes_ask_the_registry(registry, monkeypatch):
    askers = set()
    get = httpx.Client.get

    def noted(client, path):
        askers.add(threading.current_thread().name)
        return get(client, path)

    monkeypatch.setattr(httpx.Client, "get", noted)
    messages = [registry.avro(SCHEMA, TICKET | {"label": label}) for label in ("a", "b")]
    with LocalWorker(registry.settings()) as worker:
        worker.learn(messages)
        worker.learn(messages * quality.MAX_SAMPLES)
    assert askers == {"labeled"}


def test_records_that_grow_when_decoded_are_all_learned_and_answered(registry, monkeypatch):
    monkeypatch.setattr(parts, "PACKED_BYTES", 1000)
    messages = [registry.avro(SCHEMA, TICKET | {"label": label}) for label in ("a", "b")] * 200
    with LocalWorker(registry.settings()) as worker:
        worker.learn(messages)
        assert [answer["learned"] for answer in worker.predict(messages)] == [400] * 400
