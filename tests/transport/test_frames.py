"""The parser that streamnb's connections use, and that no other client gets."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka import errors
from kafka.protocol.metadata import ApiVersionsRequest
from kafka.protocol.parser import KafkaProtocol

from streamnb.settings.service import KafkaSettings
from streamnb.transport import Cluster
from streamnb.transport.kafka_internals.frames import FrameParser

IMPORT_AFTER_KAFKA = """
import sys
import kafka

def names():
    modules = [module for name, module in sys.modules.items() if name.partition(".")[0] == "kafka"]
    classes = [value for module in modules for value in vars(module).values() if isinstance(value, type)]
    return {(owner, name): value for owner in modules + classes for name, value in vars(owner).items()}

before = names()
import streamnb.transport
after = names()
print([name for (owner, name), value in before.items() if after[owner, name] is not value])
"""


def response(correlation_id, apis):
    body = correlation_id.to_bytes(4) + bytes(2) + apis.to_bytes(4) + b"\0\1\0\2\0\3" * apis
    return len(body).to_bytes(4) + body


def parsed(parser, sizes, piece):
    data = b"".join(response(parser.send_request(ApiVersionsRequest(version=0)), apis) for apis in sizes)
    return [parser.receive_bytes(data[at : at + piece]) for at in range(0, len(data), piece)]


@given(st.lists(st.integers(0, 5), max_size=4), st.integers(1, 100))
def test_it_parses_what_kafka_python_parses_however_the_bytes_arrive(sizes, piece):
    ours = parsed(FrameParser(), sizes, piece)
    assert ours == parsed(KafkaProtocol(), sizes, piece)
    assert sum(map(len, ours)) == len(sizes)


@pytest.mark.parametrize("size", [-1, 101])
def test_a_response_of_an_impossible_size_is_refused(size):
    with pytest.raises(errors.InvalidReceiveError):
        FrameParser(receive_message_max_bytes=100).receive_bytes(size.to_bytes(4, signed=True))


def test_importing_the_transport_changes_nothing_in_kafka_python():
    assert subprocess.check_output([sys.executable, "-c", IMPORT_AFTER_KAFKA], text=True) == "[]\n"


def test_a_stock_client_beside_ours_keeps_its_own_parser(embedded, monkeypatch):
    users = set()

    def spy_on(parser):
        receive = parser.receive_bytes
        monkeypatch.setattr(parser, "receive_bytes", lambda *both: users.add(parser) or receive(*both))

    spy_on(FrameParser)
    spy_on(KafkaProtocol)
    with Cluster(KafkaSettings(embedded.address)) as ours:
        ours.id()
        assert FrameParser in users
        users.clear()
        embedded.admin.list_topics()
        assert users == {KafkaProtocol}
