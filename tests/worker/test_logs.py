import json
import logging

import pytest

from streamnb.settings.service import LogSettings
from streamnb.worker.monitoring.logs import BURST, WINDOW, RateLimit, start_logging

HOSTILE = "a\nb \x1b[2J \u202e \ud800 好"


@pytest.fixture
def logger(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    yield logging.getLogger("streamnb.example")
    logging.captureWarnings(False)
    for name in ("streamnb", "kafka"):
        logging.getLogger(name).setLevel(logging.NOTSET)


def test_users_text_stays_on_one_harmless_line(logger, capsys):
    start_logging(LogSettings())
    logger.warning("label %s", HOSTILE)
    assert capsys.readouterr().err.endswith("Z WARNING label a\\nb \\x1b[2J \\u202e \\ud800 好\n")


def test_json_keeps_the_text_whole(logger, capsys):
    start_logging(LogSettings(format="json"))
    logger.info("label %s", HOSTILE)
    (line,) = capsys.readouterr().err.splitlines()
    assert line.isascii()
    assert json.loads(line).items() >= {"level": "info", "message": f"label {HOSTILE}"}.items()


def test_a_flood_of_one_line_hides_no_other(logger, capsys):
    start_logging(LogSettings())
    for offset in range(1000):
        logger.warning("bad record at %d", offset)
    logger.warning("the disk is full")
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == BURST + 1
    assert lines[-1].endswith("the disk is full")


def test_the_next_window_tells_how_many_were_held_back():
    limit = RateLimit()
    records = [logging.makeLogRecord({"created": created}) for created in [0.0] * 20 + [WINDOW]]
    assert sum(map(limit.filter, records)) == BURST + 1
    assert records[-1].suppressed == 20 - BURST


def test_the_clients_debug_lines_never_show(logger, capsys):
    start_logging(LogSettings(level="debug"))
    logging.getLogger("kafka.net").debug("password")
    logger.debug("ours")
    assert capsys.readouterr().err.split()[1:] == ["DEBUG", "ours"]
