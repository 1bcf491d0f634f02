"""Reads what must be known of a Protobuf record before it is parsed: its type, and how large it would grow."""

from google.protobuf.descriptor import Descriptor

from streamnb.samples.formats.registry_format import MAX_VALUES

_MAX_INDEXES = 100
_VARINT, _FIXED_64, _SIZED, _GROUP_START, _GROUP_END, _FIXED_32 = range(6)
_FIXED_BYTES = {_FIXED_64: 8, _FIXED_32: 4}


def split_indexes(value: bytes) -> tuple[tuple[int, ...], bytes]:
    """Splits the indexes of the message's type from the message.

    Confluent writes their count and then each, as zigzag varints. A lone zero stands for the usual `(0,)`.
    """
    if value.startswith(b"\0"):
        return (0,), value[1:]
    count, at = _zigzag(value, 0)
    if not 0 < count <= _MAX_INDEXES:
        raise ValueError("it lacks the indexes of its message type, which follow the schema's id")
    indexes = []
    for _ in range(count):
        index, at = _zigzag(value, at)
        indexes.append(index)
    return tuple(indexes), value[at:]


def holds_too_many_values(body: bytes, message_type: Descriptor) -> bool:
    """Whether the message would pass MAX_VALUES.

    The parser makes room for every field of a nested message, so two bytes can take kilobytes.
    """
    open_messages: list[tuple[Descriptor | None, int]] = [(message_type, len(body))]  # Each with where it ends.
    values = 0
    at = 0
    while open_messages and values <= MAX_VALUES:
        parent, end = open_messages[-1]
        if at >= end:
            open_messages.pop()
            continue
        tag, at = _varint(body, at)
        number, wire_type = divmod(tag, 8)
        field = parent.fields_by_number.get(number) if parent else None
        nested = field.message_type if field else None
        values += 1 + _width(nested)
        if wire_type == _SIZED:
            size, at = _varint(body, at)
            if nested:
                open_messages.append((nested, at + size))
            else:
                at += size
                values += size if field and field.enum_type else 0  # Each byte of packed enums can become a name.
        elif wire_type == _GROUP_START:
            open_messages.append((nested, end))
        elif wire_type == _GROUP_END:
            open_messages.pop()
        elif wire_type == _VARINT:
            _, at = _varint(body, at)
        else:
            at += _FIXED_BYTES.get(wire_type, 0)
    return values > MAX_VALUES


def _width(message_type: Descriptor | None) -> int:
    """How many fields a message has room for. An entry of a map is given a value even if it was sent none."""
    if message_type is None:
        return 0
    if message_type.GetOptions().map_entry:
        return _width(message_type.fields_by_number[2].message_type)
    return len(message_type.fields)


def _zigzag(data: bytes, at: int) -> tuple[int, int]:
    number, at = _varint(data, at)
    return (number >> 1) ^ -(number & 1), at


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The number that starts at `at`, and where it ends."""
    number = 0
    for place, byte in enumerate(data[at : at + 10]):
        number |= (byte & 0x7F) << (7 * place)
        if byte < 0x80:
            return number, at + place + 1
    raise ValueError("it is cut short, or is not Protobuf")
