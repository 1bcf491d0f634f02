"""Plain text: the whole value is the field `text`, and the record's key and headers say the rest."""

from typing import Any, ClassVar

from streamnb.samples.packed import as_msgpack, unpack
from streamnb.settings import SampleSettings

FIELD = "text"

_MSGPACK_MAP_TAGS = range(0x80, 0x90)
"""No UTF-8 text starts with one."""


class TextFormat:
    """Reads each value as UTF-8. A text has no place for a late label, so a topic also holds those as msgpack."""

    uses_registry: ClassVar[bool] = False

    def __init__(self, settings: SampleSettings) -> None:
        pass

    def decode(self, value: memoryview) -> Any:
        if value and value[0] in _MSGPACK_MAP_TAGS:
            return unpack(value)
        return {FIELD: str(value, "utf-8")}

    @staticmethod
    def encode(sample: Any) -> bytes:
        is_text = list(sample) == [FIELD] and isinstance(sample[FIELD], str)
        return sample[FIELD].encode() if is_text else as_msgpack(sample)
