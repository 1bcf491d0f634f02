"""Whole record batches in and out of Kafka: the only user of kafka-python's clients."""

from streamnb.transport.batches.headers import Header, HeaderFilter, encode_headers
from streamnb.transport.batches.unpacking import Fetched, UnreadableBatch
from streamnb.transport.cluster import Cluster, NewTopic
from streamnb.transport.faults import LogChanged, OutOfRange, Refused
from streamnb.transport.options import client_options
from streamnb.transport.parts import RecordDecoder
from streamnb.transport.reader import Commit, GroupReader, Member, TopicReader
from streamnb.transport.records import Messages, Offsets, Records, Topic
from streamnb.transport.warming import compile_kernels
from streamnb.transport.writer import Send, TransactionAborted, TransactionalWriter, Writer

__all__ = [
    "Cluster",
    "Commit",
    "Fetched",
    "GroupReader",
    "Header",
    "HeaderFilter",
    "LogChanged",
    "Member",
    "Messages",
    "NewTopic",
    "Offsets",
    "OutOfRange",
    "RecordDecoder",
    "Records",
    "Refused",
    "Send",
    "Topic",
    "TopicReader",
    "TransactionAborted",
    "TransactionalWriter",
    "UnreadableBatch",
    "Writer",
    "client_options",
    "compile_kernels",
    "encode_headers",
]
