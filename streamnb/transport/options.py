"""[kafka.client], checked and turned into the options of kafka-python's clients."""

import difflib
import ssl
from typing import Any, Literal

import msgspec
from kafka.net.sasl.oauth import AbstractTokenProvider

from streamnb.errors import SettingsError
from streamnb.settings.service import KafkaSettings

_ALLOWED: dict[str, Any] = {
    "security_protocol": Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"],
    "sasl_mechanism": Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "GSSAPI", "AWS_MSK_IAM"],
    "client_dns_lookup": Literal["use_all_dns_ips", "resolve_canonical_bootstrap_servers_only"],
    "ssl_check_hostname": bool,
    **dict.fromkeys(("ssl_cafile", "ssl_certfile", "ssl_keyfile", "ssl_password"), str),
    **dict.fromkeys(("ssl_crlfile", "ssl_ciphers", "sasl_plain_username", "sasl_plain_password"), str),
    **dict.fromkeys(("sasl_kerberos_name", "sasl_kerberos_service_name", "sasl_kerberos_domain_name"), str),
    **dict.fromkeys(("aws_region", "client_id", "client_rack", "proxy_url"), str),
    **dict.fromkeys(("session_timeout_ms", "heartbeat_interval_ms", "max_poll_interval_ms"), int),
    **dict.fromkeys(("request_timeout_ms", "bootstrap_timeout_ms", "connections_max_idle_ms"), int),
    **dict.fromkeys(("retry_backoff_ms", "reconnect_backoff_ms", "reconnect_backoff_max_ms"), int),
    **dict.fromkeys(("fetch_min_bytes", "fetch_max_bytes", "max_partition_fetch_bytes"), int),
    **dict.fromkeys(("fetch_max_wait_ms", "metadata_max_age_ms", "receive_message_max_bytes"), int),
}

_REFUSED = {
    key: reason
    for keys, reason in {
        "enable_auto_commit auto_commit_interval_ms": "a request could be committed before it is answered",
        "auto_offset_reset": "it would hide records that have left the log; see topics.start",
        "isolation_level": "aborted records would be learned and answered",
        "check_crcs": "damaged records would be learned",
        "acks enable_idempotence retries delivery_timeout_ms": "answers could be lost or repeated",
        "max_in_flight_requests_per_connection": "answers could be repeated or reordered",
        "transactional_id transaction_timeout_ms": "each process manages its own; see kafka.delivery",
        "group_id": "the group is the worker's name",
        "group_instance_id": "a static member that is fenced goes on consuming",
        "partition_assignment_strategy": "other assignors can give a partition to two replicas",
        "bootstrap_servers": "it is kafka.bootstrap",
        "api_version": "the client must learn it from the broker",
        "allow_auto_create_topics": "a misspelt input topic would be created, not reported",
        "batch_size linger_ms compression_type max_request_size max_poll_records": (
            "the worker builds and reads whole batches itself"
        ),
    }.items()
    for key in keys.split()
}

_DEFAULTS = {
    "client_id": "streamnb",
    "metrics_enabled": False,
    "bootstrap_timeout_ms": 5000,
    "reconnect_backoff_max_ms": 1000,
    "metadata_max_age_ms": 3000,  # Added partitions are noticed this soon.
    # Consumers.
    "enable_auto_commit": False,
    "auto_offset_reset": "none",
    "isolation_level": "read_committed",
    "session_timeout_ms": 10_000,
    "heartbeat_interval_ms": 1000,
    "fetch_max_bytes": 4 * 2**20,
    "max_partition_fetch_bytes": 2 * 2**20,
    # Producers.
    "enable_idempotence": True,
    "delivery_timeout_ms": 2**31 - 1,
    "max_block_ms": 10_000,
    "transaction_timeout_ms": 10_000,
    "max_request_size": 4 * 2**20,
}


