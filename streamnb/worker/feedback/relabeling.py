"""Turns a request and its feedback into a labeled sample that the worker's own settings will accept."""

from typing import Any

from streamnb.samples.formats import FORMATS
from streamnb.samples.paths import KEY, WEIGHT, key_names, path_of, value_at, with_value
from streamnb.samples.reserved import as_text
from streamnb.settings import SampleSettings


class Relabeler:
    """Writes late labels into the requests that they are for."""

    def __init__(self, settings: SampleSettings) -> None:
        self._settings = settings
        self._key_names = key_names(settings)
        self._encode = FORMATS[settings.format].encode

    def has_id(self, request: dict[str, Any], given: Any) -> bool:
        """Whether the request has the id that the feedback gives, if it gives one."""
        return given is None or _comparable(self._value(request, self._settings.id)) == _comparable(given)

    def labeled(self, request: dict[str, Any], ref: str, feedback: dict[str, Any], timestamp: int) -> bytes:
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
        if all(self._value(request, name) is None for name in self._key_names):
            changes[KEY] = ref
        if settings.time:
            changes[settings.time] = timestamp if timestamp > 0 else None
        for name, value in changes.items():
            request = with_value(request, path_of(name, settings.root), value)
        return self._encode(request)

    def _value(self, request: dict[str, Any], name: str) -> Any:
        return value_at(request, path_of(name, self._settings.root))


def _comparable(value: Any) -> Any:
    """A scalar as text, so that 7 and "7" are one id."""
    return as_text(value) if isinstance(value, str | int | float) else value
