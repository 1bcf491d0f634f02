"""Arrow's arrays as the values that JSON has, at any depth. A value that cannot be used is None."""

from collections.abc import Callable
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_IN_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def json_values(array: Any) -> list[Any]:
    convert = next((convert for is_kind, convert in _CONVERTERS if is_kind(array.type)), _as_they_are)
    return convert(array)


def _as_they_are(array: Any) -> list[Any]:
    return list(array.to_pylist())


def _objects(array: Any) -> list[Any]:
    names = [field.name for field in array.type]
    rows = zip(array.is_valid().to_pylist(), *map(json_values, array.flatten()), strict=True)
    return [dict(zip(names, values, strict=True)) if is_valid else None for is_valid, *values in rows]


def _lists(array: Any) -> list[Any]:
    items = iter(json_values(array.flatten()))
    lengths = pc.list_value_length(array).to_pylist()
    return [None if length is None else list(islice(items, length)) for length in lengths]


def _maps(array: Any) -> list[Any]:
    entry = pa.struct([array.type.key_field.with_name("key"), array.type.item_field.with_name("value")])
    maps = _lists(array.cast(pa.list_(entry)))
    return [None if pairs is None else {_key(pair["key"]): pair["value"] for pair in pairs} for pairs in maps]


def _key(key: Any) -> str:
    return str(key).lower() if isinstance(key, bool) else str(key)


def _texts(array: Any) -> list[Any]:
    try:
        return _as_they_are(array.cast(pa.large_string()))
    except (pa.ArrowInvalid, UnicodeDecodeError):
        return [_text(value) for value in array.cast(pa.large_binary()).to_pylist()]


def _text(value: bytes | None) -> str | None:
    try:
        return None if value is None else value.decode()
    except UnicodeDecodeError:
        return None


def _digests(array: Any) -> list[Any]:
    """Bytes of a fixed size, which are ids or hashes unless they are text."""
    return [value and (_text(value) or value.hex()) for value in array.to_pylist()]


def _timestamps(array: Any) -> list[Any]:
    """RFC 3339 text. With a zone it is in UTC, which takes no database of zones."""
    ending = "Z" if array.type.tz else ""
    texts = _dates_or_times(array.cast(pa.timestamp(array.type.unit)))
    return [text and text + ending for text in texts]


def _dates_or_times(array: Any) -> list[Any]:
    """ISO 8601 text, or None where Arrow writes <value out of range>."""
    return [text if text and text[0].isdigit() else None for text in _texts(array)]


def _seconds(array: Any) -> list[Any]:
    ticks = array.cast(pa.int64()).cast(pa.float64(), safe=False)
    return _as_they_are(pc.divide(ticks, _IN_A_SECOND[array.type.unit]))


def _short_floats(array: Any) -> list[Any]:
    """Goes through the shortest spelling, so that 0.1 does not become 0.10000000149."""
    return _as_they_are(array.cast(pa.float32()).cast(pa.string()).cast(pa.float64()))


def _extended(array: Any) -> list[Any]:
    return _as_they_are(array) if array.type == pa.uuid() else json_values(array.storage)


def _any_of(*names: str) -> Callable[[Any], bool]:
    """Makes a test for the types that `pyarrow.types` calls by these names."""
    return lambda kind: any(getattr(pa.types, f"is_{name}")(kind) for name in names)


_CONVERTERS: tuple[tuple[Callable[[Any], bool], Callable[[Any], list[Any]]], ...] = (
    (lambda kind: isinstance(kind, pa.BaseExtensionType), _extended),
    (_any_of("dictionary"), lambda array: json_values(array.dictionary_decode())),
    (_any_of("struct"), _objects),
    (_any_of("map"), _maps),
    (_any_of("list", "large_list", "fixed_size_list", "list_view", "large_list_view"), _lists),
    (_any_of("string", "large_string", "string_view", "binary", "large_binary", "binary_view"), _texts),
    (_any_of("fixed_size_binary"), _digests),
    (_any_of("timestamp"), _timestamps),
    (_any_of("date", "time"), _dates_or_times),
    (_any_of("duration"), _seconds),
    (_any_of("float16", "float32"), _short_floats),
)