def client_options(settings: KafkaSettings) -> dict[str, Any]:
    """The options of every kind of client; each takes those that it knows."""
    given = {key: _checked(key, value) for key, value in settings.client.items()}
    _check_security(given)
    tls = {key: given.pop(key) for key in list(given) if key.startswith("ssl_")}
    if given.get("security_protocol", "").endswith("SSL"):
        given["ssl_context"] = _tls_context(tls)
    if given.get("sasl_mechanism") == "AWS_MSK_IAM":
        given |= {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": _MskTokens(given["aws_region"])}
    return _DEFAULTS | given | {"bootstrap_servers": settings.bootstrap.replace(" ", "").split(",")}


def _checked(key: str, value: Any) -> Any:
    """Returns the value of one setting in its type, or raises with the reason or the nearest name."""
    spelt = key.replace(".", "_")
    if spelt in _REFUSED:
        raise SettingsError(f"remove kafka.client.{key}: {_REFUSED[spelt]}")
    if key not in _ALLOWED:
        nearest = difflib.get_close_matches(spelt, _ALLOWED, n=1, cutoff=0)[0]
        raise SettingsError(f"there is no setting {f'kafka.client.{key}'!r}: did you mean {nearest}?")
    try:
        return msgspec.convert(value, _ALLOWED[key])
    except msgspec.ValidationError as error:
        choices = " or ".join(getattr(_ALLOWED[key], "__args__", ()))
        raise SettingsError(f"kafka.client.{key}: {error}" + (choices and f"; it takes {choices}")) from None


def _check_security(given: dict[str, Any]) -> None:
    """Refuses missing credentials, and settings that the protocol ignores, which would only look safe."""
    protocol = given.get("security_protocol", "PLAINTEXT")
    mechanism = given.get("sasl_mechanism", "")
    for key in given:
        layer = key.partition("_")[0].upper()
        if layer in ("SSL", "SASL") and layer not in protocol:
            raise SettingsError(f"kafka.client.{key} needs a security_protocol with {layer}, not {protocol}")
    needed = ["sasl_mechanism"] if "SASL" in protocol else []
    if mechanism.startswith(("PLAIN", "SCRAM")):
        needed += ["sasl_plain_username", "sasl_plain_password"]
    if mechanism == "AWS_MSK_IAM":
        needed += ["aws_region"]
        if protocol != "SASL_SSL":
            raise SettingsError('AWS_MSK_IAM needs kafka.client.security_protocol = "SASL_SSL"')
    if missing := [key for key in needed if not given.get(key)]:
        raise SettingsError(f"{mechanism or protocol} needs kafka.client.{missing[0]}")


def _tls_context(tls: dict[str, Any]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = tls.get("ssl_check_hostname", True)
    if "ssl_cafile" not in tls:
        context.load_default_certs()
    if "ssl_crlfile" in tls:
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
    for key, value in tls.items():
        try:
            if key in ("ssl_cafile", "ssl_crlfile"):
                context.load_verify_locations(value)
            elif key == "ssl_certfile":
                context.load_cert_chain(value, tls.get("ssl_keyfile"), tls.get("ssl_password", ""))
            elif key == "ssl_ciphers":
                context.set_ciphers(value)
        except OSError as error:
            also = ", with its ssl_keyfile and ssl_password" if key == "ssl_certfile" else ""
            raise SettingsError(f"cannot use kafka.client.{key} = {value!r}{also}: {error}") from None
    return context


class _MskTokens(AbstractTokenProvider):  # type: ignore[misc]
    """Signs the tokens with which Amazon MSK takes IAM credentials."""

    def __init__(self, region: str) -> None:
        try:
            from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
        except ImportError:
            raise SettingsError("AWS_MSK_IAM needs the msk extra: pip install 'streamnb[msk]'") from None
        self._signer = MSKAuthTokenProvider
        self._region = region

    def token(self) -> str:
        token, _expiry = self._signer.generate_auth_token(self._region)
        return str(token)
