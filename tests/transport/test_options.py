import ssl
import sys
from types import SimpleNamespace

import pytest

from streamnb.errors import SettingsError
from streamnb.settings.service import KafkaSettings
from streamnb.transport import client_options

PLAIN = {"security_protocol": "SASL_SSL", "sasl_mechanism": "PLAIN", "sasl_plain_username": "me"}
MSK = {"security_protocol": "SASL_SSL", "sasl_mechanism": "AWS_MSK_IAM", "aws_region": "eu-west-1"}


def options(**client):
    return client_options(KafkaSettings(bootstrap="a:1, b:2", client=client))


def test_security_settings_pass_through_and_certificates_are_verified():
    found = options(**PLAIN, sasl_plain_password="hunter2", session_timeout_ms=7000)
    assert (found["sasl_plain_password"], found["session_timeout_ms"]) == ("hunter2", 7000)
    assert found["bootstrap_servers"] == ["a:1", "b:2"]
    assert (found["ssl_context"].verify_mode, found["ssl_context"].check_hostname) == (ssl.CERT_REQUIRED, True)


@pytest.mark.parametrize(
    ("client", "reason"),
    [
        ({"enable_auto_commit": True}, "committed before it is answered"),
        ({"enable.auto.commit": True}, "committed before it is answered"),
        ({"acks": 1}, "lost or repeated"),
        ({"isolation_level": "read_uncommitted"}, "aborted"),
        ({"group_instance_id": "a"}, "fenced"),
        ({"ssl.cafile": "x"}, "did you mean ssl_cafile"),
        ({"session_timeout_ms": "soon"}, "session_timeout_ms"),
        ({"security_protocol": "TLS"}, "SASL_SSL"),
        ({"ssl_cafile": "ca.pem"}, "needs a security_protocol with SSL"),
        ({"sasl_plain_password": "hunter2"}, "needs a security_protocol with SASL"),
        ({"security_protocol": "SSL", "ssl_cafile": "missing.pem"}, "missing.pem"),
        ({"security_protocol": "SSL", "ssl_certfile": "missing.pem", "ssl_password": "hunter2"}, "missing.pem"),
        (PLAIN, "sasl_plain_password"),
        (PLAIN | {"sasl_plain_password": ["hunter2"]}, "sasl_plain_password"),
        (MSK | {"aws_region": ""}, "aws_region"),
        (MSK | {"security_protocol": "SASL_PLAINTEXT"}, "SASL_SSL"),
    ],
)
def test_a_setting_that_is_unknown_unsafe_or_incomplete_is_refused_with_the_reason(client, reason):
    with pytest.raises(SettingsError, match=reason) as refusal:
        options(**client)
    assert "hunter2" not in str(refusal.value)


def test_msk_signs_a_token_for_its_region(monkeypatch):
    signer = SimpleNamespace(generate_auth_token=lambda region: (f"token for {region}", 0))
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", SimpleNamespace(MSKAuthTokenProvider=signer))
    found = options(**MSK)
    assert found["sasl_mechanism"] == "OAUTHBEARER"
    assert found["sasl_oauth_token_provider"].token() == "token for eu-west-1"


def test_msk_without_its_extra_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", None)
    with pytest.raises(SettingsError, match=r"streamnb\[msk\]"):
        options(**MSK)
