"""The formats of message. A new one is a file with a `Format`, and a line in `FORMATS`."""

from streamnb.samples.formats.avro import AvroFormat
from streamnb.samples.formats.json import JsonFormat
from streamnb.samples.formats.msgpack import MsgpackFormat
from streamnb.samples.formats.protobuf import ProtobufFormat
from streamnb.samples.formats.protocol import Format
from streamnb.samples.formats.text import TextFormat

FORMATS: dict[str, type[Format]] = {
    "json": JsonFormat,
    "msgpack": MsgpackFormat,
    "text": TextFormat,
    "avro": AvroFormat,
    "protobuf": ProtobufFormat,
}
"""By their names in `samples.format`."""
