import tracemalloc

from kafka.record.default_records import DefaultRecordBatchBuilder

from streamnb.testing.broker.batches import checked_batch
from streamnb.testing.broker.topics import StoredTopic


def test_retention_bounds_memory_even_for_tiny_batches():
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 1000)
    builder.append(0, None, None, b"x", [])
    data = bytes(builder.build())
    topic = StoredTopic("tiny", 1, {"retention.bytes": "2000000"})
    tracemalloc.start()
    for _ in range(10_000):
        topic.append(0, checked_batch(data))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 500_000 < peak < 2_000_000
