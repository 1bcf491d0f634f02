"""Temporary credentials, whose principal changes its name as an IAM role's session does."""

import base64
import json
import time
from contextlib import closing, suppress

import pytest

from streamnb.errors import Unavailable
from streamnb.transport import Cluster as Admin
from streamnb.worker import compile_kernels
from tests.clusters import Cluster
from tests.internals import replace_msk_tokens
from tests.worker.rig import Rig, requests

pytestmark = pytest.mark.kafka


def unsigned_token(principal):
    parts = {"alg": "none"}, {"sub": principal, "iat": time.time() - 60, "exp": time.time() + 600}
    return "".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)


@pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])
def test_a_session_that_cannot_be_renewed_is_opened_anew(secure_kafka, keys, tmp_path, monkeypatch, delivery):
    compile_kernels()
    principal = ["role-0"]
    replace_msk_tokens(monkeypatch, lambda: unsigned_token(principal[0]))
    client = {
        "security_protocol": "SASL_SSL",
        "sasl_mechanism": "AWS_MSK_IAM",
        "aws_region": "none",
        "ssl_cafile": keys / "authority.crt",
    }
    with closing(Cluster(secure_kafka.address)) as cluster, closing(Rig(cluster, tmp_path)) as rig:
        own = f"kafka.bootstrap={secure_kafka.address_of('RENEWING')}", f"kafka.delivery={delivery}"
        worker = rig.trained(*own, *(f"kafka.client.{key}={value}" for key, value in client.items()))
        with Admin(worker.worker.settings.kafka) as admin:
            admin.id()
            principal[0] = "role-1"
            deadline = time.monotonic() + 3
            while time.monotonic() < deadline:  # A request meets the failure only if it waits for the renewal.
                with suppress(Unavailable):
                    admin.id()
        for number in range(2):
            rig.ask(requests([number]))
            worker.reaches("predictions_total", number + 1)
        worker.stop()
