import io
import random
import struct
from pathlib import Path

import msgpack
import numpy as np
import pytest
from crc32c import crc32c

from streamnb.errors import SnapshotError
from streamnb.snapshots import Damaged, Lineage, Progress, Skip, Snapshot
from streamnb.snapshots.format import VERSION, decode, encode, peek_progress

PROGRESS = Progress(Lineage(1, "cluster", "topic", "ab", skips=(Skip(0, 5, 9),)), {0: 0}, {0: 12}, 0, 7, 1.5)
STATE = {"names": ["好", "\ud800"], 7: None, "counts": np.arange(6.0).reshape(2, 3), "flags": np.array([True])}


def as_bytes(state=STATE, progress=PROGRESS):
    return b"".join(encode(Snapshot(state, progress)))


def read(data):
    return decode(io.BytesIO(data), "m.snb")


def resealed(data):
    return bytes(data[:-4]) + struct.pack("<I", crc32c(bytes(data[:-4])))


def test_state_and_progress_come_back():
    state, progress = read(as_bytes())
    assert progress == PROGRESS
    assert progress.id == PROGRESS.id
    np.testing.assert_equal(state, STATE)


@pytest.mark.parametrize(
    "array",
    [
        np.zeros((0, 3)),
        np.array(2.5),
        np.array([2**64 - 1], np.uint64),
        np.arange(12, dtype=np.int32).reshape(3, 4).T,
        np.arange(10, dtype=np.uint8)[::3],
        np.array([1.5, np.nan], ">f8"),
    ],
    ids=["empty", "scalar", "uint64", "transposed", "strided", "big-endian"],
)
def test_any_plain_array_comes_back_writable(array):
    restored = read(as_bytes({"a": array})).state["a"]
    np.testing.assert_array_equal(restored, array, strict=array.dtype.isnative)
    assert restored.flags.writeable and restored.flags.owndata


def test_arrays_are_written_without_a_copy():
    counts = np.zeros(1000)
    assert any(np.shares_memory(np.asarray(piece), counts) for piece in encode(Snapshot({"a": counts})))


def test_objects_are_never_stored():
    with pytest.raises(TypeError):
        as_bytes({"a": np.array([object()])})


def test_the_layout_is_the_documented_one():
    data = as_bytes({"a": np.array([1, 2], np.int32)}, None)
    magic, version, progress_size, model_size = struct.unpack_from("<8sIIQ", data)
    progress = data[24 : 24 + progress_size]
    model = data[24 + progress_size :][:model_size]
    assert (magic, version, msgpack.unpackb(progress)) == (b"STREAMNB", 2, None)
    assert msgpack.unpackb(model) == {"a": msgpack.ExtType(1, msgpack.packb(["<i4", [2]]))}
    assert data[-12:] == struct.pack("<iiI", 1, 2, crc32c(data[:-4]))


def test_every_flipped_bit_and_every_truncation_is_damage():
    data = as_bytes()
    for at in range(len(data)):
        with pytest.raises(Damaged):
            read(data[:at])
        for bit in range(8):
            with pytest.raises(Damaged):
                read(data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :])


def test_a_foreign_file_is_named_as_such():
    with pytest.raises(Damaged, match=r"m\.snb is not a streamnb snapshot"):
        read(Path(__file__).read_bytes())


def test_a_newer_format_is_no_damage():
    data = bytearray(as_bytes())
    data[8] = VERSION + 1
    with pytest.raises(SnapshotError, match=rf"format {VERSION + 1}.*upgrade") as caught:
        read(resealed(data))
    assert not isinstance(caught.value, Damaged)


def test_malformed_bytes_under_a_right_checksum_are_refused_or_read():
    chance = random.Random(1)
    whole = as_bytes()
    refused = 0
    for _ in range(5000):
        data = bytearray(whole)
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(8, len(data) - 4)
            data[at : at + chance.choice([0, 1, 1, 1, 2])] = chance.randbytes(chance.choice([0, 1, 1, 1, 2]))
        if claimed := peek_progress(io.BytesIO(data)):
            assert claimed.id
        try:
            assert isinstance(read(resealed(data)).state, dict)
        except SnapshotError:
            refused += 1
    assert 2500 < refused < 5000


@pytest.mark.parametrize("description", [["<f8", [2**50]], ["<f8", [-1, -1]], ["|O", [1]], ["<f8", [0, 2**63]]])
def test_a_false_array_is_refused_before_it_takes_memory(description):
    with pytest.raises(Damaged, match="malformed"):
        read(as_bytes({"a": msgpack.ExtType(1, msgpack.packb(description))}))
