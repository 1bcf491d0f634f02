"""Between frames and kafka-python's protocol classes. Handlers reply with plain dicts."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from kafka import errors

Request = Any
Reply = dict[str, Any]


@contextmanager
def reply_with(*, code: str = "error_code", **fields: Any) -> Iterator[Reply]:
    """Yields a reply to fill in. A Kafka error raised meanwhile becomes its error code."""
    try:
        yield fields
    except errors.BrokerResponseError as error:
        fields[code] = error.errno
        if "error_message" in fields and error.args:
            fields["error_message"] = error.args[0]


def each_partition(topics: Iterable[Request], handle: Callable[[str, Any], Reply], key: str = "name") -> list[Reply]:
    """Replies topic by topic, with `handle(topic, entry)` for each partition. `key` is the field that names a topic."""
    replies = []
    for topic in topics:
        name = getattr(topic, key)
        replies.append({key: name, "partitions": [handle(name, entry) for entry in topic.partitions]})
    return replies


def encode(response_class: Any, reply: Reply, version: int, correlation_id: int) -> bytes:
    response = _build(response_class, reply)
    response.API_VERSION = version
    response.with_header(correlation_id=correlation_id)
    return bytes(response.encode(header=True, framed=True))


def _build(struct: Any, reply: Reply) -> Any:
    """Turns nested dicts into kafka-python's nested protocol objects."""
    values = dict(reply)
    for name, value in reply.items():
        field = struct.fields[name]
        if value and field.is_struct_array():
            values[name] = [_build(field.data_class, item) for item in value]
        elif isinstance(value, dict):
            values[name] = _build(field.data_class, value)
    return struct(**values)
