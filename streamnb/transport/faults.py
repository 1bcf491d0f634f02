"""kafka-python's errors, sorted into those that pass and those that someone must mend."""

import ssl
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from kafka import errors

from streamnb.errors import StreamnbError, Unavailable

_SIGN_IN_ERRORS = (
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
)
_LASTING = (
    *_SIGN_IN_ERRORS,
    errors.AuthorizationError,
    errors.InvalidRecordError,
    errors.InvalidTimestampError,
    errors.InvalidTopicError,
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
)
_DROPPED_CONNECTIONS = (ssl.SSLEOFError, ssl.SSLZeroReturnError, ssl.SSLSyscallError)


class Refused(StreamnbError):
    """The cluster turned down a password, a certificate, a permission or a request."""


class LogChanged(StreamnbError):
    """A topic is gone, or is not the log that was being read."""


class OutOfRange(LogChanged):
    """A reader's position is no longer in the log."""

    def __init__(self, topic: str, partition: int, offset: int) -> None:
        super().__init__(f"offset {offset} is no longer in partition {partition} of the topic {topic!r}")
        self.partition = partition
        self.offset = offset


@contextmanager
def translated(action: str) -> Iterator[None]:
    """Raises kafka-python's errors as `Unavailable` or `Refused`. `action` completes "cannot ..."."""
    try:
        yield
    except errors.KafkaError as error:
        raise translate(error, action) from error


def connecting(bootstrap: str) -> AbstractContextManager[None]:
    """Translates the errors of opening a client."""
    return translated(f"reach Kafka at {bootstrap} (kafka.bootstrap)")


def translate(error: Exception, action: str) -> StreamnbError:
    fault = _fault(error, action)
    fault.__cause__ = error
    return fault


def is_lasting(fault: BaseException) -> bool:
    """Whether a new producer would be refused in the same way. The client wraps earlier errors."""
    inner = [cause for cause in (fault.__cause__, *fault.args) if isinstance(cause, BaseException)]
    return isinstance(fault, _LASTING) or any(map(is_lasting, inner))


def _fault(error: Exception, action: str) -> StreamnbError:
    if refusal := connection_refusal(error):
        return refusal
    if isinstance(error, errors.AuthorizationError):
        return Refused(
            f"cannot {action}: permission denied ({error}). `streamnb check` lists the ACLs that the worker needs"
        )
    if isinstance(error, errors.InvalidTimestampError):
        return Refused(
            f"cannot {action}: this machine's clock is too far from the broker's. Set it right, "
            "or give the topic message.timestamp.type=LogAppendTime"
        )
    if isinstance(error, errors.RetriableError | errors.UnknownBrokerIdError):
        return Unavailable(f"cannot {action}: {error}")
    return Refused(f"cannot {action}: {error}")


def connection_refusal(error: Exception) -> Refused | None:
    """Says why a connection failed, if trying again cannot help."""
    if isinstance(error, _SIGN_IN_ERRORS):
        return Refused(
            f"Kafka refused to authenticate this client ({error}): "
            "check sasl_mechanism, the user name and the password in [kafka.client]"
        )
    for cause in (error.__context__, *error.args):
        if isinstance(cause, ssl.SSLError) and not isinstance(cause, _DROPPED_CONNECTIONS):
            return Refused(
                f"the TLS handshake with Kafka failed ({cause}): "
                "check security_protocol, ssl_cafile, ssl_certfile and ssl_keyfile in [kafka.client]"
            )
    return None
