"""One Apache Kafka with TLS, mutual TLS and SASL listeners, which denies all that no ACL allows."""

import subprocess
from contextlib import closing

import pytest
from kafka.admin import UserScramCredentialUpsertion

from tests.clusters import APACHE_KAFKA, Cluster, eventually
from tools.kafka import NEEDS_ZOOKEEPER, ApacheKafka

PASSWORD = "secret-of-the-worker"
PLAIN_LOGIN = "org.apache.kafka.common.security.plain.PlainLoginModule"
SCRAM_LOGIN = "org.apache.kafka.common.security.scram.ScramLoginModule"
TOKEN_LOGIN = (
    'org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="k";'
)
SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")


@pytest.fixture(scope="session")
def password():
    """For SASL, and for the worker's private key."""
    return PASSWORD


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    """NAME.crt and NAME.key for an authority, its broker and its worker, and for a self-signed stranger."""
    if not APACHE_KAFKA or NEEDS_ZOOKEEPER:
        pytest.skip("needs Java and a Kafka with KRaft: run `make test-kafka`")
    folder = tmp_path_factory.mktemp("keys")

    def issue(name, *options):
        command = f"openssl req -x509 -newkey rsa:2048 -subj /CN={name} -keyout {name}.key -out {name}.crt"
        subprocess.run([*command.split(), *options], cwd=folder, check=True, capture_output=True)

    signed = ["-CA", "authority.crt", "-CAkey", "authority.key", "-addext", "basicConstraints=CA:FALSE"]
    issue("authority", "-noenc")
    issue("stranger", "-noenc")
    issue("broker", *signed, "-noenc", "-addext", "subjectAltName=IP:127.0.0.1")
    issue("worker", *signed, "-passout", f"pass:{PASSWORD}")
    (folder / "broker.pem").write_text((folder / "broker.key").read_text() + (folder / "broker.crt").read_text())
    return folder


@pytest.fixture(scope="session")
def secure_kafka(keys):
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keys / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": keys / "authority.crt",
        "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": ",".join(["PLAIN", *SCRAM]),
        "listener.name.renewing.sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.renewing.oauthbearer.connections.max.reauth.ms": 1500,
        "listener.name.renewing.oauthbearer.sasl.jaas.config": TOKEN_LOGIN,
        "listener.name.sasl.plain.sasl.jaas.config": f'{PLAIN_LOGIN} required user_worker="{PASSWORD}";',
        **{f"listener.name.sasl.{name.lower()}.sasl.jaas.config": f"{SCRAM_LOGIN} required;" for name in SCRAM},
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:role-0;User:role-1",  # The first is the tests' own clients, and the broker.
    }
    with ApacheKafka(
        listeners={"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL", "RENEWING": "SASL_SSL"}, properties=properties
    ) as kafka:
        with closing(Cluster(kafka.address)) as cluster:
            for mechanism in SCRAM:
                add_scram_user(cluster.admin, mechanism)
        yield kafka


def add_scram_user(admin, mechanism):
    def known():
        return str(admin.describe_user_scram_credentials())

    before = known()
    admin.alter_user_scram_credentials([UserScramCredentialUpsertion("worker", mechanism, PASSWORD)])
    eventually(lambda: known() != before)
