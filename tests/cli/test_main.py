"""The command line as a process: what it imports, and how it meets pipes, terminals and signals."""

import gzip
import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from subprocess import PIPE

import pytest

from streamnb.cli import main

COMMAND = [sys.executable, "-m", "streamnb"]


def imported(*arguments):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments], capture_output=True, check=True
    )
    return {line.rpartition("|")[2].strip() for line in run.stderr.decode().splitlines()}


def complaints(process):
    return [line for line in process.stderr if not line.startswith(b"Compiling")]


def test_help_imports_nothing_heavy():
    modules = imported("--help")
    assert "click" in modules
    assert not modules & {"numpy", "numba", "rich", "pyarrow", "kafka", "msgspec"}


def test_training_on_json_imports_no_table_reader_plot_or_client(streamnb, save, tickets):
    modules = imported("train", save("tickets.jsonl", tickets), "--model", "tickets.snb")
    assert "numba" in modules
    assert not modules & {"rich", "pyarrow", "kafka", "matplotlib", "ijson", "httpx"}


@pytest.mark.parametrize("name", ["evaluate", "train", "predict", "inspect", "merge"])
def test_a_command_takes_the_common_options(streamnb, name):
    assert name in main.commands
    assert all(option in streamnb(name, "--help").stdout for option in ("--config", "--set", "--json"))


def test_an_error_is_one_message_that_cannot_steer_the_terminal(streamnb, save):
    result = streamnb("evaluate", save("\x1b[2J.csv", [{"\x1b]0;title\x07": 1, "b": 2}]), status=1)
    assert result.stderr.startswith("Error: \\x1b[2J.csv")
    assert result.stderr[:-1].isprintable()


def test_a_closed_pipe_ends_quietly(model, save, tickets):
    command = [*COMMAND, "predict", save("many.jsonl", tickets * 60), "--model", model]
    with subprocess.Popen(command, stdout=PIPE, stderr=PIPE) as process:
        assert json.loads(process.stdout.readline())["id"] == 0
        process.stdout.close()
        assert (complaints(process), process.wait()) == ([], 128 + signal.SIGPIPE)


def test_standard_input_is_answered_as_it_comes_until_ctrl_c(model):
    command = [*COMMAND, "predict", "-", "--model", model]

    def in_the_foreground():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, preexec_fn=in_the_foreground) as process:
        for text, label in ("refund invoice", "billing"), ("crash error", "bug"):
            process.stdin.write(json.dumps({"text": text}).encode() + b"\n")
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["label"] == label
        process.send_signal(signal.SIGINT)
        assert (complaints(process), process.wait()) == ([], 128 + signal.SIGINT)


def test_a_terminal_sees_progress_while_a_gzipped_table_is_piped_in(streamnb, save, tickets, tmp_path):
    table = gzip.compress((tmp_path / save("tickets.csv", tickets)).read_bytes())
    screen, terminal = pty.openpty()
    command = [*COMMAND, "train", "-", "--model", "piped.snb", "--json"]
    with subprocess.Popen(
        command, stdin=PIPE, stdout=PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(terminal)
        process.stdin.write(table)
        process.stdin.close()
        shown = b""
        with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as display:
            while text := display.read(4096):
                shown += text
        assert json.load(process.stdout)["learned"] == 500
    assert b"Learning standard input" in shown
