"""Confluent's own serializer sends Protobuf. The schemas are built here as descriptors, so no compiler is needed."""

import base64
import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.common.protobuf import decimal_to_protobuf
from google.protobuf import descriptor_pool, json_format
from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.struct_pb2 import Struct
from hypothesis import given
from hypothesis import strategies as st

from streamnb.arrays.slices import Slices
from streamnb.errors import StreamnbError, Unavailable
from streamnb.samples.decoding import Decoder
from streamnb.settings import settings_from
from streamnb.testing.local import LocalWorker
from tests.relabeling import late_label
from tests.samples.fake_registry import FakeRegistry, learned

GOOGLE = [f"google/protobuf/{name}.proto" for name in ("any", "duration", "struct", "timestamp", "wrappers")]
WELL_KNOWN = [*GOOGLE, "google/type/money.proto", "confluent/meta.proto", "confluent/type/decimal.proto"]
PLAN = {"name": "Plan", "value": [{"name": "FREE", "number": 0}, {"name": "PRO", "number": 1}]}


def message(name, /, *nested, **fields):
    """A message type. A field is written as in a .proto file: "repeated int32", "map string Plan", "oneof bool"."""
    found = DescriptorProto(name=name, nested_type=nested)
    for number, (field_name, declaration) in enumerate(fields.items(), 1):
        *prefix, kind = declaration.split()
        field = found.field.add(name=field_name, number=number)
        if "map" in prefix:
            entry = message(f"{field_name.title()}Entry", key=prefix[1], value=kind)
            entry.options.map_entry = True
            found.nested_type.append(entry)
            kind = entry.name
        if "map" in prefix or "repeated" in prefix:
            field.label = field.LABEL_REPEATED
        if "optional" in prefix or "oneof" in prefix:
            field.proto3_optional = "optional" in prefix
            if field.proto3_optional or not found.oneof_decl:
                found.oneof_decl.add(name=f"_{field_name}")
            field.oneof_index = len(found.oneof_decl) - 1
        if kind.islower():
            field.type = FieldDescriptorProto.Type.Value(f"TYPE_{kind.upper()}")
        else:
            field.type_name = kind  # Neither resolved nor typed, as in the descriptors of Confluent's registry.
    return found


def proto_file(*messages, name="ticket.proto", imports=WELL_KNOWN, **more):
    parts = {"package": "shop", "syntax": "proto3", "enum_type": [PLAN]} | more
    return FileDescriptorProto(name=name, message_type=messages, dependency=imports, **parts)


def compiled(name, *files):
    """The class of a message type, from files in the order of their imports."""
    pool = descriptor_pool.DescriptorPool()
    for known in ["google/protobuf/descriptor.proto", *WELL_KNOWN]:
        pool.AddSerializedFile(descriptor_pool.Default().FindFileByName(known).serialized_pb)
    for file in files:
        pool.Add(file)
    return GetMessageClass(pool.FindMessageTypeByName(f"shop.{name}"))


def ticket_class(*nested, **fields):
    return compiled("Ticket", proto_file(message("Ticket", *nested, **fields)))


Ticket = ticket_class(
    message("User", name="string", age="optional uint32"),
    label="string",
    text="string",
    seats="int64",
    urgent="bool",
    plan="Plan",
    user="User",
    tags="repeated string",
    copied="repeated User",
    scores="map string double",
)
TICKETS = [
    {"label": "billing", "text": "charged twice", "seats": 12, "urgent": True, "plan": "PRO", "tags": ["card"]},
    {"label": "bug", "text": "it crashes", "seats": 0, "urgent": False, "plan": "FREE", "user": {"name": "kim"}},
]


@pytest.fixture
def registry():
    with FakeRegistry() as server:
        yield server


def settings_of(registry):
    return registry.settings(format="protobuf")


def decoder_of(registry):
    return Decoder(settings_of(registry).samples)


def read(registry, sent, **options):
    return decoder_of(registry).parse(registry.protobuf(sent, **options))


