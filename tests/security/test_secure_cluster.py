import json
from contextlib import closing

import pytest
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ACLResourcePatternType, ResourcePattern, ResourceType

from streamnb.admin.check import needed_acls
from streamnb.settings.loading import load_settings
from tests.clusters import Cluster, eventually, unique
from tools.chaos.replicas import Replica

pytestmark = pytest.mark.kafka

ROLES = ("labeled", "unlabeled", "predictions", "dead_letters", "snapshots")
RESOURCES = {
    "topic": (ResourceType.TOPIC, ACLResourcePatternType.LITERAL),
    "group": (ResourceType.GROUP, ACLResourcePatternType.LITERAL),
    "transactional id prefix": (ResourceType.TRANSACTIONAL_ID, ACLResourcePatternType.PREFIXED),
}


class Deployment:
    """One test's topics on the secured cluster, and the worker that it starts there."""

    def __init__(self, kafka, cluster, folder):
        self._kafka = kafka
        self._cluster = cluster
        self._folder = folder
        self.name = unique("worker")
        self.topics = {role: f"{self.name}.{role}" for role in ROLES}
        for role, topic in self.topics.items():
            cluster.new_topic(name=topic, cleanup_policy="compact" if role == "snapshots" else "delete")
        cluster.send(self.topics["labeled"], [b'{"label": "a", "x": "one"}', b'{"label": "b", "x": "two"}', b"{"])
        cluster.send(self.topics["unlabeled"], [b'{"x": "two"}'])

    def start(self, listener, client, *, delivery="at-least-once", withheld=None, host="127.0.0.1"):
        settings = {
            "name": self.name,
            "kafka.bootstrap": self._kafka.address_of(listener).replace("127.0.0.1", host),
            "kafka.delivery": delivery,
            "log.level": "debug",
            "snapshots.every": "1s",
            **{f"topics.{role}": topic for role, topic in self.topics.items()},
            **{f"kafka.client.{key}": value for key, value in client.items()},
        }
        self._grant(load_settings(overrides=[f"{key}={value}" for key, value in settings.items()]), withheld)
        self.worker = Replica(self._folder / "state", settings)

    def _grant(self, settings, withheld):
        for needed in needed_acls(settings):
            kind, pattern = RESOURCES[needed.resource]
            for operation in needed.operations:
                if (needed.name.removeprefix(self.name), operation) != withheld:
                    self._allow(ACLOperation[operation], ResourcePattern(kind, needed.name, pattern))

    def _allow(self, operation, resource):
        acl = ACL("User:worker", "*", operation, ACLPermissionType.ALLOW, resource)
        self._cluster.admin.create_acls([acl])
        eventually(lambda: self._cluster.admin.describe_acls(acl)[0])

    def values(self, role):
        return [record.value for record in self._cluster.read(self.topics[role])]

    def assert_works(self):
        eventually(lambda: self.worker.has_exited() or (self.values("predictions") and self.values("snapshots")))
        assert not self.worker.has_exited(), self.worker.last_log_line()
        assert json.loads(self.values("predictions")[0])["label"] == "b"
        assert self.values("dead_letters") == [b"{"]
        metrics = self.worker.get("/metrics").encode()
        self.worker.process.terminate()
        assert self.worker.process.wait(60) == 0
        self._assert_no_secret(metrics, *filter(None, self.values("snapshots")))

    def assert_stops(self, *phrases):
        assert self.worker.process.wait(60) == 1
        assert all(phrase in self.worker.last_log_line() for phrase in phrases), self.worker.last_log_line()
        assert "Traceback" not in self.worker.log.read_text()
        self._assert_no_secret()

    def _assert_no_secret(self, *outputs):
        files = [path.read_bytes() for path in self._folder.rglob("*") if path.is_file()]
        assert not [output for output in (*outputs, *files) if b"secret-of" in output]


@pytest.fixture
def deployment(secure_kafka, tmp_path):
    with closing(Cluster(secure_kafka.address)) as cluster:
        deployment = Deployment(secure_kafka, cluster, tmp_path)
        yield deployment
        deployment.worker.kill()


@pytest.fixture
def tls(keys):
    return {"security_protocol": "SSL", "ssl_cafile": keys / "authority.crt"}


@pytest.fixture
def mutual_tls(tls, keys, password):
    return tls | {"ssl_certfile": keys / "worker.crt", "ssl_keyfile": keys / "worker.key", "ssl_password": password}


@pytest.fixture
def sasl(tls, password):
    login = {"sasl_mechanism": "PLAIN", "sasl_plain_username": "worker", "sasl_plain_password": password}
    return tls | login | {"security_protocol": "SASL_SSL"}


def test_tls(deployment, tls):
    deployment.start("TLS", tls)
    deployment.assert_works()


def test_mutual_tls(deployment, mutual_tls):
    deployment.start("MUTUAL", mutual_tls)
    deployment.assert_works()


@pytest.mark.parametrize(
    ("mechanism", "delivery"),
    [("PLAIN", "at-least-once"), ("SCRAM-SHA-256", "at-least-once"), ("SCRAM-SHA-512", "exactly-once")],
)
def test_sasl(deployment, sasl, mechanism, delivery):
    deployment.start("SASL", sasl | {"sasl_mechanism": mechanism}, delivery=delivery)
    deployment.assert_works()


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_a_wrong_password_stops_the_worker(deployment, sasl, mechanism):
    deployment.start("SASL", sasl | {"sasl_mechanism": mechanism, "sasl_plain_password": "secret-of-another"})
    deployment.assert_stops("refused to authenticate", "password")


def test_a_wrong_key_password_stops_the_worker(deployment, mutual_tls):
    deployment.start("MUTUAL", mutual_tls | {"ssl_password": "secret-of-another"})
    deployment.assert_stops("ssl_password")


def test_an_untrusted_broker_stops_the_worker(deployment, sasl, keys):
    deployment.start("SASL", sasl | {"ssl_cafile": keys / "stranger.crt"})
    deployment.assert_stops("certificate verify failed", "ssl_cafile")


def test_a_certificate_for_another_host_stops_the_worker(deployment, tls):
    deployment.start("TLS", tls, host="localhost")
    deployment.assert_stops("not valid for 'localhost'")


def test_an_untrusted_client_certificate_stops_the_worker(deployment, tls, keys):
    deployment.start("MUTUAL", tls | {"ssl_certfile": keys / "stranger.crt", "ssl_keyfile": keys / "stranger.key"})
    deployment.assert_stops("ssl_certfile")


@pytest.mark.parametrize(
    "withheld",
    [
        (".labeled", "READ"),
        (".unlabeled", "READ"),
        (".predictions", "WRITE"),
        (".dead_letters", "WRITE"),
        (".snapshots", "READ"),
        (".snapshots", "WRITE"),
        pytest.param(("", "READ"), id="group"),
        pytest.param(("-", "WRITE"), id="transactional id"),
    ],
    ids=" ".join,
)
def test_a_missing_permission_stops_the_worker(deployment, sasl, withheld):
    deployment.start("SASL", sasl, delivery="exactly-once", withheld=withheld)
    deployment.assert_stops("permission denied")
