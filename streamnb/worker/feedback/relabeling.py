"""A request and its feedback to a labeled sample that the worker's own settings will accept."""

from typing import Any

from streamnb.samples.capture import as_text
from streamnb.samples.formats import FORMATS
from streamnb.samples.paths import FROM_TOP, KEY, WEIGHT
from streamnb.settings import SampleSettings


class Relabeler:
    def __init__(self, settings: SampleSettings) -> None:
        self._settings = settings
        self._keys = [KEY, *([settings.key] if isinstance(settings.key, str) else settings.key)]
        self._encode = FORMATS[settings.format].encode

    def has_id(self, request: dict[str, Any], given: Any) -> bool:
        """Feedback need not give one."""
        return given is None or _spelt(self._get(request, self._settings.id)) == _spelt(given)

    def labeled(self, request: dict[str, Any], ref: str, feedback: dict[str, Any], timestamp: int) -> bytes:
        """A request's own key stands, so that it also corrects labels that came the usual way.

        Its time is the feedback's, so that it corrects what came before, and read twice cannot undo what came after.
        """
        settings = self._settings
        changes: dict[str, Any] = {
            path: one[0] if isinstance(one, list) else one for path, one in settings.labeled_when.items()
        }
        changes |= {settings.label: feedback["label"], WEIGHT: feedback.get(WEIGHT, 1)}
        if all(self._get(request, path) is None for path in self._keys):
            changes[KEY] = ref
        if settings.time:
            changes[settings.time] = timestamp if timestamp > 0 else None
        for name, value in changes.items():
            request = _with(request, self._path(name), value)
        return self._encode(request)

    def _get(self, request: dict[str, Any], name: str) -> Any:
        path = self._path(name)
        while step := _first_step(request, path):
            request = request[step]
            path = path[len(step) + 1 :]
        return request.get(path)

    def _path(self, name: str) -> str:
        if name.startswith(FROM_TOP) or not self._settings.root:
            return name.removeprefix(FROM_TOP)
        return f"{self._settings.root}.{name}"


def _first_step(holder: dict[str, Any], path: str) -> str | None:
    """The field that holds the rest of the path. Names may have dots of their own."""
    steps = (path[:at] for at, letter in enumerate(path) if letter == ".")
    return next((step for step in steps if isinstance(holder.get(step), dict)), None)


def _with(holder: dict[str, Any], path: str, value: Any) -> dict[str, Any]:
    if step := _first_step(holder, path):
        return holder | {step: _with(holder[step], path[len(step) + 1 :], value)}
    return holder | {path: value}


def _spelt(value: Any) -> Any:
    return as_text(value) if isinstance(value, str | int | float) else value