def framed(registry, file, body):
    """A record of the file's first type, for schemas and bytes that the serializer would not send."""
    schema = Schema(base64.b64encode(file.SerializeToString()).decode(), "PROTOBUF")
    return b"\0" + registry.client.register_schema("by-hand", schema).to_bytes(4) + b"\0" + body


def test_protobuf_teaches_what_json_does(registry):
    expected = learned(settings_from({}), [json.dumps(ticket).encode() for ticket in TICKETS])
    assert expected[0].classes == {"billing": 1, "bug": 1}
    assert learned(settings_of(registry), [registry.protobuf(Ticket(**ticket)) for ticket in TICKETS]) == expected


def test_any_ticket_comes_back_as_it_was_sent(registry):
    decoder = decoder_of(registry)
    frame = registry.protobuf(Ticket())
    text = st.text("aé日\0 ")
    users = st.fixed_dictionaries({"name": text}, optional={"age": st.integers(0, 2**32 - 1)})
    always = {
        "label": text,
        "text": text,
        "seats": st.integers(-(2**63), 2**63 - 1),
        "urgent": st.booleans(),
        "plan": st.sampled_from(["FREE", "PRO", 7]),
    }
    sometimes = {
        "user": users,
        "tags": st.lists(text, min_size=1),
        "copied": st.lists(users, min_size=1),
        "scores": st.dictionaries(text, st.floats(allow_nan=False), min_size=1),
    }

    @given(st.fixed_dictionaries(always, optional=sometimes))
    def check(ticket):
        assert decoder.parse(frame + Ticket(**ticket).SerializeToString()) == ticket

    check()


def test_a_default_is_a_value_unless_the_field_can_be_unset(registry):
    kind = ticket_class(seat_count="int32", card="oneof int32", cash="oneof bool", age="optional int32", plan="Plan")
    assert read(registry, kind()) == {"seat_count": 0, "plan": "FREE"}
    assert read(registry, kind(cash=False, age=0)) == {"seat_count": 0, "plan": "FREE", "cash": False, "age": 0}


def test_in_proto2_only_what_was_set_is_read(registry):
    ticket = message("Ticket", seats="int32", plan="Plan", text="string")
    ticket.field[0].default_value = "5"
    ticket.extension_range.add(start=9, end=10)
    extra = {"name": "extra", "number": 9, "type": "TYPE_INT32", "extendee": "Ticket"}
    file = proto_file(ticket, syntax="proto2", extension=[extra])
    assert decoder_of(registry).parse(framed(registry, file, b"\x10\x07\x1a\x02hi\x48\x01")) == {"text": "hi"}


@pytest.mark.parametrize(
    ("declaration", "sent", "expected"),
    [
        ("float", 0.1, 0.1),
        ("uint64", 2**64 - 1, 2**64 - 1),
        ("bytes", b"\xff", b"\xff"),
        ("repeated Plan", [1, 9, 0], ["PRO", 9, "FREE"]),
        ("map int32 Plan", {-3: 1}, {"-3": "PRO"}),
        ("map bool string", {True: "a"}, {"true": "a"}),
        ("google.protobuf.Timestamp", {"seconds": -1, "nanos": 5000}, datetime(1969, 12, 31, 23, 59, 59, 5, UTC)),
        ("google.protobuf.Timestamp", {"seconds": 2**40}, None),
        ("google.protobuf.Timestamp", {"seconds": -(2**63)}, None),
        ("repeated google.protobuf.Duration", [{"seconds": -90, "nanos": -500_000_000}], [-90.5]),
        ("google.protobuf.Int64Value", {"value": 0}, 0),
        ("google.protobuf.FloatValue", {"value": 0.3}, 0.3),
        ("google.protobuf.StringValue", {"value": "hi"}, "hi"),
        ("google.protobuf.Value", {}, None),
        ("google.protobuf.Any", {"type_url": "a/shop.B", "value": b"x"}, {"@type": "a/shop.B"}),
        ("google.type.Money", {"currency_code": "EUR", "units": 3}, {"currency_code": "EUR", "units": 3, "nanos": 0}),
        ("confluent.type.Decimal", {"value": decimal_to_protobuf(Decimal("-12.35"), 2).value, "scale": 2}, -12.35),
        ("confluent.type.Decimal", {"value": (2**60 + 1).to_bytes(8)}, 2**60 + 1),
        ("confluent.type.Decimal", {"value": b"\1", "scale": 2**31 - 1}, 0),
        ("confluent.type.Decimal", {"value": b"\1" * 10**5}, None),
    ],
)
def test_each_type_is_read_as_its_plain_value(registry, declaration, sent, expected):
    assert read(registry, ticket_class(x=declaration)(x=sent)) == {"x": expected}


