import sys
from pathlib import Path

import pytest

from streamnb.worker.warming import compile_kernels
from tools.chaos.brokers import Embedded
from tools.chaos.schedule import KINDS, Fault, schedule
from tools.chaos.trial import Trial

BROKEN_WORKER = str(Path(__file__).with_name("broken_worker.py"))


@pytest.fixture(scope="module", autouse=True)
def compiled():
    """Once here, rather than in every replica at the same time."""
    compile_kernels()


@pytest.mark.parametrize(("delivery", "seed"), [("at-least-once", 1), ("exactly-once", 2)])
def test_the_promises_hold_through_a_short_round(broker, tmp_path, delivery, seed):
    faults = schedule(seed, 4, Embedded.session)
    outcome = Trial(Embedded(broker), delivery, tmp_path).run(faults, replicas=2)
    assert outcome.violations == []
    assert outcome.faults.total() == 4
    assert min(outcome.labels, outcome.requests, outcome.snapshots_checked) > 0


@pytest.mark.parametrize(
    ("flaw", "delivery", "expected"),
    [
        ("loses", "at-least-once", {"labels lost", "requests unanswered"}),
        ("repeats", "exactly-once", {"labels counted twice", "answers repeated"}),
    ],
)
def test_a_broken_worker_is_caught(broker, tmp_path, flaw, delivery, expected):
    trial = Trial(Embedded(broker), delivery, tmp_path, program=[sys.executable, BROKEN_WORKER, flaw])
    outcome = trial.run([Fault("restart")], replicas=1)
    assert {violation.partition(":")[0] for violation in outcome.violations} == expected


def test_a_seed_fixes_a_schedule_that_has_every_kind():
    faults = schedule(7, 20, session=6)
    assert faults == schedule(7, 20, session=6) != schedule(8, 20, session=6)
    assert {fault.kind for fault in faults} == set(KINDS)
