"""Turns Protobuf messages into the objects that the same sample would be in JSON."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from operator import itemgetter
from typing import Any

import numpy as np
from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor

Convert = Callable[[Any], Any]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_WRAPPED = ("Bool", "Bytes", "Double", "Float", "Int32", "Int64", "String", "UInt32", "UInt64")


class Converters:
    """Makes a function for each message type, so that no record pays for reading descriptors."""

    def __init__(self) -> None:
        self._made: dict[Descriptor, Convert] = {}

    @property
    def most_fields(self) -> int:
        """Of all the types met so far."""
        return max(len(message_type.fields) for message_type in self._made)

    def of_message(self, message_type: Descriptor) -> Convert:
        if message_type in self._made:
            return self._made[message_type]
        defaults: dict[str, Any] = {}
        readings: dict[FieldDescriptor, tuple[str, Convert | None]] = {}

        def as_dict(message: Any) -> dict[str, Any]:
            fields = defaults.copy()
            for field, value in message.ListFields():
                name, convert = readings[field]
                fields[name] = convert(value) if convert else value
            return fields

        # Noted before its fields are, since a type may hold itself.
        self._made[message_type] = _simplified(as_dict, message_type.full_name)
        for field in message_type.fields:
            convert = self._of_field(field)
            readings[field] = (field.name, convert)
            if not field.is_repeated and not field.has_presence:  # A sender leaves these out at their defaults.
                defaults[field.name] = convert(field.default_value) if convert else field.default_value
        return self._made[message_type]

    def _of_field(self, field: FieldDescriptor) -> Convert | None:
        """None if the value needs no conversion."""
        if field.message_type and field.message_type.GetOptions().map_entry:
            return _map_converter(self._of_item(field.message_type.fields_by_number[2]))
        convert = self._of_item(field)
        if not field.is_repeated:
            return convert
        return (lambda items: list(map(convert, items))) if convert else list

    def _of_item(self, field: FieldDescriptor) -> Convert | None:
        if field.message_type:
            return self.of_message(field.message_type)
        if field.enum_type:
            return _enum_converter(field.enum_type)
        if field.type == FieldDescriptor.TYPE_FLOAT and not field.is_repeated:  # A vector is long, and never compared.
            return _as_written
        return None


def _map_converter(convert: Convert | None) -> Convert:
    """Sorts the keys, whose order would otherwise differ between replicas."""
    return lambda items: {_key_text(key): convert(items[key]) if convert else items[key] for key in sorted(items)}


def _key_text(key: str | int | bool) -> str:
    return key if isinstance(key, str) else str(key).lower()


def _enum_converter(enum_type: EnumDescriptor) -> Convert:
    """Gives the first name of a number, or the number if it has none."""
    if enum_type.full_name == "google.protobuf.NullValue":
        return lambda _: None
    names = {value.number: value.name for value in reversed(enum_type.values)}
    return lambda number: names.get(number, number)


def _as_written(number: float) -> float:
    """The shortest decimal of a 32-bit float: 0.1, and not 0.10000000149."""
    return float(str(np.float32(number)))


def _simplified(as_dict: Convert, type_name: str) -> Convert:
    """Reads a well-known type as the one value that it stands for, which is missing if Python cannot hold it."""
    simplify = _WELL_KNOWN.get(type_name)
    if simplify is None:
        return as_dict

    def convert(message: Any) -> Any:
        try:
            return simplify(as_dict(message))
        except (ArithmeticError, KeyError, TypeError, ValueError):
            return None

    return convert


def _timestamp(fields: dict[str, Any]) -> datetime:
    return _EPOCH + timedelta(0, fields["seconds"], fields["nanos"] // 1000)


def _decimal(fields: dict[str, Any]) -> int | float:
    """A whole number stays exact if it fits 64 bits, since it may be a key."""
    digits = int.from_bytes(fields["value"], signed=True)
    if fields["scale"] == 0 and digits.bit_length() < 64:
        return digits
    return float(f"{digits}e{-fields['scale']}")


_WELL_KNOWN: dict[str, Callable[[dict[str, Any]], Any]] = {
    "google.protobuf.Timestamp": _timestamp,
    "google.protobuf.Duration": lambda fields: fields["seconds"] + fields["nanos"] / 1e9,
    "google.protobuf.Struct": lambda fields: fields.get("fields", {}),
    "google.protobuf.ListValue": lambda fields: fields.get("values", []),
    "google.protobuf.Value": lambda fields: next(iter(fields.values()), None),
    "google.protobuf.Any": lambda fields: {"@type": fields["type_url"]},
    "confluent.type.Decimal": _decimal,
    **{f"google.protobuf.{kind}Value": itemgetter("value") for kind in _WRAPPED},
}
