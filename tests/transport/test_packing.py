import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from kafka.partitioner.default import murmur2
from kafka.record import MemoryRecords

from streamnb.arrays.slices import Slices
from streamnb.transport import HeaderFilter, Messages, encode_headers
from streamnb.transport.batches.headers import decode_headers
from streamnb.transport.batches.packing import ANY_PARTITION, RECORD_OVERHEAD, pack, partitions_of
from streamnb.transport.batches.scanning import HEADER_SIZE

maybe_bytes = st.none() | st.binary(max_size=9) | st.integers(60, 70).map(bytes)
headers = st.lists(st.tuples(st.text("aAbB-", max_size=3), maybe_bytes), max_size=3)


def read(batch):
    batch.seal(1234, producer=7, epoch=2, sequence=40, transactional=True)
    (found,) = MemoryRecords(bytes(batch.data))
    assert found.validate_crc()
    assert (found.producer_id, found.producer_epoch, found.base_sequence) == (7, 2, 40)
    assert found.is_transactional
    records = list(found)
    assert [(one.offset, one.timestamp) for one in records] == [(step, 1234) for step in range(batch.size)]
    return [(one.value, one.key, one.headers, batch.partition) for one in records]


@given(st.lists(st.tuples(maybe_bytes, maybe_bytes, headers, st.integers(-1, 3)), min_size=1), st.integers(0, 999))
def test_kafka_python_reads_what_it_packs_in_order_and_within_the_limit(sent, spare):
    *columns, partitions = zip(*sent, strict=True)
    messages = Messages.of(*columns)
    limit = HEADER_SIZE + RECORD_OVERHEAD + int(messages.sizes().max()) + spare
    batches = pack(messages, np.array(partitions), limit)
    assert [row for batch in batches for row in read(batch)] == sorted(sent, key=lambda row: row[3])
    assert max(len(batch.data) for batch in batches) <= limit


def test_keyless_messages_make_few_large_batches():
    messages = Messages.of([b"x" * 100] * 20_000)
    batches = pack(messages, np.full(messages.size, ANY_PARTITION), 2**20)
    assert len(batches) == 3
    assert sum(len(read(batch)) for batch in batches) == 20_000


@given(st.lists(st.none() | st.binary(max_size=40)), st.integers(1, 1000))
def test_keys_go_where_javas_producer_puts_them(keys, count):
    expected = [ANY_PARTITION if key is None else (murmur2(key) & 0x7FFFFFFF) % count for key in keys]
    assert partitions_of(Slices.of(keys), count).tolist() == expected


@given(st.lists(headers | st.just([("ab", b"")] * 70)))
def test_the_filter_keeps_listed_headers_in_any_case_and_by_prefix(rows):
    kept = HeaderFilter(["aB", "b-*"], ("own", b"1")).apply(
        Slices.of([encode_headers(row) if row else b"" for row in rows])
    )
    assert [decode_headers(row) for row in kept.items()] == [
        [(name, value) for name, value in row if name.lower() == "ab" or name.lower().startswith("b-")]
        + [("own", b"1")]
        for row in rows
    ]


def test_the_filters_own_header_replaces_one_that_came_with_the_record():
    (kept,) = HeaderFilter(["*"], ("own", b"1")).apply(Slices.of([encode_headers([("Own", b"0"), ("a", b"")])])).items()
    assert decode_headers(kept) == [("a", b""), ("own", b"1")]
