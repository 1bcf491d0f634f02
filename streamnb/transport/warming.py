"""Runs each of the transport's kernels once, so that none compiles or loads in mid-stream."""

from streamnb.samples.slices import Slices
from streamnb.transport.compression import Decompressor
from streamnb.transport.headers import HeaderFilter
from streamnb.transport.packing import pack, partitions_of
from streamnb.transport.records import Messages
from streamnb.transport.scanning import find_stretch
from streamnb.transport.unpacking import Unpacking


def compile_kernels() -> None:
    nothing = Slices.of([b"\0"])
    pack(Messages(nothing), partitions_of(nothing, 1), 1024)
    HeaderFilter(["name"], ("own", b"")).apply(nothing)
    Unpacking([], Decompressor(0)).take()
    find_stretch(nothing.data, 0, 0, 0)
