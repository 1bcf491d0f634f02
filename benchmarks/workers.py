"""The worker and its peer, each draining the same backlog from one Kafka."""

import json
import os
import re
import socket
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, build_opener

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.workloads import repeated

BACKLOG_BYTES = 800_000_000
PARTITIONS = 4
SECONDS = 5
COUNTERS = {"learn": "streamnb_samples_learned_total", "answer": "streamnb_predictions_total"}


def measure(samples, folder):
    """Yields each job with two functions, ours and the peer's, that return records a second."""
    bootstrap = os.environ["STREAMNB_TEST_KAFKA"]
    backlog = BACKLOG_BYTES * len(samples) // len(json.dumps(samples))
    (folder / "samples.json").write_text(json.dumps(samples))
    for job in COUNTERS:
        with topics(bootstrap) as name:
            send(
                bootstrap,
                f"{name}-labeled",
                repeated(samples, backlog if job == "learn" else len(samples), labeled=True),
            )
            send(bootstrap, f"{name}-unlabeled", repeated(samples, backlog * (job == "answer"), labeled=False))

            def race(command, name=name, job=job):
                with socket.create_server(("127.0.0.1", 0)) as spare:
                    port = spare.getsockname()[1]
                return drain(command(bootstrap, name, folder, port), port, COUNTERS[job], backlog)

            yield job, lambda race=race: race(our_command), lambda race=race: race(peer_command)


def our_command(bootstrap, name, folder, port):
    group = uuid.uuid4().hex
    settings = {
        "name": group,
        "kafka.bootstrap": bootstrap,
        "snapshots.dir": folder / group,
        "metrics.listen": f"127.0.0.1:{port}",
    }
    settings |= {f"topics.{role}": f"{name}-{role}" for role in ("labeled", "unlabeled", "predictions")}
    return ["streamnb", "run", *(f"--set={key}={value}" for key, value in settings.items()), "--set=log.level=error"]


def peer_command(bootstrap, name, folder, port):
    return ["benchmarks.peer", "worker", bootstrap, name, folder / "samples.json", str(port)]


@contextmanager
def topics(bootstrap):
    admin = AdminClient({"bootstrap.servers": bootstrap})
    name = f"bench-{uuid.uuid4().hex[:8]}"
    names = [f"{name}-{role}" for role in ("labeled", "unlabeled", "predictions")]
    for created in admin.create_topics([NewTopic(topic, PARTITIONS) for topic in names]).values():
        created.result()
    yield name
    for deleted in admin.delete_topics(names).values():
        deleted.result()


def send(bootstrap, topic, values):
    producer = Producer({"bootstrap.servers": bootstrap, "batch.size": 16384, "linger.ms": 50, "log_level": 2})
    for number, value in enumerate(values):
        producer.produce(topic, value, partition=number % PARTITIONS)
        if number % 50_000 == 0:
            producer.flush()
    producer.flush()


def drain(command, port, counter, backlog):
    """The rate from a twentieth of the backlog on, until its end or for SECONDS."""
    marks = []
    deadline = time.monotonic() + 120
    with subprocess.Popen([sys.executable, "-m", *command]) as process:
        while (done := read_counter(port, counter)) < backlog and time.monotonic() < deadline:
            if done > backlog / 20 and (not marks or done > marks[-1][0]):
                marks.append((done, time.monotonic()))
                deadline = marks[0][1] + SECONDS
            time.sleep(0.1)
        process.kill()
    if len(marks) < 2:
        sys.exit(f"{command[0]} could not be timed")
    return (marks[-1][0] - marks[0][0]) / (marks[-1][1] - marks[0][1])


def read_counter(port, counter):
    with suppress(OSError), build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as page:
        return float(re.search(rf"^{counter} (\S+)", page.read().decode(), re.MULTILINE)[1])
    return 0
