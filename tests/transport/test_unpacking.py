import os
import struct
import subprocess
import sys
from pathlib import Path

import cramjam
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka.record import MemoryRecords, MemoryRecordsBuilder

from streamnb.transport.batches import compression, unpacking
from streamnb.transport.batches.compression import Decompressor
from streamnb.transport.batches.scanning import APPEND_TIME, CONTROL
from streamnb.transport.batches.unpacking import DamagedBatch, Fetch, Unpacking
from tests.transport.batches import batch, plain, resealed

CODECS = pytest.mark.parametrize("codec", [1, 2, 3, 4], ids=["gzip", "snappy", "lz4", "zstd"])

maybe_bytes = st.none() | st.binary(max_size=10) | st.just(b"long " * 60)
headers = st.lists(st.tuples(st.text(max_size=4), maybe_bytes), max_size=3)
record = st.tuples(st.integers(1, 100), st.integers(0, 2**44), maybe_bytes, maybe_bytes, headers)
log = st.lists(st.tuples(st.integers(0, 4), st.lists(record, min_size=1, max_size=4)), max_size=3)


def unpack(*fetches, limit=2**20):
    return Unpacking(fetches, Decompressor(limit)).take()


def rows(records):
    places = zip(records.partitions, records.offsets, records.timestamps, strict=True)
    return [
        (*place, records.keys.item(row), records.values.item(row), records.header_list(row))
        for row, place in enumerate(places)
    ]


def with_gaps(batches):
    data = b""
    base = 0
    for codec, records in batches:
        steps = [sum(gap for gap, *_ in records[: index + 1]) for index in range(len(records))]
        data += batch([(step, *rest) for step, (_, *rest) in zip(steps, records, strict=True)], base, codec)
        base += steps[-1] + 1
    return data


@given(st.lists(st.tuples(log, st.integers(0, 150), st.integers(0, 80)), max_size=3))
def test_it_reads_what_kafka_python_reads(partitions):
    fetches = []
    expected = []
    next_offsets = {}
    for partition, (batches, start, cut) in enumerate(partitions):
        fetches.append(Fetch(partition, start, with_gaps(batches) + plain([b"cut off" * 9], 10**6)[:cut]))
        for one in (one for found in MemoryRecords(fetches[-1].batches) for one in found):
            if one.offset >= start:
                expected.append((partition, one.offset, one.timestamp, one.key, one.value, one.headers))
                next_offsets[partition] = one.offset + 1
    fetched = unpack(*fetches)
    assert rows(fetched.records) == expected
    assert fetched.next_offsets == fetched.records.next_offsets() == next_offsets


def test_any_flipped_bit_under_any_batchs_crc_is_caught():
    first = plain([b"a", b"b"])
    second = plain([b"c"], 2)
    for at in [*range(17, len(first)), *range(len(first) + 17, len(first + second))]:
        data = bytearray(first + second)
        data[at] ^= 1 << at % 8
        for order in (1, -1):
            with pytest.raises(DamagedBatch, match="checksum"):
                unpack(*[Fetch(0, 0, bytes(data)), Fetch(1, 0, first + second[:30])][::order])


def test_the_brokers_append_time_replaces_the_senders():
    data = batch([(0, 5, None, b"a", []), (1, 9, None, b"b", [])], flags=APPEND_TIME)
    assert unpack(Fetch(0, 0, data)).records.timestamps.tolist() == [9, 9]


@pytest.mark.parametrize("codec", [0, 4])
def test_markers_and_aborted_transactions_are_passed_over(codec):
    def marker(producer, offset):
        return plain([b"marker"], offset, producer=producer, flags=CONTROL)

    def sent(value, producer, offset):
        return plain([value * 50], offset, producer=producer, codec=codec)

    data = sent(b"a", 1, 0) + marker(1, 1) + sent(b"X", 1, 2) + sent(b"b", 2, 3) + sent(b"X", 1, 4)
    data += marker(1, 5) + sent(b"c", 1, 6) + marker(1, 7) + marker(2, 8) + sent(b"X", 1, 9)
    fetched = unpack(Fetch(0, 0, data, [(1, 9), (1, 2)]), Fetch(1, 0, sent(b"d", 1, 3)))
    assert [value[:1] for value in fetched.records.values.items()] == [b"a", b"b", b"c", b"d"]
    assert fetched.next_offsets == {0: 10, 1: 4}


@CODECS
def test_a_batch_past_the_limit_is_one_empty_record_and_its_neighbours_are_read(codec):
    data = plain([b"a" * 99], 0, codec=codec) + plain([b"b" * 999] * 200, 1, codec=codec) + plain([b"c"], 201)
    fetched = unpack(Fetch(3, 0, data), limit=100_000)
    assert fetched.records.values.items() == [b"a" * 99, b"", b"c"]
    assert (fetched.unreadable, fetched.next_offsets) == ({(3, 1): (200, 200)}, {3: 202})
    assert unpack(Fetch(3, 50, data), limit=100_000).records.offsets.tolist() == [50, 201]
    assert unpack(Fetch(3, 0, data), limit=300_000).records.size == 202


def test_snappy_as_librdkafka_sends_it_is_one_bare_block():
    whole = plain([b"text " * 50])
    data = bytearray(whole[:61] + bytes(cramjam.snappy.compress_raw(whole[61:])))
    struct.pack_into(">i", data, 8, len(data) - 12)
    data[22] |= 2
    assert unpack(Fetch(0, 0, resealed(data))).records.values.items() == [b"text " * 50]


@pytest.mark.parametrize("codec", range(5))
@pytest.mark.parametrize("records_a_batch", [1, 7, 60])
def test_large_fetches_come_in_bounded_portions_and_whole(monkeypatch, codec, records_a_batch):
    monkeypatch.setattr(unpacking, "PORTION", 10_000)
    monkeypatch.setattr(compression, "USUAL_SIZE", 8000)
    values = [b"%04d" % offset * 250 for offset in range(420)]
    data = b"".join(plain(values[at : at + records_a_batch], at, codec=codec) for at in range(0, 420, records_a_batch))
    fetches = Unpacking([Fetch(0, 3, data), Fetch(1, 0, data)], Decompressor(2**20))
    portions = []
    while not fetches.is_over:
        portions.append(fetches.take())
    assert [value for portion in portions for value in portion.records.values.items()] == values[3:] + values
    assert all(portion.next_offsets == portion.records.next_offsets() for portion in portions)
    assert max(portion.records.size for portion in portions) <= (20 if codec else 10 + records_a_batch)


def test_the_old_message_format_is_named():
    builder = MemoryRecordsBuilder(magic=1, compression_type=0, batch_size=1000)
    builder.append(1, None, b"x" * 100)
    builder.close()
    with pytest.raises(DamagedBatch, match=r"before Kafka 0\.11"):
        unpack(Fetch(0, 0, builder.buffer()))


def test_damaged_batches_never_take_a_kernel_out_of_bounds(tmp_path):
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", "from tests.transport.batches import fuzz; print(fuzz(4000, seed=1))"]
    done = subprocess.run(command, env=checked, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert 400 < int(done.stdout) < 3600
