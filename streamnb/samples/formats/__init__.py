"""The formats of message. A new one is a file with a `Format`, and a line in `FORMATS`."""

from streamnb.samples.formats.avro import AvroFormat
from streamnb.samples.formats.json import JsonFormat
from streamnb.samples.formats.msgpack import MsgpackFormat
from streamnb.samples.formats.protocol import Format

FORMATS: dict[str, type[Format]] = {"json": JsonFormat, "msgpack": MsgpackFormat, "avro": AvroFormat}
"""By their names in `samples.format`."""
