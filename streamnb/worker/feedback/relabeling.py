"""Turns a request and its feedback into a labeled sample that the worker's own settings will accept."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streamnb.samples.capture import ABSENT
from streamnb.samples.formats import FORMATS
from streamnb.samples.labels import as_text
from streamnb.samples.paths import KEY, RECORD_KEY, WEIGHT, key_names, path_of, record_parts, with_value
from streamnb.samples.reader import SampleReader
from streamnb.samples.reserved import read_keys
from streamnb.settings import Settings
from streamnb.transport import RecordDecoder, Records
from streamnb.transport.parts import part_bytes


class Request(NamedTuple):
    """A request that was read back."""

    message: dict[str, Any]
    id: Any
    has_key: bool

    def has_id(self, given: Any) -> bool:
        """Whether it has the id that the feedback gives, if that gives one."""
        return given is None or _comparable(self.id) == _comparable(given)


class Labeled(NamedTuple):
    """A record for the labeled topic."""

    key: bytes
    value: bytes


class Relabeler:
    """Writes late labels into the requests that they are for."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings.samples
        self._decoder = RecordDecoder(settings)
        self._reader = SampleReader(settings)
        self._reads_record_key = RECORD_KEY in record_parts(settings.samples, ())
        self._encode = FORMATS[settings.samples.format].encode

    def requests(self, records: Records) -> Iterator[Request | None]:
        """Reads each record, or gives None if it is no sample."""
        while records.size:
            packed = self._decoder.decode(records)
            records = records.take(slice(packed.size, None))
            for samples in self._reader.read(packed, labeled=False):
                capture = samples.capture(self._settings.id)
                ids = capture.values() if capture else [None] * samples.size
                keys = read_keys(samples, key_names(self._settings))
                has_keys = np.zeros(samples.size, np.bool_) if keys is None else keys != ABSENT
                unread = {*samples.packed.problems, *samples.packed.tombstones}
                for row, request in enumerate(map(Request, samples.messages(), ids, has_keys.tolist())):
                    yield None if row in unread else request

    def labeled(self, request: Request, ref: str, feedback: dict[str, Any], timestamp: int) -> Labeled:
        """Encodes the request with the feedback's label and weight, and with the values that `labeled_when` wants.

        A request's own key stands, so that it also corrects labels that came the usual way.
        Its time is the feedback's, so that it corrects what came before, and read twice cannot undo what came after.
        """
        settings = self._settings
        changes: dict[str, Any] = {
            name: wanted[0] if isinstance(wanted, list) else wanted for name, wanted in settings.labeled_when.items()
        }
        changes[settings.label] = feedback["label"]
        changes[WEIGHT] = feedback.get(WEIGHT, 1)
        if not request.has_key:
            changes[KEY] = ref
        if settings.time:
            changes[settings.time] = timestamp if timestamp > 0 else None
        message = request.message
        for name, value in changes.items():
            message = with_value(message, path_of(name, settings.root), value)
        key = part_bytes(message.get(RECORD_KEY)) if self._reads_record_key else None
        return Labeled(key or ref.encode(), self._encode(message))


def _comparable(value: Any) -> Any:
    """A scalar as text, so that 7 and "7" are one id."""
    return as_text(value) if isinstance(value, str | int | float) else value
