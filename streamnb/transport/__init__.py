"""Whole record batches in and out of Kafka: the only user of kafka-python's clients."""

from streamnb.transport.cluster import Cluster
from streamnb.transport.faults import LogChanged, OutOfRange, Refused
from streamnb.transport.headers import Header, HeaderFilter, encode_headers
from streamnb.transport.options import client_options
from streamnb.transport.reader import Commit, GroupReader, Member, Reader
from streamnb.transport.records import Messages, Offsets, Records, Topic
from streamnb.transport.unpacking import Fetched
from streamnb.transport.warming import compile_kernels
from streamnb.transport.writer import Aborted, Send, TransactionalWriter, Writer

__all__ = [
    "Aborted",
    "Cluster",
    "Commit",
    "Fetched",
    "GroupReader",
    "Header",
    "HeaderFilter",
    "LogChanged",
    "Member",
    "Messages",
    "Offsets",
    "OutOfRange",
    "Reader",
    "Records",
    "Refused",
    "Send",
    "Topic",
    "TransactionalWriter",
    "Writer",
    "client_options",
    "compile_kernels",
    "encode_headers",
]
