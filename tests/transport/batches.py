"""Record batches made by kafka-python's own codec, and a fuzzer of the kernels that read them."""

import random
import struct
from contextlib import suppress

from crc32c import crc32c
from kafka.record.default_records import DefaultRecordBatchBuilder

from streamnb.transport import HeaderFilter, Messages
from streamnb.transport.batches.compression import Decompressor
from streamnb.transport.batches.packing import pack, partitions_of
from streamnb.transport.batches.unpacking import DamagedBatch, Fetch, Unpacking


def batch(records, base=0, codec=0, producer=-1, flags=0):
    """`records` holds (offset delta, timestamp, key, value, headers). `flags` are attribute bits."""
    builder = DefaultRecordBatchBuilder(2, codec, producer >= 0, producer, 0, 0, 2**30)
    for record in records:
        builder.append(*record)
    data = builder.build()
    struct.pack_into(">q", data, 0, base)
    data[22] |= flags
    return resealed(data)


def resealed(data):
    struct.pack_into(">I", data, 17, crc32c(data[21:]))
    return bytes(data)


def plain(values, base=0, **options):
    return batch([(step, 1000, None, value, []) for step, value in enumerate(values)], base, **options)


def mutated(chance):
    def some_bytes():
        return chance.choice([None, b"", b"k", b"text " * chance.randrange(30)])

    records = [
        (step, chance.randrange(10**12), some_bytes(), some_bytes(), [("Ab", some_bytes())] * chance.randrange(3))
        for step in range(chance.randint(1, 4))
    ]
    data = bytearray(batch(records, codec=chance.choice([0, 0, 0, 1, 2, 3, 4]), producer=chance.choice([-1, 7])))
    for _ in range(chance.randrange(3)):
        at = chance.randrange(len(data))
        junk = chance.choice([chance.randbytes(1), b"\0", b"\1", b"\x7f", b"\xff" * 4, b"\xfe" + b"\xff" * 8])
        data[at : at + len(junk)] = junk
    return resealed(data)  # A sound CRC lets the damage reach the record reader.


def fuzz(rounds, seed):
    """Returns how many rounds were read and then written again; the others were refused."""
    chance = random.Random(seed)
    decompressor = Decompressor(2**16)
    names = HeaderFilter(["ab", "x*", "*"], ("own", b"1"))
    read = 0
    for _ in range(rounds):
        joined = [b"".join(mutated(chance) for _ in range(chance.randint(1, 2))) for _ in range(chance.randint(1, 2))]
        fetches = [
            Fetch(index, chance.randrange(2), data[: chance.choice([None, chance.randrange(200)])], [(7, 1)])
            for index, data in enumerate(joined)
        ]
        with suppress(DamagedBatch):
            records = Unpacking(fetches, decompressor).take().records
            for part in records[:3]:
                assert ((part.starts >= 0) & (part.starts + part.lengths <= part.data.size)).all()
            for row in range(records.size):
                records.header_list(row)
            messages = Messages(records.values, records.keys, names.apply(records.headers))
            pack(messages, partitions_of(records.keys, 3), chance.choice([62, 200, 10_000]))
            read += 1
    return read
