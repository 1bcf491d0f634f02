"""Logs on stderr, for people or as JSON. A line that repeats is counted instead of shown."""

import json
import logging
import sys
from dataclasses import dataclass
from datetime import UTC, datetime

from streamnb.settings.service import LogSettings
from streamnb.text import printable

BURST = 5
WINDOW = 60.0
MAX_LENGTH = 2000


@dataclass
class _Window:
    """How many lines one place in the code has logged since `start`."""

    start: float
    count: int = 0


class RateLimit(logging.Filter):
    """Passes BURST lines of one template in each WINDOW. The next to pass says how many did not."""

    def __init__(self) -> None:
        super().__init__()
        self._windows: dict[tuple[str, int], _Window] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        site = record.pathname, record.lineno
        window = self._windows.setdefault(site, _Window(record.created))
        if not 0 <= record.created - window.start < WINDOW:
            record.suppressed = max(0, window.count - BURST)
            window.start = record.created
            window.count = 0
        window.count += 1
        return window.count <= BURST


class TextFormatter(logging.Formatter):
    """Writes one line for people, with control characters escaped."""

    def format(self, record: logging.LogRecord) -> str:
        line = f"{_time(record)} {record.levelname:<7} {_message(record)}"
        if suppressed := getattr(record, "suppressed", 0):
            line += f" (and {suppressed:,} more like it)"
        trace = self.formatException(record.exc_info).split("\n") if record.exc_info else []
        return "\n".join(map(printable, [line, *trace]))


class JsonFormatter(logging.Formatter):
    """Writes one JSON object, without its empty members."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": _time(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _message(record),
            "suppressed": getattr(record, "suppressed", 0),
            "exception": record.exc_info and self.formatException(record.exc_info),
        }
        return json.dumps({key: value for key, value in entry.items() if value})


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _message(record: logging.LogRecord) -> str:
    message = record.getMessage()
    return message if len(message) <= MAX_LENGTH else message[:MAX_LENGTH] + "…"


def start_logging(settings: LogSettings) -> None:
    """Sends the whole process's logs to stderr."""
    handler = logging.StreamHandler(sys.stderr)
    handler.addFilter(RateLimit())
    handler.setFormatter(JsonFormatter() if settings.format == "json" else TextFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("streamnb").setLevel(settings.level.upper())
    # The worker reports outages in its own words, and the client's debug lines can hold credentials.
    logging.getLogger("kafka").setLevel(logging.WARNING if settings.level == "debug" else logging.CRITICAL)
