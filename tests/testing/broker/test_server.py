import socket
import struct
from contextlib import closing

import pytest
from kafka import errors
from kafka.protocol.metadata import ApiVersionsResponse

from streamnb.testing import Broker
from tests.clusters import Cluster


def reply_to(broker, data):
    with socket.create_connection(("127.0.0.1", broker.port), timeout=60) as client:
        client.sendall(data)
        try:
            return client.recv(2**16)
        except ConnectionResetError:
            return b""


def frame(key, version, body=b""):
    return struct.pack(">ihhih", 10 + len(body), key, version, 1, -1) + body


@pytest.mark.parametrize(
    "data",
    [b"GET / HTTP/1.1\r\n\r\n", frame(9999, 0), frame(3, 99), frame(3, 1, b"\0\0\0\5")],
    ids=["not kafka", "unknown api", "unknown version", "cut short"],
)
def test_a_bad_request_ends_only_its_own_connection(broker, embedded, data):
    topic = embedded.new_topic()
    assert reply_to(broker, data) == b""
    assert embedded.send(topic, [b"a"])[0].offset == 0


def test_a_newer_client_is_told_which_versions_to_use(broker):
    response = ApiVersionsResponse.decode(reply_to(broker, frame(18, 99)), version=0, header=True, framed=True)
    assert response.error_code == errors.UnsupportedVersionError.errno
    assert (18, 0, 4) in response.api_keys


def test_topics_need_not_appear_by_themselves():
    with Broker(auto_create=False) as broker, closing(Cluster(broker.address)) as cluster:
        with pytest.raises(errors.KafkaTimeoutError):
            cluster.producer(max_block_ms=300).send("absent", b"a")
        assert broker.topics() == []
