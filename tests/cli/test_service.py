"""The service commands, as the processes that users start."""

import json
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import msgspec
import pytest
from click.testing import CliRunner

from streamnb.cli import main
from streamnb.snapshots import read_snapshot
from streamnb.testing.traffic import Tickets
from tests.clusters import Cluster, eventually

STREAMNB = Path(sys.executable).with_name("streamnb")


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def started(*arguments):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            process = stack.enter_context(subprocess.Popen([STREAMNB, *arguments], cwd=tmp_path, text=True, **pipes))
            stack.callback(process.kill)
            return process

        yield started


@pytest.fixture
def tickets(tmp_path):
    path = tmp_path / "tickets.jsonl"
    path.write_bytes(msgspec.json.Encoder().encode_lines(Tickets().take(450)))
    return str(path)


@pytest.fixture
def answering(start, broker, tickets):
    """A worker's process that has learned the tickets and answered them."""
    kafka = "--set", f"kafka.bootstrap={broker.address}"
    for topic in ("labeled", "unlabeled"):
        invoke("send", tickets, "--to", topic, *kafka)
    broker.create_topic("predictions")
    worker = start("run", *kafka, "--set", "metrics.listen=", "--json")
    eventually(lambda: worker.poll() is not None or len(broker.records("predictions")) == 450, 200)
    assert worker.poll() is None, worker.stderr.read()
    return worker


def invoke(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_one_signal_ends_a_worker_cleanly(answering, broker, tmp_path):
    answering.terminate()
    assert answering.wait(60) == 0
    (snapshot,) = (tmp_path / "state").glob("*.snb")
    assert read_snapshot(snapshot).progress.learned == 450
    assert broker.committed("streamnb", "unlabeled-samples") == {0: 450}
    assert b'"manifest"' in b"".join(record.value for record in broker.records("streamnb-snapshots"))
    assert {json.loads(line)["level"] for line in answering.stderr} == {"info"}


def test_a_second_signal_ends_it_at_once(answering, broker):
    with broker.refuse_writes("streamnb-snapshots") as fault:
        answering.send_signal(signal.SIGINT)
        eventually(lambda: fault.hits)
        answering.send_signal(signal.SIGINT)
        assert answering.wait(60) == 128 + signal.SIGINT


def test_the_broker_serves_the_configured_topics_until_told_to_stop(start):
    broker = start("broker", "--port", "0", "--json", "--set", "topics.labeled=taught")
    cluster = Cluster(json.loads(broker.stdout.readline())["address"])
    assert set(cluster.admin.list_topics()) == {"taught", "unlabeled-samples", "predictions"}
    cluster.close()
    broker.terminate()
    assert broker.wait(60) == 0


def test_send_keeps_labels_in_order_and_reports_what_it_cannot_send(cluster, tmp_path):
    topic = cluster.new_topic(3, max_message_bytes=2000)
    file = tmp_path / "rows.jsonl"
    good = [b'{"label": "a", "n": %d}' % number for number in range(500)]
    file.write_bytes(b"\n".join([good[0], b"{oops", b'{"text": "%s"}' % (b"x" * 3000), *good[1:]]))
    settings = "--set", f"kafka.bootstrap={cluster.address}", "--set", f"topics.labeled={topic}"
    result = json.loads(invoke("send", str(file), "--to", "labeled", "--json", *settings).stdout)
    assert (result["sent"], [row["line"] for row in result["first_bad_rows"]]) == (500, [2, 3])
    assert [record.value for record in cluster.read(topic)] == good


def test_send_writes_a_table_as_the_worker_reads_it(broker, tmp_path):
    (file := tmp_path / "rows.csv").write_text("team,text,note\nbug,it crashes,x\n")
    settings = "--set", f"kafka.bootstrap={broker.address}", "--set", "samples.format=msgpack"
    invoke("send", str(file), "--to", "labeled", "--label", "team", "--ignore", "note", *settings)
    (record,) = broker.records("labeled-samples")
    assert msgspec.msgpack.decode(record.value) == {"label": "bug", "text": "it crashes"}


def test_replay_scores_as_evaluate_does(start, tickets):
    evaluated = json.loads(invoke("evaluate", tickets, "--json").stdout)
    replayed = json.loads(start("replay", tickets, "--json").communicate()[0])
    assert replayed["scored"] == evaluated["scored"] == 350
    assert replayed["classes"] == evaluated["classes"]
    for score in ("accuracy", "macro_f1", "log_loss", "ece"):
        assert replayed[score] == pytest.approx(evaluated[score], abs=1e-3)


def test_the_demo_prints_one_result_and_leaves_nothing_behind(start, tmp_path):
    demo = start("demo", "--seconds", "600", "--json")
    assert any("answers/s" in line for line in demo.stderr)
    demo.send_signal(signal.SIGINT)
    result = json.loads(demo.communicate()[0])
    assert demo.returncode == 0 and result["predictions"] > 0 and result["learned"] > 0
    assert result["broker"].startswith("127.0.0.1:") and result["metrics"].endswith("/metrics")
    assert list(tmp_path.iterdir()) == []
