"""Records' headers. They stay in Kafka's encoding, one slice a record, which is empty for none."""

from collections.abc import Sequence

import numpy as np
from kafka.record.util import decode_varint, encode_varint

from streamnb.arrays.jit import Bytes, copy_bytes, inlined, kernel
from streamnb.arrays.slices import NULL, Slices, as_bytes
from streamnb.transport.batches.varints import MAX_VARINT, read_field, read_varint, varint_size, write_varint

Header = tuple[str, bytes | None]

_A, _Z, _STAR = b"AZ*"
_TO_LOWER = ord("a") - ord("A")


def encode_headers(headers: Sequence[Header]) -> bytes:
    encoded = bytearray()
    encode_varint(len(headers), encoded.append)
    for name, value in headers:
        for field in (name.encode(errors="surrogateescape"), value):
            encode_varint(NULL if field is None else len(field), encoded.append)
            encoded += field or b""
    return bytes(encoded)


def decode_headers(encoded: bytes) -> list[Header]:
    count, at = decode_varint(encoded) if encoded else (0, 0)
    fields: list[bytes | None] = []
    for _ in range(2 * count):
        length, start = decode_varint(encoded, at)
        at = start + max(length, 0)
        fields.append(None if length == NULL else encoded[start:at])
    names = [(name or b"").decode(errors="surrogateescape") for name in fields[::2]]
    return list(zip(names, fields[1::2], strict=True))


def header_values(headers: Slices, name: str) -> Slices:
    """Each record's last header of this name, in any case, or NULL."""
    values = Slices(headers.data, np.zeros_like(headers.starts), np.full(headers.size, NULL))
    _find_values(headers, Slices.of([name.encode().lower()]), values)
    return values


@kernel
def _find_values(headers: Slices, names: Slices, values: Slices) -> None:
    """Points each row of `values` at the value of that record's last listed header, if it has one."""
    data = headers.data
    for row in range(headers.starts.size):
        end = headers.starts[row] + headers.lengths[row]
        _, at = read_varint(data, headers.starts[row], end)
        while at < end:
            name, name_length, at = read_field(data, at, end)
            start, length, at = read_field(data, at, end)
            if _is_listed(data, name, name_length, names):
                values.starts[row] = start
                values.lengths[row] = length


class HeaderFilter:
    """Keeps the headers with these names, in any case, and adds its `own`. A name that ends in `*` is a prefix."""

    def __init__(self, names: Sequence[str], own: Header) -> None:
        self._names = Slices.of([name.encode().lower() for name in names])
        own_name, _ = own
        self._own_name = Slices.of([own_name.encode().lower()])
        self._own_alone = as_bytes(encode_headers([own]))

    def apply(self, headers: Slices) -> Slices:
        """Returns the filtered headers of each record."""
        size = int(headers.lengths.sum())
        own = self._own_alone
        if size == 0:
            return Slices(own, headers.lengths, np.full(headers.size, own.size))
        room = np.empty(size + (MAX_VARINT + own.size) * headers.size, np.uint8)
        kept = Slices(room, np.empty_like(headers.starts), np.empty_like(headers.lengths))
        _keep_headers(headers, self._names, self._own_name, own[1:], kept)
        return kept


@kernel
def _keep_headers(headers: Slices, names: Slices, own_name: Slices, own: Bytes, kept: Slices) -> None:
    """Copies the listed ones of each of n records' valid `headers`, and then `own`, to the same row of `kept`."""
    data = headers.data
    to = 0
    for row in range(headers.starts.size):
        end = headers.starts[row] + headers.lengths[row]
        _, at = read_varint(data, headers.starts[row], end)
        to += MAX_VARINT  # Room for the count, which is written last.
        first = to
        count = 0
        while at < end:
            name, length, after = read_field(data, at, end)
            _, _, after = read_field(data, after, end)
            if _is_listed(data, name, length, names) and not _is_listed(data, name, length, own_name):
                to = copy_bytes(kept.data, to, data, at, after - at)
                count += 1
            at = after
        to = copy_bytes(kept.data, to, own, 0, own.size)
        start = first - varint_size(count + 1)
        write_varint(kept.data, start, count + 1)
        kept.starts[row] = start
        kept.lengths[row] = to - start


@inlined
def _is_listed(data: Bytes, start: int, length: int, names: Slices) -> bool:
    """Whether the name at `data[start : start + length]` matches one of the lower-case `names`."""
    for name in range(names.starts.size):
        at = names.starts[name]
        size = names.lengths[name]
        same = 0
        while same < size and same < length:
            letter = data[start + same]
            if names.data[at + same] != (letter + _TO_LOWER if _A <= letter <= _Z else letter):
                break
            same += 1
        if same == size == length or (same == size - 1 and names.data[at + same] == _STAR):
            return True
    return False
