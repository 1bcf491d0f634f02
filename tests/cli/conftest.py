import csv
import json
import random

import pytest
from click.testing import CliRunner

from streamnb.cli import main

WORDS = {"billing": "refund invoice card charged", "bug": "crash error freeze login", "sales": "quote demo price plan"}


@pytest.fixture
def streamnb(tmp_path, monkeypatch):
    """Runs a command in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return result

    return run


@pytest.fixture
def tickets():
    """500 rows that are easy to classify, but not all of them."""
    chance = random.Random(0)
    rows = []
    for number in range(500):
        label = chance.choice(list(WORDS))
        words = chance.choices(WORDS[label].split() * 4 + " ".join(WORDS.values()).split(), k=4)
        seats = round(chance.gauss(len(label), 2), 2) if number % 9 else None
        rows.append({"id": number, "label": label, "text": " ".join(words), "seats": seats, "paid": number % 3 > 0})
    return rows


@pytest.fixture
def save(tmp_path):
    """Writes rows as JSON Lines or CSV, by the name's suffix."""

    def write(name, rows):
        with (tmp_path / name).open("w", newline="", encoding="utf-8") as file:
            if name.endswith(".csv"):
                csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
            else:
                file.writelines(json.dumps(row) + "\n" for row in rows)
        return name

    return write


@pytest.fixture
def model(streamnb, save, tickets):
    streamnb("train", save("tickets.jsonl", tickets), "--model", "tickets.snb")
    return "tickets.snb"
