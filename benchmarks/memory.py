"""The peak resident memory of the worker and the file commands under each flood, as a Markdown table.

python -m benchmarks.memory [FLOOD...]

The worker gets the flood on both topics at once, and takes snapshots all the time. The peak is the kernel's own
high-water mark, so no moment is missed. Exits with 1 if one passes model.max_memory plus 400 MB.
"""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
import time
from itertools import chain
from pathlib import Path

import confluent_kafka

from benchmarks.floods import FLOODS
from streamnb.process import ALLOWANCE
from streamnb.settings import load_settings
from streamnb.snapshots.folder import StateFolder
from streamnb.testing import Broker

TOPICS = ("labeled-samples", "unlabeled-samples")
SNAPSHOTS = "streamnb-snapshots"
REPORTING = """
import atexit, pathlib, sys
report = pathlib.Path(sys.argv.pop(1))
atexit.register(lambda: report.write_text(pathlib.Path("/proc/self/status").read_text()))
from streamnb.cli import main
main()
"""


def lines(flood, count):
    for n in range(count):
        sample = {"id": n, "label": "ab"[n % 2]} | flood(n)
        yield json.dumps(sample, separators=(",", ":"), ensure_ascii=False).encode()


class Command:
    def __init__(self, folder, *arguments, prelude=""):
        """`prelude` is Python to run before the command."""
        self._report = folder / "status"
        self._log = folder / "log"
        with self._log.open("wb") as log:
            command = [sys.executable, "-c", prelude + REPORTING, self._report, *arguments]
            self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log)

    def peak(self):
        """In MB, once it has ended. A flood may have no row that can be learned."""
        if self.process.wait() and b"Traceback" in self._log.read_bytes()[-20_000:]:
            raise RuntimeError(self._log.read_text()[-3000:])
        status = dict(line.split(":", 1) for line in self._report.read_text().splitlines())
        return int(status["VmHWM"].split()[0]) // 1024


def worker_peak(file, folder, settings, batch_size, prelude):
    with Broker() as broker:
        for topic in TOPICS:
            broker.create_topic(topic, retention_bytes=-1, max_message_bytes=2**26)
        count = send(file, broker.address, batch_size)
        own = [f"kafka.bootstrap={broker.address}", f"snapshots.dir={folder / 'state'}", "metrics.listen="]
        often = ["snapshots.every=2s", "snapshots.publish_every=5s", "predictions.min_learned=0"]
        worker = Command(folder, "run", *(f"--set={setting}" for setting in own + often + settings), prelude=prelude)
        try:
            while worker.process.poll() is None and not has_saved(folder, count):
                pause(broker)
            send(file, broker.address, batch_size)  # A worker answers only once it has caught up with the labels.
            while worker.process.poll() is None and not (has_saved(folder, 2 * count) and has_answered(broker)):
                pause(broker)
        finally:
            worker.process.send_signal(signal.SIGTERM)
        if worker.process.wait():
            raise RuntimeError((folder / "log").read_text()[-3000:])
        return worker.peak()


def pause(broker):
    """Waits a little, and drops the chunks of published snapshots, which the broker would hold by the gigabyte."""
    time.sleep(0.2)
    if SNAPSHOTS in broker.topics():
        broker.trim(SNAPSHOTS, broker.end_offsets(SNAPSHOTS)[1], partition=1)


def has_saved(folder, count):
    return any(entry.progress.next.get(0) == count for entry in StateFolder(folder / "state").entries())


def has_answered(broker):
    return broker.committed("streamnb", TOPICS[1]).get(0) == broker.end_offsets(TOPICS[1])[0]


def send(file, address, batch_size):
    sizes = {"batch.size": batch_size, "message.max.bytes": 2 * batch_size}
    options = {"compression.type": "zstd", "linger.ms": 1000, "batch.num.messages": 10**6}
    queue = {"queue.buffering.max.messages": 0, "queue.buffering.max.kbytes": 2**31 - 1}
    producer = confluent_kafka.Producer({"bootstrap.servers": address} | queue | sizes | options)
    with file.open("rb") as values:
        for count, value in enumerate(values, 1):  # noqa: B007
            for topic in TOPICS:
                producer.produce(topic, value)
    assert producer.flush(600) == 0
    return count


def peaks(flood, count, settings=(), batch_size=2**20, commands=("run", "train", "predict", "evaluate"), prelude=""):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        file = folder / "flood.jsonl"
        model = folder / "flood.snb"
        with file.open("wb") as out:
            usual = lines(lambda n: {"text": f"usual words {n % 2}"}, 200)
            out.writelines(line + b"\n" for line in chain(usual, lines(flood, count)))
        options = [f"--set={setting}" for setting in settings]
        for command in commands:
            if command == "run":
                yield worker_peak(file, folder, list(settings), batch_size, prelude)
            else:
                target = [] if command == "evaluate" else ["--model", model]
                yield Command(folder, command, file, *target, *options, prelude=prelude).peak()


def main():
    floods = {flood.__name__: flood for flood in FLOODS}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("floods", nargs="*", metavar="FLOOD", help=", ".join(floods))
    parser.add_argument("--max-memory", default="256MB")
    parser.add_argument("--batch-size", type=int, default=2**20, help="of the sender, before compression")
    parser.add_argument("--commands", nargs="+", default=["run", "train", "predict", "evaluate"])
    parser.add_argument("--times", type=int, default=1, help="makes each flood so much longer, to fill a larger model")
    args = parser.parse_args()
    settings = [f"model.max_memory={args.max_memory}"]
    limit = (load_settings(overrides=settings).model.max_bytes + ALLOWANCE) // 2**20
    worst = 0
    print("| flood |", " | ".join(f"`{name}`" for name in args.commands), "|\n|---|" + "---|" * len(args.commands))
    for name in args.floods or floods:
        count = args.times * FLOODS[floods[name]]
        found = list(peaks(floods[name], count, settings, args.batch_size, args.commands))
        print("|", " | ".join([name.replace("_", " "), *map(str, found)]), "|", flush=True)
        worst = max(worst, *found)
    print(f"\nThe highest is {worst} MB, and the limit {limit} MB.")
    return worst > limit


if __name__ == "__main__":
    sys.exit(main())
