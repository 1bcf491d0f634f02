"""Start-up, idle cost and the delay from a label to a changed answer, on the Kafka in STREAMNB_TEST_KAFKA.

python tools/kafka.py python -m benchmarks.responsiveness
"""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
from confluent_kafka import Consumer, Producer, TopicPartition

from benchmarks.workers import PARTITIONS, our_command, read_counter, send, topics
from benchmarks.workloads import made_up, repeated

BOOTSTRAP = os.environ["STREAMNB_TEST_KAFKA"]
SAMPLES = 10_000


@contextmanager
def worker(name, **environment):
    """The process, and how long it took to start and to learn the topic."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        command = [sys.executable, "-m", *our_command(BOOTSTRAP, name, Path(folder), port)]
        process = psutil.Popen(command, env=os.environ | environment)
        while read_counter(port, "streamnb_samples_learned_total") < SAMPLES and process.poll() is None:
            time.sleep(0.05)
        yield process, time.perf_counter() - started
        process.kill()
        process.wait()


def label_delays(name, trials=30):
    """Sends a label and, once it is acknowledged, asks until an answer counts it."""
    client = {"bootstrap.servers": BOOTSTRAP, "log_level": 2}
    producer = Producer(client | {"linger.ms": 0})
    consumer = Consumer(client | {"group.id": name})
    consumer.assign([TopicPartition(f"{name}-predictions", partition, 0) for partition in range(PARTITIONS)])
    for trial in range(1, trials + 1):
        time.sleep(0.2)
        started = time.perf_counter()
        learned = 0
        producer.produce(f"{name}-labeled", json.dumps({"label": "class0", "text": f"novel{trial}"}))
        producer.flush()
        while learned < SAMPLES + trial:
            producer.produce(f"{name}-unlabeled", json.dumps({"text": f"novel{trial}"}))
            learned = json.loads(consumer.poll(30).value())["learned"]
        yield time.perf_counter() - started


def help_seconds():
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "streamnb", "--help"], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


if __name__ == "__main__":
    print(f"--help: {statistics.median(help_seconds() for _ in range(5)):.2f} s")
    with topics(BOOTSTRAP) as name, tempfile.TemporaryDirectory() as cache:
        send(BOOTSTRAP, f"{name}-labeled", repeated(made_up("text"), SAMPLES, labeled=True))
        with worker(name, NUMBA_CACHE_DIR=cache) as (_, seconds):
            print(f"first start: {seconds:.1f} s")
        with worker(name, NUMBA_CACHE_DIR=cache) as (process, seconds):
            print(f"warm start: {seconds:.1f} s")
            time.sleep(3)
            print(f"idle: {process.cpu_percent(10):.1f}% of a core")
            print(f"label to changed answer: {1000 * statistics.median(label_delays(name)):.0f} ms")
