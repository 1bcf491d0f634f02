"""A snapshot as bytes. Every later release must read what this one writes.

    magic | version | sizes of the next two parts | progress | model | arrays | CRC-32C of all before it

Progress and model are msgpack. In the model, an extension value stands for each array and gives its
type and shape; the arrays' bytes follow in that order, so that they go to and from a file uncopied.
The magic, the version and the checksum keep their places in every version. Versions differ in the
model's keys, and `decode` gives today's whatever it reads.
"""

import math
import os
import struct
from typing import IO, Any, NamedTuple

import msgpack
import msgspec
import numpy as np
from crc32c import crc32c
from numpy.typing import NDArray

from streamnb.errors import Damaged, SnapshotError
from streamnb.snapshots.migrations import migrate
from streamnb.snapshots.progress import Progress

MAGIC = b"STREAMNB"
VERSION = 2
_HEAD = struct.Struct("<8sIIQ")
_CHECKSUM = struct.Struct("<I")
_ARRAY = 1
_TYPES = {np.dtype(code).newbyteorder("<").str for code in "?bBhHiIqQefd"}
_BLOCK = 2**20


class _Head(NamedTuple):
    """What comes before the model."""

    version: int
    progress: Progress | None
    model_size: int


class Snapshot(NamedTuple):
    """A model's state, and how far into the labeled topic it has got."""

    state: dict[str, Any]
    progress: Progress | None = None
    """None for a model that no worker made."""


def encode(snapshot: Snapshot) -> list[memoryview]:
    """The snapshot's bytes in pieces, the large ones being views of the state's own arrays."""
    arrays: list[memoryview] = []
    progress = msgpack.packb(msgspec.to_builtins(snapshot.progress))
    model = msgpack.packb(
        snapshot.state, default=lambda value: _stand_in(value, arrays), unicode_errors="surrogatepass"
    )
    pieces = [memoryview(_HEAD.pack(MAGIC, VERSION, len(progress), len(model)) + progress + model), *arrays]
    checksum = 0
    for piece in pieces:
        checksum = crc32c(piece, checksum)
    return [*pieces, memoryview(_CHECKSUM.pack(checksum))]


def _stand_in(value: Any, arrays: list[memoryview]) -> Any:
    """What msgpack writes for a numpy value. An array's bytes go to `arrays`."""
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray) or (kind := value.dtype.newbyteorder("<").str) not in _TYPES:
        raise TypeError(f"a snapshot cannot hold {value!r:.80}")
    arrays.append(_bytes_of(np.ascontiguousarray(value, kind)))
    return msgpack.ExtType(_ARRAY, msgpack.packb([kind, value.shape]))


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def decode(file: IO[bytes], name: str) -> Snapshot:
    """Reads a whole seekable file. `name` is for messages."""
    end = _verify(file, name)
    head = _read_head(file, name, end)
    try:
        state = _unpack(file.read(head.model_size), ext_hook=lambda code, data: _read_array(code, data, file, end))
    except (ValueError, TypeError, OverflowError) as error:
        raise _damaged(name, f"its model is malformed: {error}") from None
    if not isinstance(state, dict) or file.tell() != end:
        raise _damaged(name, "its parts do not add up")
    return Snapshot(migrate(state, head.version, name), head.progress)


def decode_progress(file: IO[bytes], name: str) -> Progress | None:
    """Checks the whole file, as `decode` does, without loading its model."""
    return _read_head(file, name, _verify(file, name)).progress


def peek_progress(file: IO[bytes]) -> Progress | None:
    """What the file's first bytes claim, unchecked, or None if they make no sense."""
    try:
        return _read_head(file, "", file.seek(0, os.SEEK_END)).progress
    except (SnapshotError, struct.error):
        return None


def _verify(file: IO[bytes], name: str) -> int:
    """Checks the checksum, and returns where it starts. That comes first, lest a flipped bit pass for a version."""
    end = file.seek(0, os.SEEK_END) - _CHECKSUM.size
    file.seek(0)
    if file.read(len(MAGIC)) != MAGIC:
        raise Damaged(f"{name} is not a streamnb snapshot: `streamnb train` and the worker write those")
    checksum = crc32c(MAGIC)
    for start in range(len(MAGIC), end, _BLOCK):
        checksum = crc32c(file.read(min(_BLOCK, end - start)), checksum)
    if end < _HEAD.size or file.read() != _CHECKSUM.pack(checksum):
        raise _damaged(name, "its checksum does not match")
    return end


def _read_head(file: IO[bytes], name: str, end: int) -> _Head:
    file.seek(0)
    _, version, progress_size, model_size = _HEAD.unpack(file.read(_HEAD.size))
    require_version(version, name)
    if _HEAD.size + progress_size + model_size > end:
        raise _damaged(name, "its parts do not add up")
    try:
        return _Head(version, msgspec.convert(_unpack(file.read(progress_size)), Progress | None), model_size)
    except (ValueError, TypeError) as error:
        raise _damaged(name, f"its offsets are malformed: {error}") from None


def require_version(version: int, name: str) -> None:
    if version > VERSION:
        raise SnapshotError(
            f"{name} has snapshot format {version}, and this streamnb reads up to {VERSION}: upgrade "
            "streamnb, or relearn under another name and snapshots.dir"
        )


def _unpack(data: bytes, **options: Any) -> Any:
    return msgpack.unpackb(data, strict_map_key=False, unicode_errors="surrogatepass", **options)


def _read_array(code: int, description: bytes, file: IO[bytes], end: int) -> NDArray[Any]:
    kind, shape = msgspec.convert(_unpack(description), tuple[str, list[int]])
    if code != _ARRAY or kind not in _TYPES:
        raise ValueError("an array has an unknown type")
    if math.prod(shape) * np.dtype(kind).itemsize > end - file.tell():
        raise ValueError("an array is longer than the file")
    array = np.empty(shape, kind)
    file.readinto(_bytes_of(array))  # type: ignore[attr-defined]
    return array


def _damaged(name: str, why: str) -> Damaged:
    return Damaged(f"{name} is damaged ({why}): use another copy, or train the model again")
