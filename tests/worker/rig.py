"""Real workers in threads of the test's process, on topics of their own."""

import json
import threading
import urllib.error
import urllib.request
from contextlib import suppress

from streamnb.settings import load_settings
from streamnb.worker import Worker
from tests.clusters import eventually, unique

SPAM = {"label": "spam", "text": "win cash now"}
HAM = {"label": "ham", "text": "lunch at noon"}
HEADER = "__streamnb.errors."


def encoded(samples):
    return [one if one is None or isinstance(one, bytes) else json.dumps(one).encode() for one in samples]


def requests(ids):
    return [{"id": number, "text": "cash"} for number in ids]


def notes(letter):
    """A dead letter's own headers, without their prefix."""
    return {name.removeprefix(HEADER): value.decode() for name, value in letter.headers if HEADER in name}


class Running:
    """A worker in a thread, with ways to wait for it and to read its metrics and pages."""

    def __init__(self, settings):
        self.worker = Worker(settings)
        self.error = None
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.thread.start()

    def _run(self):
        try:
            self.worker.run()
        except BaseException as error:
            self.error = error

    def until(self, condition):
        def met():
            if not (result := condition()) and not self.thread.is_alive():
                raise AssertionError("the worker ended") from self.error
            return result

        return eventually(met)

    def ready(self):
        self.until(lambda: self.worker.ready)
        return self

    def metric(self, name, **labels):
        return self.worker.metrics.registry.get_sample_value(f"streamnb_{name}", labels) or 0

    def reaches(self, name, value, **labels):
        self.until(lambda: self.metric(name, **labels) >= value)
        assert self.metric(name, **labels) == value

    def get(self, path):
        address = self.until(lambda: self.worker.metrics_address)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"http://{address}{path}", timeout=30) as page:
                return page.status, page.read().decode()
        except urllib.error.HTTPError as page:
            return page.code, page.read().decode()

    def stop(self):
        self.worker.stop()
        eventually(lambda: not self.thread.is_alive())
        if self.error:
            raise self.error

    def failure(self):
        eventually(lambda: not self.thread.is_alive())
        assert self.error is not None
        return self.error


class Rig:
    """One test's topics, and the workers that it starts on them."""

    def __init__(self, cluster, folder):
        self.cluster = cluster
        self.folder = folder
        self.name = unique("worker")
        self.labeled, self.unlabeled = (cluster.new_topic(2, name=f"{self.name}-{job}") for job in ("l", "u"))
        self.predictions = f"{self.name}-p"
        self.dead_letters = f"{self.name}-dead-letters"
        self.workers = []

    def overrides(self, *settings, state="state"):
        return [
            f"name={self.name}",
            f"kafka.bootstrap={self.cluster.address}",
            "kafka.client.heartbeat_interval_ms=100",
            "kafka.client.fetch_max_wait_ms=50",
            "kafka.client.metadata_max_age_ms=300",
            f"topics.labeled={self.labeled}",
            f"topics.unlabeled={self.unlabeled}",
            f"topics.predictions={self.predictions}",
            "topics.snapshots=",
            f"snapshots.dir={self.folder / state}",
            "metrics.listen=127.0.0.1:0",
            *settings,
        ]

    def start(self, *settings, state="state"):
        self.workers.append(Running(load_settings(None, self.overrides(*settings, state=state), {})))
        return self.workers[-1]

    def trained(self, *settings, **options):
        self.teach([SPAM, HAM])
        return self.start(*settings, **options).ready()

    def teach(self, samples, partition=0, **record):
        return self.cluster.send(self.labeled, encoded(samples), partition=partition, **record)

    def ask(self, samples, partition=0, **record):
        return self.cluster.send(self.unlabeled, encoded(samples), partition=partition, **record)

    def records(self, topic, count):
        """Waits for so many, and returns all that there are."""

        def enough():
            found = self.cluster.read(topic)
            return [found] if len(found) >= count else None

        return self.workers[-1].until(enough)[0] if self.workers else eventually(enough)[0]

    def answers(self, count):
        answers = [json.loads(record.value) for record in self.records(self.predictions, count)]
        return sorted(answers, key=lambda answer: tuple(map(int, answer["_ref"].split(":"))))

    def answered_ids(self, count):
        return sorted(answer["id"] for answer in self.answers(count))

    def letters(self, count):
        return self.records(self.dead_letters, count)

    def committed(self):
        offsets = self.cluster.admin.list_group_offsets(self.name)[self.name]
        return sum(commit.offset for commit in offsets.values())

    def close(self):
        for running in self.workers:
            running.worker.stop()
        for running in self.workers:
            with suppress(Exception):
                running.stop()
