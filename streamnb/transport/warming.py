"""Runs each of the transport's kernels once, so that none compiles or loads in mid-stream."""

from streamnb.arrays.slices import Slices
from streamnb.transport.batches.compression import Decompressor
from streamnb.transport.batches.headers import HeaderFilter, header_values
from streamnb.transport.batches.packing import pack, partitions_of
from streamnb.transport.batches.scanning import find_stretch
from streamnb.transport.batches.unpacking import Unpacking
from streamnb.transport.records import Messages


def compile_kernels() -> None:
    nothing = Slices.of([b"\0"])
    pack(Messages(nothing), partitions_of(nothing, 1), 1024)
    HeaderFilter(["name"], ("own", b"")).apply(nothing)
    header_values(nothing, "name")
    Unpacking([], Decompressor(0)).take()
    find_stretch(nothing.data, 0, 0, 0)
