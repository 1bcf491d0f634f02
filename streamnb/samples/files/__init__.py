"""Files of samples in any format, as blocks of the JSON messages that a topic would carry."""

from streamnb.samples.files.blocks import BadRows, Block
from streamnb.samples.files.layout import Layout
from streamnb.samples.files.source import SampleFile

__all__ = ["BadRows", "Block", "Layout", "SampleFile"]
