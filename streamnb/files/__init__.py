"""Files of samples in any format, as blocks of the JSON messages that a topic would carry."""

from streamnb.files.blocks import BadRows, Block
from streamnb.files.layout import Layout
from streamnb.files.source import SampleFile

__all__ = ["BadRows", "Block", "Layout", "SampleFile"]
