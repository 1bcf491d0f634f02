"""One trial: replicas under load, a schedule of faults, and the final checks."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from streamnb.model import Model
from tools.chaos import checker
from tools.chaos.brokers import Brokers
from tools.chaos.replicas import STREAMNB, Replica
from tools.chaos.schedule import Fault
from tools.chaos.traffic import PATIENCE, Feed, Observer, Stalled, create_topics

log = logging.getLogger(__name__)

LABEL_RATE = 100
REQUEST_RATE = 500


@dataclass
class Outcome:
    """What a trial did, and the promises that it found broken."""

    faults: Counter[str] = field(default_factory=Counter)
    labels: int = 0
    requests: int = 0
    repeated_answers: int = 0
    snapshots_checked: int = 0
    violations: list[str] = field(default_factory=list)


class Trial:
    """Runs replicas in one delivery mode through a schedule of faults."""

    def __init__(self, brokers: Brokers, delivery: str, folder: Path, program: Sequence[str] = STREAMNB) -> None:
        self._brokers = brokers
        self._delivery = delivery
        self._folder = folder
        self._program = program
        self._topics = {role: f"{delivery}-{role}" for role in ("labeled", "unlabeled", "predictions")}
        self._labels = Feed(brokers.address, self._topics["labeled"], LABEL_RATE, checker.labeled_sample)
        self._requests = Feed(brokers.address, self._topics["unlabeled"], REQUEST_RATE, checker.request)
        self._observer = Observer(brokers.address, group=delivery)
        self._replicas: list[Replica] = []
        self._outcome = Outcome()

    def run(self, faults: Sequence[Fault], replicas: int = 3) -> Outcome:
        create_topics(self._brokers.address, list(self._topics.values()))
        try:
            with closing(self._observer):
                for _ in range(replicas):
                    self._add_replica()
                self._inject(faults)
                self._check_promises()
        except Stalled as stall:
            self._report([str(stall)])
        finally:
            for replica in self._replicas:
                replica.kill()
        self._outcome.labels = self._labels.sent
        self._outcome.requests = self._requests.sent
        return self._outcome

    def _inject(self, faults: Sequence[Fault]) -> None:
        self._wait(lambda: all(replica.is_ready() for replica in self._replicas), "the replicas to be ready")
        with self._labels, self._requests:
            self._wait(lambda: all(r.has_saved({0: 1}) for r in self._replicas), "the first snapshots")
            for number, fault in enumerate(faults, 1):
                log.info("%s, fault %d of %d: %s", self._delivery, number, len(faults), fault)
                getattr(self, f"_{fault.kind}")(fault)
                self._outcome.faults[fault.kind] += 1
                if fault.settle:
                    self._settle()

    def _check_promises(self) -> None:
        self._settle()
        ends = self._labels.end_offsets()
        self._wait(lambda: all(r.has_saved(ends) for r in self._replicas), "every label to be saved")
        while self._replicas:
            self._stop(self._replicas[-1])
            self._replicas.pop()
        ids = self._observer.answered_ids(self._topics["predictions"])
        self._outcome.repeated_answers = checker.repeats(ids)
        resent = self._observer.resent(self._requests.topic)
        exactly_once = self._delivery == "exactly-once"
        self._report(checker.check_answers(ids, self._requests.sent, exactly_once=exactly_once, resent=resent))

    # One method for each kind of fault.

    def _kill(self, fault: Fault) -> None:
        replica = self._crash(fault)
        replica.start()

    def _lose_disk(self, fault: Fault) -> None:
        replica = self._crash(fault)
        replica.lose_disk()
        replica.start()

    def _pause(self, fault: Fault) -> None:
        replica = self._target(fault)
        replica.pause()
        time.sleep(fault.seconds)
        replica.resume()

    def _restart(self, fault: Fault) -> None:
        replica = self._target(fault)
        self._stop(replica)
        time.sleep(fault.seconds)
        replica.start()

    def _join(self, fault: Fault) -> None:
        newcomer = self._add_replica()
        self._wait(newcomer.is_ready, f"{newcomer.name} to be ready")
        time.sleep(fault.seconds)
        self._stop(newcomer)
        self._replicas.pop().lose_disk()

    def _restart_broker(self, fault: Fault) -> None:
        self._brokers.restart(fault.target, fault.seconds, abruptly=False)

    def _kill_broker(self, fault: Fault) -> None:
        self._brokers.restart(fault.target, fault.seconds, abruptly=True)

    # Their steps.

    def _target(self, fault: Fault) -> Replica:
        self._revive()
        return self._replicas[fault.target % len(self._replicas)]

    def _add_replica(self) -> Replica:
        folder = self._folder / f"{self._delivery}-{len(self._replicas)}"
        self._replicas.append(Replica(folder, self._settings(), self._program))
        return self._replicas[-1]

    def _settings(self) -> dict[str, object]:
        return {f"topics.{role}": topic for role, topic in self._topics.items()} | {
            "name": self._delivery,
            "kafka.bootstrap": self._brokers.address,
            "kafka.delivery": self._delivery,
            "kafka.client.session_timeout_ms": int(self._brokers.session * 1000),
            "kafka.client.heartbeat_interval_ms": int(self._brokers.session * 100),
            f"samples.fields.{checker.MARK}": "text",
            "snapshots.every": "1s",
            "snapshots.publish_every": "1m",  # So that a restart often finds its own disk further on.
        }

    def _crash(self, fault: Fault) -> Replica:
        replica = self._target(fault)
        replica.kill()
        self._audit(replica)
        time.sleep(fault.seconds)
        return replica

    def _stop(self, replica: Replica) -> None:
        self._wait(replica.is_ready, f"{replica.name} to be ready")
        replica.process.terminate()
        wait_for(replica.has_exited, f"{replica.name} to obey SIGTERM")
        if replica.process.returncode:
            self._report_exit(replica, "on SIGTERM")
        self._audit(replica)

    def _audit(self, replica: Replica) -> None:
        """Checks an ended process's last snapshot, since its next start may take a better one and hide a bad one."""
        if (snapshot := replica.snapshot()) and snapshot.progress:
            self._outcome.snapshots_checked += 1
            model = Model.restore(snapshot.state)
            offsets = snapshot.progress.next
            findings = checker.check_labels(model, sum(offsets.values()))
            if findings:  # Only then is the topic worth reading.
                resent = self._observer.resent(self._labels.topic, offsets)
                log.info("%s has read %d labels that the feed wrote twice", replica.name, resent)
                findings = checker.check_labels(model, sum(offsets.values()), resent)
            self._report([f"{finding} ({replica.name})" for finding in findings])

    def _settle(self) -> None:
        topic = self._requests.topic
        ends = self._requests.end_offsets()
        self._wait(lambda: self._observer.has_committed(topic, ends), "the requests so far to be committed")

    def _wait(self, condition: Callable[[], bool], what: str) -> None:
        wait_for(lambda: self._revive() or condition(), what)

    def _revive(self) -> None:
        """Starts again any replica that has exited, and reports it: no fault here is a reason to exit."""
        for replica in filter(Replica.has_exited, self._replicas):
            self._report_exit(replica, "unasked")
            replica.start()

    def _report_exit(self, replica: Replica, when: str) -> None:
        self._report([f"{replica.name} exited {when} with {replica.process.returncode}: {replica.last_log_line()}"])

    def _report(self, violations: list[str]) -> None:
        for violation in violations:
            log.error("VIOLATION %s", violation)
        self._outcome.violations += violations


def wait_for(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise Stalled(f"waited {PATIENCE} s in vain for {what}")
        time.sleep(0.2)