def test_a_struct_is_plain_json_with_its_keys_in_order(registry):
    data = {"z": [1.5, None, {"a": True}, []], "m": "x", "k": {}, "a": 0}
    sent = json_format.ParseDict({"data": data}, ticket_class(data="google.protobuf.Struct")())
    assert list(read(registry, sent)["data"].items()) == sorted(data.items())
    assert read(registry, json_format.ParseDict(data, Struct())) == data


@pytest.mark.parametrize("name", ["Z0", "Z69", "Outer", "Outer.B", "Outer.B.C"])
def test_the_indexes_pick_the_type(registry, name):
    outer = message("Outer", message("A"), message("B", message("C", C="bool"), B="bool"), Outer="bool")
    file = proto_file(*(message(f"Z{n}", **{f"Z{n}": "bool"}) for n in range(70)), outer)
    assert read(registry, compiled(name, file)()) == {name.split(".")[-1]: False}


def ticket_with_user(**user_fields):
    """A ticket whose file imports the plan's file both itself and through the user's."""
    plan = proto_file(name="shop/plan.proto", imports=[])
    user = proto_file(message("User", **user_fields), name="shop/user.proto", imports=[plan.name], enum_type=[])
    ticket = message("Ticket", user="User", plan="Plan", at="google.protobuf.Timestamp")
    return compiled("Ticket", plan, user, proto_file(ticket, imports=[user.name, plan.name, *GOOGLE], enum_type=[]))


@pytest.mark.parametrize("skip_known_types", [True, False])
def test_imports_are_followed_even_once_they_are_soft_deleted(registry, skip_known_types):
    sent = ticket_with_user(plan="Plan")(user={"plan": "PRO"}, at={})
    registry.soft_deleted.add("/subjects/shop%2Fuser.proto/versions/1")
    expected = {"user": {"plan": "PRO"}, "plan": "FREE", "at": datetime(1970, 1, 1, tzinfo=UTC)}
    assert read(registry, sent, **{"skip.known.types": skip_known_types}) == expected


def test_two_versions_of_a_file_are_read_side_by_side_and_fetched_once(registry):
    old = registry.protobuf(ticket_with_user(age="int32")(user={"age": 7}))
    new = registry.protobuf(ticket_with_user(name="string")(user={"name": "kim"}))
    decoder = decoder_of(registry)
    assert [decoder.parse(value)["user"] for value in (old, new)] == [{"age": 7}, {"name": "kim"}]
    registry.fault = 503
    assert [decoder.parse(value)["user"] for value in (old, new)] == [{"age": 7}, {"name": "kim"}]


def test_an_import_that_is_nowhere_matters_only_if_its_types_are_used(registry):
    imports = ["buf/validate/validate.proto", "google/type/unheard_of.proto", "confluent/types/decimal.proto"]
    harmless = proto_file(message("Ticket", price="confluent.type.Decimal"), imports=imports)
    needy = proto_file(message("Ticket", rule="buf.Rule"), imports=imports)
    assert decoder_of(registry).parse(framed(registry, harmless, b"\x0a\x03\x0a\x01\x07")) == {"price": 7}
    with pytest.raises(ValueError, match=r"schema is not valid.*buf\.Rule"):
        decoder_of(registry).parse(framed(registry, needy, b""))


def test_bad_records_leave_their_neighbours_unharmed(registry):
    good = registry.protobuf(Ticket(**TICKETS[0]))
    frame, body = good[:5], good[6:]
    causes = {
        body: "framing",
        good[:-2]: "does not fit",
        frame: "cut short",
        frame + b"\x01" + body: "lacks the indexes",
        frame + b"\x02\x08" + body: "no message type at [4]",
        frame + b"\x02\x01" + body: "no message type at [-1]",
        b"\0\0\0\7\7" + good[5:]: "nothing at schemas/ids/1799",
        registry.avro('"long"', 0): "type AVRO",
    }
    description, problems = learned(settings_of(registry), [*causes, good])
    assert description.classes == {"billing": 1}
    assert [cause for row, cause in enumerate(causes.values()) if cause not in problems[row]] == []


def test_no_bytes_make_the_decoder_raise(registry):
    decoder = decoder_of(registry)
    good = registry.protobuf(Ticket(**TICKETS[1]))
    long = good + Ticket(text="x" * 50_000).SerializeToString()

    @given(st.sampled_from([good[:5], good, long]), st.binary(max_size=12))
    def check(start, rest):
        assert 1 not in decoder.decode(Slices.of([start + rest, good])).problems

    check()


def test_a_type_may_hold_itself_but_not_without_end(registry):
    kind = ticket_class(reply="Ticket")
    assert read(registry, kind(reply={"reply": {}})) == {"reply": {"reply": {}}}
    deep = inner = kind()
    for _ in range(150):
        inner = inner.reply
        inner.SetInParent()
    with pytest.raises(ValueError, match="nested over 100 deep"):
        read(registry, deep)


@pytest.mark.parametrize(
    "body",
    [b"\x0a\0" * 5000, b"\x13\x14" * 5000, b"\x1a\x80\xb5\x18" + bytes(400_000), b"\x22\0" * 5000],
    ids=["messages", "groups", "packed enums", "map entries"],
)
def test_a_record_of_countless_values_is_refused_before_they_are_built(registry, body):
    wide = message("Wide", **{f"f{number}": "string" for number in range(200)})
    fields = {"items": "repeated Wide", "wide": "repeated Wide", "plans": "repeated Plan", "named": "map string Wide"}
    ticket = message("Ticket", wide, **fields)
    ticket.field[1].type = FieldDescriptorProto.TYPE_GROUP
    value = framed(registry, proto_file(ticket, syntax="proto2"), body)
    with pytest.raises(ValueError, match="more values than a sample may"):
        decoder_of(registry).parse(value)


def test_a_large_record_of_few_values_is_read(registry):
    ticket = TICKETS[0] | {"text": "word " * 100_000, "copied": [{"name": "kim", "age": 300}] * 2000}
    ticket["scores"] = {"a": 0.5}
    assert read(registry, Ticket(**ticket)) == ticket


def test_an_outage_is_a_retry_and_no_bad_record(registry):
    values = Slices.of([registry.protobuf(Ticket())])
    decoder = decoder_of(registry)
    registry.fault = 503
    with pytest.raises(Unavailable):
        decoder.decode(values)
    registry.fault = None
    assert decoder.decode(values).problems == {}


def test_a_registry_that_gives_only_text_stops_the_reader(registry):
    registry.serializes = False
    with pytest.raises(StreamnbError, match=r"ignores format=serialized.*upgrade it"):
        decoder_of(registry).decode(Slices.of([registry.protobuf(Ticket())]))


def test_a_late_label_keeps_what_its_request_carries(registry):
    kind = ticket_class(at="google.protobuf.Timestamp", raw="bytes", plan="Plan")
    message = kind(at={"seconds": 10**9}, raw=b"\xff")
    request = read(registry, message)
    late = late_label(settings_of(registry), registry.protobuf(message))
    assert decoder_of(registry).parse(late).items() >= (request | {"label": "a"}).items()


def test_a_worker_learns_and_answers_protobuf(registry):
    labeled = [registry.protobuf(Ticket(**ticket)) for ticket in TICKETS]
    requests = [registry.protobuf(Ticket(**ticket | {"label": ""})) for ticket in TICKETS]
    with LocalWorker(settings_of(registry)) as worker:
        worker.learn(labeled)
        assert [answer["label"] for answer in worker.predict(requests)] == ["billing", "bug"]
        assert worker.dead_letters() == []
